"""The user's `checks`, resolved against the output's columns before any work is done."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from great_expectations.expectations import registry

from ducknorm.config.checks import R2, Between, Expectation, Normality
from ducknorm.config.config import Config
from ducknorm.errors import raise_all, suggest
from ducknorm.expectations.custom import ExpectColumnValuesToBeNormal
from ducknorm.expectations.evidence import Evidence
from ducknorm.expectations.gx_runner import Fact, FactGate, SampleGate
from ducknorm.expectations.statistics import SHAPE_TESTS
from ducknorm.transforms.recipe import Kind, Names, target_output


@dataclass(frozen=True)
class UsersExpectation:
    name: str
    arguments: dict[str, Any]
    columns: list[str]
    severity: str

    def build(self, **changes: Any) -> Any:
        return registry.get_expectation_impl(self.name)(**(self.arguments | changes))


@dataclass
class Configured:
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
            yield SampleGate(
                column,
                "normality",
                expectation,
                form,
                check.severity,
            )

    def r2_gates(self, evidence: Evidence) -> Iterator[FactGate]:
        scores = evidence.scores
        for check in self.r2 if evidence.learned_rows else ():
            # Equal scores differ by rounding, which must not fail `max_drop: 0`.
            drop = Fact(
                "the drop in R²",
                round(-scores.gain, 9) + 0 if scores else None,
                high=check.max_drop,
            )
            level = Fact("R²", scores.after if scores else None, low=check.min)
            facts = [
                fact
                for fact, limit in ((drop, check.max_drop), (level, check.min))
                if limit is not None
            ]
            yield FactGate(None, "r2", facts, check.severity)


def resolve(
    config: Config, kinds: Mapping[str, Kind], outputs: Mapping[str, str], lenient: bool
) -> Configured:
    """`kinds` has the source's columns, and `outputs` the output's name for each fitted one.

    New rows often have no target yet, so when `lenient`, checks of an absent target are left out.
    """
    computed = list(outputs.values())
    numeric = [
        *computed,
        *(column for column, kind in kinds.items() if kind in ("number", "integer")),
    ]
    target = config.settings.target or ""
    absent = (
        [target, target_output(target)]
        if lenient and target and not Names(kinds).find(target)
        else []
    )
    names, found = Names([*kinds, *computed, *absent], config.origin.locate), Configured()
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

    for i, entry in enumerate(config.settings.checks):
        if between := entry.between:
            fault = "is not numeric. Use expect_column_values_to_be_between for it"
            found.between += [
                (c, between)
                for c in selected(between.columns, numeric, fault, "checks", i, "between")
            ]
        if normality := entry.normality:
            fault = "is not normalized. Use expect_column_values_to_be_normal for it"
            found.normality += [
                (fitted[c], normality)
                for c in selected(normality.columns, computed, fault, "checks", i, "normality")
            ]
        found.r2 += [entry.r2] if entry.r2 else []
        if entry.expectation and (built := _expectation(entry.expectation, names, ("checks", i))):
            found.expectations += [] if set(built.columns) & set(absent) else [built]
    raise_all(names.problems)
    return found


def _expectation(
    check: Expectation, names: Names, path: tuple[Any, ...]
) -> UsersExpectation | None:
    if check.name not in (known := registry.list_registered_expectation_implementations()):
        names.complain(path, f"unknown expectation {check.name!r}. {suggest(check.name, known)}")
        return None
    arguments, columns = dict(check.arguments), list[str]()
    about_the_schema = check.name == "expect_column_to_exist" or check.name.startswith(
        "expect_table_"
    )
    for key in () if about_the_schema else ("column", "column_A", "column_B", "column_list"):
        if (value := arguments.get(key)) is not None:
            own = [
                names.one(str(each), *path) or ""
                for each in (value if isinstance(value, list) else [value])
            ]
            arguments[key], columns = own if isinstance(value, list) else own[0], columns + own
    built = UsersExpectation(check.name, arguments, columns, check.severity)
    try:
        if all(columns):
            built.build()
    except (ValueError, TypeError) as error:
        fields = registry.get_expectation_impl(check.name).__fields__
        for each in (
            error.errors()
            if hasattr(error, "errors")
            else [{"loc": [""], "msg": str(error), "type": ""}]
        ):
            hint = (
                f" {suggest(each['loc'][0], fields)}"
                if str(each["type"]).endswith(".extra")
                else ""
            )
            names.complain(path, f"{check.name} {each['loc'][0]}: {each['msg']}.{hint}")
    return built
