"""The user's `checks`, resolved against the output's columns before any work is done."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ducknorm.config.check_columns import CheckColumns
from ducknorm.config.checks import R2, Between, Expectation, Normality
from ducknorm.config.config import Config
from ducknorm.errors import raise_all, suggest
from ducknorm.expectations import gx_runner
from ducknorm.expectations.custom import ExpectColumnValuesToBeNormal
from ducknorm.expectations.evidence import Evidence
from ducknorm.expectations.expectation_kinds import ABOUT_THE_SCHEMA
from ducknorm.expectations.gates import Fact, FactGate, SampleGate
from ducknorm.expectations.row_conditions import RowCondition, read_condition
from ducknorm.expectations.runnable import why_unrunnable
from ducknorm.expectations.statistics import SHAPE_TESTS
from ducknorm.transforms.names import AnyNames, Names
from ducknorm.transforms.recipe import Kind

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")
_REPORTING_ARGUMENTS = ("result_format", "catch_exceptions")  # they change no verdict


@dataclass(frozen=True)
class UsersExpectation:
    name: str
    arguments: dict[str, Any]
    columns: list[str]
    severity: str
    condition: RowCondition

    @property
    def is_conditional(self) -> bool:
        return bool(self.arguments.get("row_condition"))

    @property
    def needed(self) -> list[str]:
        """The columns that it judges, and those that its condition reads."""
        return list(dict.fromkeys([*self.columns, *self.condition.columns]))

    def build(self) -> Any:
        return gx_runner.build_expectation(self.name, self.arguments)


@dataclass
class Configured:
    """The user's checks by kind, with selectors expanded to columns."""

    between: list[tuple[str, Between]] = field(default_factory=list)
    normality: list[tuple[str, Normality]] = field(default_factory=list)
    r2: list[R2] = field(default_factory=list)
    expectations: list[UsersExpectation] = field(default_factory=list)
    normalized: frozenset[str] = frozenset()
    """The columns whose statistics may be logged. The others only pass through."""

    def sample_gates(self) -> Iterator[SampleGate]:
        for column, check in self.normality:
            expectation = ExpectColumnValuesToBeNormal(
                column=column, test=check.test, min_p=check.min_p, max_abs=check.max_abs
            )
            form = f"{check.test} p is {{:.3g}}, expected at least {check.min_p:g}"
            if check.test in SHAPE_TESTS:
                form = f"{check.test} is {{:.3g}}, expected within ±{check.max_abs:g}"
            yield SampleGate(column, "normality", expectation, form, check.severity)

    def r2_gates(self, evidence: Evidence) -> Iterator[FactGate]:
        scores = evidence.scores
        # Equal scores differ by rounding, which must not fail `max_drop: 0`.
        drop = round(-scores.gain, 9) + 0 if scores else None
        for check in self.r2 if evidence.learned_rows else ():
            facts = []
            if check.max_drop is not None:
                facts.append(Fact("the drop in R²", drop, high=check.max_drop))
            if check.min is not None:
                facts.append(Fact("R²", scores.after if scores else None, low=check.min))
            yield FactGate(None, "r2", facts, check.severity)


def resolve(
    config: Config,
    kinds: Mapping[str, Kind],
    outputs: Mapping[str, str],
    lenient: bool,
    key: str = "checks",
) -> Configured:
    """Match the checks under `key` to columns, and raise every problem at once.

    The arguments are those of `CheckColumns`. Checks of an absent target are left out.
    """
    matched = CheckColumns(config, kinds, outputs, lenient, key)
    expectations = []
    for i, entry in enumerate(matched.entries):
        built = entry.expectation and _expectation(entry.expectation, matched.names, (key, i))
        if built and matched.absent.isdisjoint(built.needed):
            expectations.append(built)
    raise_all(matched.names.problems)
    r2 = [entry.r2 for entry in matched.entries if entry.r2]
    normalized = frozenset(matched.normalized)
    return Configured(matched.between, matched.normality, r2, expectations, normalized)


def refuse_bad_expectations(config: Config, key: str) -> None:
    """Raise every problem with the checks under `key` that shows without the table's columns."""
    names = AnyNames(config.origin.locate)
    for i, entry in enumerate(getattr(config.settings, key)):
        if entry.expectation:
            _expectation(entry.expectation, names, (key, i))
    raise_all(names.problems)


def _expectation(
    check: Expectation, names: Names, path: tuple[Any, ...]
) -> UsersExpectation | None:
    """Return the expectation with its columns' real names, or complain of it to `names`."""
    if check.name not in (known := gx_runner.expectation_names()):
        names.complain(path, f"unknown expectation {check.name!r}. {suggest(check.name, known)}")
        return None
    arguments = {k: v for k, v in check.arguments.items() if k not in _REPORTING_ARGUMENTS}
    columns = list[str]()
    for key in () if check.name in ABOUT_THE_SCHEMA else _COLUMN_ARGUMENTS:
        if (value := arguments.get(key)) is not None:
            written = value if isinstance(value, list) else [value]
            matched = [names.one(str(each), *path) or "" for each in written]
            arguments[key] = matched if isinstance(value, list) else matched[0]
            columns += matched
    if not all(columns):
        return None
    if problems := list(gx_runner.argument_problems(check.name, arguments)):
        for problem in problems:
            names.complain(path, problem)
        return None
    if why := why_unrunnable(check.name, arguments, columns):
        names.complain(
            path,
            f"Great Expectations cannot run {check.name} on a pandas frame ({why}). Correct its "
            "options, or use an expectation that needs no SQL, such as one with a regex for LIKE.",
        )
    condition = _condition(gx_runner.row_condition(check.name, arguments), names, path)
    return UsersExpectation(check.name, arguments, columns, check.severity, condition)


def _condition(written: dict[str, Any] | None, names: Names, path: tuple[Any, ...]) -> RowCondition:
    try:
        condition = read_condition(written, names.names)
    except SyntaxError as error:
        example = "age > 18 and `home town` == 'Oslo'"
        names.complain(path, f"row_condition: {error.msg}. Write a pandas query, as in {example}.")
        return RowCondition()
    for column in condition.columns:
        if names.find(column) != column:
            hint = suggest(column, names.names)
            names.complain(path, f"row_condition: there is no column {column!r}. {hint}")
    return condition
