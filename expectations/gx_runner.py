"""Runs gates through Great Expectations (GX). Every use of GX's internals is in this file."""

import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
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
from great_expectations.expectations import registry

from ducknorm.errors import suggest
from ducknorm.expectations.gates import Fact, FactGate, SampleGate
from ducknorm.result import Check

# An expectation for each fact reads best in the record, but costs 2 ms. More are judged in bulk.
_MOST_SPELLED_OUT = 400
_COUNTS = {
    *("element_count", "missing_count", "missing_percent", "unexpected_count"),
    *("unexpected_percent", "unexpected_percent_total", "unexpected_percent_nonmissing"),
}
_PROJECT_LOCK = threading.RLock()

Result = dict[str, Any]
"""One expectation's outcome: `success`, `result`, and `problem` if it could not be evaluated."""


def expectation_names() -> list[str]:
    return registry.list_registered_expectation_implementations()


def build_expectation(name: str, arguments: dict[str, Any]) -> Any:
    return registry.get_expectation_impl(name)(**arguments)


def is_builtin(name: str) -> bool:
    return registry.get_expectation_impl(name).__module__.startswith("great_expectations.")


def row_condition(name: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
    """Return the expectation's condition as GX has parsed it, in whichever form it was written."""
    condition = getattr(build_expectation(name, arguments), "row_condition", None)
    return condition.dict() if condition else None


def argument_problems(name: str, arguments: dict[str, Any]) -> Iterator[str]:
    """A sentence for each argument that the expectation refuses."""
    try:
        build_expectation(name, arguments)
    except Exception as error:  # GX's validators raise errors of many unrelated types
        known = registry.get_expectation_impl(name).__fields__
        unlocated = [{"loc": [""], "msg": str(error), "type": ""}]
        for each in error.errors() if hasattr(error, "errors") else unlocated:
            key = each["loc"][0]
            hint = f" {suggest(key, known)}" if each["type"] == "value_error.extra" else ""
            yield f"{name} {key}: {each['msg']}.{hint}"


def _current_project() -> Any:
    return getattr(project_manager, "_ProjectManager__project", None)


@contextmanager
def _as_current(project: EphemeralDataContext) -> Iterator[None]:
    """Lend GX's global project to one thread for one call, and then give the caller's back."""
    with _PROJECT_LOCK:
        callers = _current_project()
        project_manager.set_project(project)
        try:
            yield
        finally:
            if _current_project() is project:  # or else another of the caller's threads set one
                project_manager.set_project(callers)


@dataclass
class Validator:
    """Judges gates in a GX project of its own, and keeps the suites and results.

    Several may be open at once, in any threads. Between calls, the caller's project is current.
    """

    name: str
    suites: list[gx.ExpectationSuite] = field(default_factory=list)
    results: list[ExpectationSuiteValidationResult] = field(default_factory=list)

    def __enter__(self) -> "Validator":
        stores = InMemoryStoreBackendDefaults(init_temp_docs_sites=False)
        config = DataContextConfig(
            store_backend_defaults=stores,
            analytics_enabled=False,
            progress_bars=ProgressBarsConfig(globally=False),
        )
        with _PROJECT_LOCK:
            self._context = EphemeralDataContext(config)
        with _as_current(self._context):
            asset = self._context.data_sources.add_pandas("ducknorm").add_dataframe_asset(self.name)
            self._batches = asset.add_batch_definition_whole_dataframe("staged")
        return self

    def __exit__(self, *error: object) -> None:
        del self._batches, self._context  # they hold the last frame

    def run(
        self,
        title: str | None,
        frame: pd.DataFrame,
        expectations: Sequence[Any],
        detail: Literal["BASIC", "COMPLETE"] = "BASIC",
    ) -> list[Result]:
        """Return a result for each expectation, in order. Only a titled run is recorded."""
        if not expectations:
            return []
        numbered = [
            each.copy(update={"meta": {**(each.meta or {}), "gate": i}})
            for i, each in enumerate(expectations)
        ]
        with _as_current(self._context):
            suite = gx.ExpectationSuite(f"{self.name} {title}", expectations=numbered)
            batch = self._batches.get_batch({"dataframe": frame})
            outcome = batch.validate(suite, result_format=detail)
        if title:
            self.suites.append(suite)
            self.results.append(outcome)
        found = {
            each.expectation_config.meta["gate"]: _plain(each)
            for each in outcome.results
            if each.expectation_config
        }
        not_run = {"success": False, "result": {}, "problem": "it was not run"}
        return [found.get(i, not_run) for i in range(len(numbered))]

    def run_privately(
        self, title: str | None, frame: pd.DataFrame, expectation: Any, logged: Collection[str] = ()
    ) -> Result:
        """Run a user's expectation. Its record keeps only counts, and the `logged` fields."""
        try:
            (result,) = self.run(title, frame, [expectation])
        except Exception as error:  # GX catches only some, and the text may quote the data
            return {"success": False, "result": {}, "problem": str(error) or type(error).__name__}
        for each in self.results[-1].results if title else ():
            each.result = {k: v for k, v in each.result.items() if k in _COUNTS or k in logged}
            each.exception_info = {
                "raised_exception": bool(result["problem"]),
                "exception_message": result["problem"] and "The terminal showed the error.",
                "exception_traceback": "",
            }
        return result

    def judge_facts(self, title: str, gates: Sequence[FactGate]) -> list[Check]:
        facts = [(gate, fact) for gate in gates for fact in gate.facts]
        judge = self._one_by_one if len(facts) <= _MOST_SPELLED_OUT else self._in_bulk
        verdicts = iter(judge(title, facts))
        checks = []
        for gate in gates:
            # GX lets a missing value pass a range, but a fact that is unknown has not been checked.
            failed = [fact for fact in gate.facts if not next(verdicts) or pd.isna(fact.value)]
            detail = gate.wording or "; ".join(
                f"{fact.label} could not be evaluated" if pd.isna(fact.value) else str(fact)
                for fact in failed or gate.facts
            )
            advice = f". {gate.advice}" if failed and gate.advice else ""
            examples = gate.examples if failed else ""
            verdict = not failed, gate.severity, detail + advice, examples, gate.cause
            checks.append(Check(gate.column, gate.name, *verdict))
        return checks

    def _one_by_one(self, title: str, facts: Sequence[tuple[FactGate, Fact]]) -> list[bool]:
        """Judge the facts as a table of one row, with an expectation on each cell."""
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
        results = self.run(title, pd.DataFrame([cells], dtype=float), expectations)
        return [result["success"] for result in results]

    def _in_bulk(self, title: str, facts: Sequence[tuple[FactGate, Fact]]) -> list[bool]:
        """Judge the facts as rows beside their bounds, under two expectations in all."""
        rows = [(fact.value, fact.low, fact.high) for _, fact in facts]
        frame = pd.DataFrame(rows, columns=["value", "low", "high"], dtype=float)
        ordered = gx.expectations.ExpectColumnPairValuesAToBeGreaterThanB
        options: dict[str, Any] = {"or_equal": True, "ignore_row_if": "either_value_is_missing"}
        pairs = [
            ordered(column_A="value", column_B="low", **options),
            ordered(column_A="high", column_B="value", **options),
        ]
        failing = set()
        for result in self.run(title, frame, pairs, "COMPLETE"):
            unexpected = result["result"].get("unexpected_index_list", ())
            failing |= set(frame.index if result["problem"] else unexpected)
        return [row not in failing for row in frame.index]

    def judge(self, title: str, frame: pd.DataFrame, gates: Sequence[SampleGate]) -> list[Check]:
        results = self.run(title, frame, [gate.expectation for gate in gates])
        return [_check(gate, result) for gate, result in zip(gates, results, strict=True)]

    def record(self) -> dict[str, Any]:
        """The suites and their results, as JSON that GX reads."""
        return {
            "suites": [suite.to_json_dict() for suite in self.suites],
            "results": [result.to_json_dict() for result in self.results],
        }


def _check(gate: SampleGate, result: Result) -> Check:
    if result["problem"]:
        detail = f"could not be evaluated: {result['problem']}"
        return Check(gate.column, gate.name, False, gate.severity, detail, cause="unjudged")
    detail = gate.form.format(result["result"].get("observed_value", "nothing"))
    return Check(gate.column, gate.name, result["success"], gate.severity, detail)


def _plain(result: Any) -> Result:
    info = result.exception_info or {}
    raised = [info] if "raised_exception" in info else list(info.values())
    problem = next((each["exception_message"] for each in raised if each["raised_exception"]), None)
    problem = problem or (result.result.get("details") or {}).get("problem")
    success = bool(result.success) and not problem
    return {"success": success, "result": result.result, "problem": problem}


def data_docs(record: dict[str, Any]) -> dict[str, str]:
    """GX's own HTML page for each result of a `Validator.record`, by file name."""
    from great_expectations.core import ExpectationSuiteValidationResultSchema
    from great_expectations.render.renderer import ValidationResultsPageRenderer
    from great_expectations.render.view import DefaultJinjaPageView

    pages = {}
    for i, data in enumerate(record["results"]):
        result = ExpectationSuiteValidationResultSchema().load(data)
        result.meta["run_id"] = {"run_name": result.suite_name, "run_time": None}
        document = ValidationResultsPageRenderer().render(result)
        pages[f"validation-{i + 1}.html"] = DefaultJinjaPageView().render(document)
    return pages
