"""Runs gates through Great Expectations, and keeps the suites and results for the record."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import great_expectations as gx
import pandas as pd
from great_expectations.core import ExpectationSuiteValidationResult
from great_expectations.data_context import EphemeralDataContext
from great_expectations.data_context.data_context.context_factory import project_manager
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from ducknorm.result import Check, figure

_MOST_SPELLED_OUT = 400  # GX takes 2 ms for each expectation, which adds up in a wide table

Result = dict[str, Any]
"""One expectation's: `success`, `result`, and `problem` if it could not be evaluated."""


@dataclass(frozen=True)
class Fact:
    """A number that was measured exactly, outside GX, and the bounds that it must keep."""

    label: str
    value: float | None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.label} is {self._shown(self.value)}, expected {self._shown(self.low)}"
        bounds = [
            f"{word} {self._shown(bound)}"
            for word, bound in (("at least", self.low), ("at most", self.high))
            if bound is not None
        ]
        return f"{self.label} is {self._shown(self.value)}, expected {' and '.join(bounds)}"

    def _shown(self, value: float | None) -> str:
        if value is not None and float(value).is_integer() and abs(value) < 1e15:
            return f"{int(value):,}"
        close = (
            value is not None
            and len({figure(v) for v in (self.value, self.low, self.high) if v is not None}) == 1
        )
        return f"{value:.10g}" if close else figure(value)


@dataclass(frozen=True)
class FactGate:
    column: str | None
    name: str
    facts: Sequence[Fact]
    severity: str = "error"
    advice: str = ""


@dataclass(frozen=True)
class SampleGate:
    column: str | None
    name: str
    expectation: Any
    form: str
    """A sentence with a place for the observed value."""
    severity: str = "error"


