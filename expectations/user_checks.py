"""The user's `checks`, resolved against the output's columns before any work is done."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ducknorm.config.checks import R2, Between, Expectation, Normality
from ducknorm.config.config import Config
from ducknorm.errors import raise_all, suggest
from ducknorm.expectations import gx_runner
from ducknorm.expectations.custom import ExpectColumnValuesToBeNormal
from ducknorm.expectations.evidence import Evidence
from ducknorm.expectations.gates import Fact, FactGate, SampleGate
from ducknorm.expectations.statistics import SHAPE_TESTS
from ducknorm.transforms.names import Names
from ducknorm.transforms.recipe import Kind, target_output


@dataclass(frozen=True)
class UsersExpectation:
    name: str
    arguments: dict[str, Any]
    columns: list[str]
    severity: str

    def build(self) -> Any:
        return gx_runner.build_expectation(self.name, self.arguments)


@dataclass
class Configured:
    """The user's checks by kind, with selectors expanded to columns."""

    between: list[tuple[str, Between]] = field(default_factory=list)
    normality: list[tuple[str, Normality]] = field(default_factory=list)
    r2: list[R2] = field(default_factory=list)
    expectations: list[UsersExpectation] = field(default_factory=list)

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

    `kinds` has the source's columns, and `outputs` the output's name for each fitted one.
    New rows often have no target yet, so when `lenient`, checks of an absent target are left out.
    """
    computed = list(outputs.values())
    numeric = computed + [column for column, kind in kinds.items() if kind in ("number", "integer")]
    target = config.settings.target or ""
    lacks_target = lenient and target and not Names(kinds).find(target)
    absent = [target, target_output(target)] if lacks_target else []
    names = Names([*kinds, *computed, *absent], config.origin.locate)
    found = Configured()
    fitted = {output: column for column, output in outputs.items()}

    def selected(
        selectors: Sequence[str], allowed: Sequence[str], fault: str, *path: Any
    ) -> list[str]:
        chosen: dict[str, None] = {} if selectors else dict.fromkeys(computed)
        for selector in selectors:
            matches = names.select(selector, *path)
            if matches and not set(matches) & {*allowed, *absent}:
                names.complain(path, f"{selector!r} {fault}.")
            chosen |= dict.fromkeys(match for match in matches if match in allowed)
        return list(chosen)

    for i, entry in enumerate(getattr(config.settings, key)):
        if between := entry.between:
            fault = "is not numeric. Use expect_column_values_to_be_between for it"
            columns = selected(between.columns, numeric, fault, key, i, "between")
            found.between += [(column, between) for column in columns]
        if normality := entry.normality:
            fault = "is not normalized. Use expect_column_values_to_be_normal for it"
            columns = selected(normality.columns, computed, fault, key, i, "normality")
            found.normality += [(fitted[column], normality) for column in columns]
        found.r2 += [entry.r2] if entry.r2 else []
        if entry.expectation and (built := _expectation(entry.expectation, names, (key, i))):
            found.expectations += [] if set(built.columns) & set(absent) else [built]
    raise_all(names.problems)
    return found


def _expectation(
    check: Expectation, names: Names, path: tuple[Any, ...]
) -> UsersExpectation | None:
    if check.name not in (known := gx_runner.expectation_names()):
        names.complain(path, f"unknown expectation {check.name!r}. {suggest(check.name, known)}")
        return None
    arguments, columns = dict(check.arguments), list[str]()
    about_the_schema = check.name.startswith(("expect_column_to_exist", "expect_table_"))
    for key in () if about_the_schema else ("column", "column_A", "column_B", "column_list"):
        if (value := arguments.get(key)) is not None:
            written = value if isinstance(value, list) else [value]
            matched = [names.one(str(each), *path) or "" for each in written]
            arguments[key] = matched if isinstance(value, list) else matched[0]
            columns += matched
    if all(columns):
        for problem in gx_runner.argument_problems(check.name, arguments):
            names.complain(path, problem)
    return UsersExpectation(check.name, arguments, columns, check.severity)