@dataclass
class Validator:
    """A context manager, since GX keeps its current project in a global that callers may be
    using."""

    name: str
    suites: list[gx.ExpectationSuite] = field(default_factory=list)
    results: list[ExpectationSuiteValidationResult] = field(default_factory=list)

    def __enter__(self) -> "Validator":
        self._callers = getattr(project_manager, "_ProjectManager__project", None)
        stores = InMemoryStoreBackendDefaults(init_temp_docs_sites=False)
        config = DataContextConfig(
            store_backend_defaults=stores,
            analytics_enabled=False,
            progress_bars=ProgressBarsConfig(globally=False),
        )
        self._context = EphemeralDataContext(config)
        project_manager.set_project(self._context)
        asset = self._context.data_sources.add_pandas("ducknorm").add_dataframe_asset(self.name)
        self._batches = asset.add_batch_definition_whole_dataframe("staged")
        return self

    def __exit__(self, *error: object) -> None:
        project_manager.set_project(self._callers)

    def run(
        self,
        title: str | None,
        frame: pd.DataFrame,
        expectations: Sequence[Any],
        detail: Literal["BASIC", "COMPLETE"] = "BASIC",
    ) -> list[Result]:
        """A result for each expectation, in order. Without a title nothing goes on the record."""
        if not expectations:
            return []
        numbered = [
            each.copy(update={"meta": {**(each.meta or {}), "gate": i}})
            for i, each in enumerate(expectations)
        ]
        suite = gx.ExpectationSuite(f"{self.name} {title}", expectations=numbered)
        outcome = self._batches.get_batch({"dataframe": frame}).validate(
            suite, result_format=detail
        )
        if title:
            self.suites.append(suite)
            self.results.append(outcome)
        found = {
            each.expectation_config.meta["gate"]: _plain(each)
            for each in outcome.results
            if each.expectation_config
        }
        return [
            found.get(i, {"success": False, "result": {}, "problem": "it was not run"})
            for i in range(len(numbered))
        ]

    def judge_facts(self, title: str, gates: Sequence[FactGate]) -> list[Check]:
        facts = [(gate, fact) for gate in gates for fact in gate.facts]
        judge = self._one_by_one if len(facts) <= _MOST_SPELLED_OUT else self._in_bulk
        verdicts = iter(judge(title, facts))
        checks = []
        for gate in gates:
            # GX lets a missing value pass a range, but a fact that is unknown has not been checked.
            failed = [fact for fact in gate.facts if not next(verdicts) or pd.isna(fact.value)]
            detail = "; ".join(
                f"{fact.label} could not be evaluated" if pd.isna(fact.value) else str(fact)
                for fact in failed or gate.facts
            )
            advice = f". {gate.advice}" if failed and gate.advice else ""
            checks.append(Check(gate.column, gate.name, not failed, gate.severity, detail + advice))
        return checks

    def _one_by_one(self, title: str, facts: Sequence[tuple[FactGate, Fact]]) -> list[bool]:
        """The facts as a table of one row, with an expectation on each cell."""
        cells: dict[str, float | None] = {}
        expectations = []
        for gate, fact in facts:
            cell = f"{gate.column}: {fact.label}" if gate.column else fact.label
            while cell in cells:
                cell += "'"
            cells[cell] = fact.value
            bounds: dict[str, Any] = {"min_value": fact.low, "max_value": fact.high}
            bounds["severity"] = "critical" if gate.severity == "error" else "warning"
            expectations.append(gx.expectations.ExpectColumnMaxToBeBetween(column=cell, **bounds))
        return [
            result["success"]
            for result in self.run(title, pd.DataFrame([cells], dtype=float), expectations)
        ]

    def _in_bulk(self, title: str, facts: Sequence[tuple[FactGate, Fact]]) -> list[bool]:
        """The facts as rows beside their bounds, under two expectations in all."""
        frame = pd.DataFrame(
            [(fact.value, fact.low, fact.high) for _, fact in facts],
            columns=["value", "low", "high"],
            dtype=float,
        )
        ordered = gx.expectations.ExpectColumnPairValuesAToBeGreaterThanB
        options: dict[str, Any] = {"or_equal": True, "ignore_row_if": "either_value_is_missing"}
        pairs = [
            ordered(column_A=a, column_B=b, **options)
            for a, b in (("value", "low"), ("high", "value"))
        ]
        failing = set()
        for result in self.run(title, frame, pairs, "COMPLETE"):
            failing |= set(
                frame.index
                if result["problem"]
                else result["result"].get("unexpected_index_list", ())
            )
        return [row not in failing for row in frame.index]

    def judge(self, title: str, frame: pd.DataFrame, gates: Sequence[SampleGate]) -> list[Check]:
        results = self.run(title, frame, [gate.expectation for gate in gates])
        return [
            Check(
                gate.column,
                gate.name,
                result["success"],
                gate.severity,
                f"could not be evaluated: {result['problem']}"
                if result["problem"]
                else gate.form.format(_observed(result["result"])),
            )
            for gate, result in zip(gates, results, strict=True)
        ]

    def record(self) -> dict[str, Any]:
        """The suites and their results, as JSON that GX reads."""
        return {
            "suites": [suite.to_json_dict() for suite in self.suites],
            "results": [result.to_json_dict() for result in self.results],
        }


def _observed(result: dict[str, Any]) -> Any:
    if "unexpected_count" in result:
        return f"{result['unexpected_count']:,} unexpected values"
    return result.get("observed_value", "nothing")


def _plain(result: Any) -> Result:
    info = result.exception_info or {}
    raised = [info] if "raised_exception" in info else list(info.values())
    problem = next((each["exception_message"] for each in raised if each["raised_exception"]), None)
    problem = problem or (result.result.get("details") or {}).get("problem")
    return {
        "success": bool(result.success) and not problem,
        "result": result.result,
        "problem": problem,
    }


def data_docs(record: dict[str, Any]) -> dict[str, str]:
    """GX's own HTML page for each result of a `Validator.record`, by file name."""
    from great_expectations.core import ExpectationSuiteValidationResultSchema
    from great_expectations.render.renderer import ValidationResultsPageRenderer
    from great_expectations.render.view import DefaultJinjaPageView

    pages = {}
    for i, data in enumerate(record["results"]):
        result = ExpectationSuiteValidationResultSchema().load(data)
        result.meta["run_id"] = {"run_name": result.suite_name, "run_time": None}
        pages[f"validation-{i + 1}.html"] = DefaultJinjaPageView().render(
            ValidationResultsPageRenderer().render(result)
        )
    return pages
