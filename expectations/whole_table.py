"""The user's checks on a table. Each gets the verdict that GX would give on all rows at once.

Values from the table go into a check's `examples`, and never into its detail or GX's record.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import duckdb
import pandas as pd

from ducknorm.config.checks import Between
from ducknorm.expectations import expectation_kinds as kinds
from ducknorm.expectations.gates import Fact, FactGate
from ducknorm.expectations.gx_runner import Result, Validator
from ducknorm.expectations.table_frames import TableFrames, with_nan_for_null
from ducknorm.expectations.user_checks import Configured, UsersExpectation
from ducknorm.result import Check
from ducknorm.transforms.sql.quoting import name
from ducknorm.warehouse.catalog import column_types
from ducknorm.warehouse.connection import Connection

# GX copies what it is given several times, so more would risk running out of memory.
MOST_LOADED_VALUES = 50_000_000
MOST_LOADED_TEXT_BYTES = 250_000_000
_MOST_EXAMPLES = 5
_UNCONVERTIBLE = (duckdb.DataError, duckdb.NotImplementedException, ValueError, OverflowError)
_RAISED = "Great Expectations raised an error, which the terminal shows"


def judge_all_rows(
    connection: Connection,
    relation: str,
    configured: Configured,
    pipeline: str,
    batch: str | None = None,
) -> tuple[list[Check], dict[str, Any]]:
    """Return the verdict of each check on `relation`, and the record of GX's suites and results.

    If only a `batch` of its rows is new, the checks that judge one row at a time see only those.
    """
    with Validator(pipeline) as validator:
        table, new = (
            _CheckedTable(
                TableFrames(connection, each, column_types(connection, each)),
                configured.normalized,
                validator,
            )
            for each in (relation, batch or relation)
        )
        outcomes: list[FactGate | Check] = [*new.between(configured.between)]
        for check in configured.expectations:
            is_row_wise = check.name in kinds.ROW_WISE and check.condition.row_wise
            outcomes.append((new if is_row_wise else table).judge(check))
        gates = [each for each in outcomes if isinstance(each, FactGate)]
        judged = iter(validator.judge_facts("configured checks", gates))
        checks = [next(judged) if isinstance(each, FactGate) else each for each in outcomes]
        return checks, validator.record()


def _column(check: UsersExpectation) -> str | None:
    return ", ".join(check.columns) or check.arguments.get("column")


def _gate(check: UsersExpectation, unexpected: int, judged: int, examples: list[Any]) -> FactGate:
    """Apply `mostly` to the totals, in GX's own arithmetic."""
    mostly = check.build().mostly
    too_many = bisect_left(range(judged + 1), True, 1, key=lambda n: (judged - n) / judged < mostly)
    fact = Fact("the count of unexpected values", unexpected, high=too_many - 1)
    return FactGate(_column(check), check.name, [fact], check.severity, examples=_shown(examples))


def _shown(values: list[Any]) -> str:
    shown = ", ".join(f"{value!s:.100}" for value in values[:_MOST_EXAMPLES])
    return f"For example: {shown}." if values else ""


def _not_evaluated(check: UsersExpectation, why: str, error: str = "") -> Check:
    detail = f"could not be evaluated: {why}"
    return Check(_column(check), check.name, False, check.severity, detail, error[:500], "unjudged")


def _bounds(check: Between, low: float | None, high: float | None) -> list[Fact]:
    facts = [Fact("the minimum", low, low=check.min)] if check.min is not None else []
    return facts + ([Fact("the maximum", high, high=check.max)] if check.max is not None else [])


@dataclass(frozen=True)
class _CheckedTable:
    frames: TableFrames
    normalized: Collection[str]
    validator: Validator

    @cached_property
    def rows(self) -> int:
        return int(self.frames.aggregate(["count(*)"])[0])

    def between(self, checks: list[tuple[str, Between]]) -> Iterator[FactGate]:
        """Measure the ends of every bounded column, in one scan."""
        if not checks:
            return
        values = [f"nullif({name(column)}::DOUBLE, 'nan'::DOUBLE)" for column, _ in checks]
        ends = self.frames.aggregate([f"[min({value}), max({value})]" for value in values])
        for (column, check), value, (low, high) in zip(checks, values, ends, strict=True):
            gate = FactGate(column, "between", _bounds(check, low, high), check.severity)
            is_public = column in self.normalized or low is None
            yield gate if is_public else self._as_count(gate, value)

    def _as_count(self, gate: FactGate, value: str) -> FactGate:
        """Count the values out of bounds, since a passed-through column's ends are raw values."""
        tests = [f"{value} < '{fact.low!r}'" for fact in gate.facts if fact.low is not None]
        tests += [f"{value} > '{fact.high!r}'" for fact in gate.facts if fact.high is not None]
        (outside,) = self.frames.aggregate([f"count_if({' OR '.join(tests)})"])
        fact = Fact("the count of values out of bounds", outside, high=0)
        return replace(gate, facts=[fact], examples="; ".join(map(str, gate.facts)))

    def judge(self, check: UsersExpectation) -> FactGate | Check:
        """Return a check's verdict, or the count that decides it."""
        if check.name not in kinds.ABOUT_NULLS and self._lacks_values(check.columns):
            return _not_evaluated(check, "it has no values")
        check = replace(check, arguments=self.frames.comparable(check.arguments, check.columns))
        try:
            if check.name in kinds.UNIQUE and not check.is_conditional:
                return self._unique(check)
            return self._in_batches(check) if self._is_row_wise(check) else self._at_once(check)
        except _UNCONVERTIBLE as error:
            return _not_evaluated(check, "pandas cannot hold one of its values", str(error))

    def _lacks_values(self, columns: list[str]) -> bool:
        """Whether these are normalized columns that came out empty, which GX would let pass."""
        if not columns or any(column not in self.normalized for column in columns):
            return False
        return not any(self.frames.aggregate([f"count({self.frames.value(c)})" for c in columns]))

    def _is_row_wise(self, check: UsersExpectation) -> bool:
        # pandas prints a time in a form that depends on the rest of its column.
        prints_times = check.name in kinds.ABOUT_TEXT and self.frames.is_time(check.columns[0])
        return check.name in kinds.ROW_WISE and check.condition.row_wise and not prints_times

    def _unique(self, check: UsersExpectation) -> FactGate:
        """Count repeated keys in DuckDB."""
        execute, relation = self.frames.connection.execute, self.frames.relation
        keys = [self.frames.key(column) for column in check.columns]
        present = [f"{key} IS NOT NULL" for key in keys]
        judged_if = {
            "all_values_are_missing": " OR ".join(present),
            "any_value_is_missing": " AND ".join(present),
            "never": "true",
        }[getattr(check.build(), "ignore_row_if", "all_values_are_missing")]
        listed = ", ".join(keys)
        groups = f"SELECT count(*), hash({listed}) FROM {relation} WHERE {judged_if}"
        totals = "sum(n), sum(n) FILTER (n > 1), min(digest) FILTER (n > 1)"
        query = f"SELECT {totals} FROM ({groups} GROUP BY {listed}) AS groups(n, digest)"
        judged, repeated, digest = execute(query).fetchall()[0]
        examples = []
        if repeated:
            shown = f"concat_ws(', ', {', '.join(map(name, check.columns))})"
            query = f"SELECT {shown} FROM {relation} WHERE hash({listed}) = {digest} LIMIT 1"
            examples = [key for (key,) in execute(query).fetchall()]
        return _gate(check, repeated or 0, judged or 0, examples)

    def _in_batches(self, check: UsersExpectation) -> FactGate | Check:
        """Count unexpected values with GX, one batch at a time."""
        unexpected, judged, examples = 0, 0, list[Any]()
        for frame in self.frames.batches(check.needed):
            outcome = self._run(check, frame, None)
            if outcome["problem"]:
                return _not_evaluated(check, _RAISED, outcome["problem"])
            counts = outcome["result"]
            judged += counts["element_count"] - (counts.get("missing_count") or 0)
            unexpected += counts["unexpected_count"]
            examples = (examples + counts.get("partial_unexpected_list", []))[:_MOST_EXAMPLES]
        return _gate(check, unexpected, judged, examples)

    def _at_once(self, check: UsersExpectation) -> Check:
        """Judge with GX, on one frame."""
        if check.name in kinds.ABOUT_TYPES and not check.is_conditional:
            frame = self.frames.specimen(check.columns[0])
        elif check.needed:
            if excess := self._excess(check.needed):
                return _not_evaluated(check, f"{excess}. Use between, or a row-wise expectation.")
            frame = self.frames.whole(check.needed)
        elif check.name in kinds.ABOUT_ROW_COUNTS:
            frame = pd.DataFrame(index=pd.RangeIndex(self.rows))
        else:
            frame = self.frames.empty(list(self.frames.types))
        outcome = self._run(check, frame, check.name)
        if outcome["problem"]:
            return _not_evaluated(check, _RAISED, outcome["problem"])
        found, passed = outcome["result"], outcome["success"]
        observed = f"observed {found.get('observed_value', 'nothing')!s:.200}"
        if found.get("unexpected_count") is not None and check.name not in kinds.ABOUT_TYPES:
            detail = f"observed {found['unexpected_count']:,} unexpected values"
            examples = _shown(found.get("partial_unexpected_list") or [])
        elif self._may_log_observed(check):
            detail, examples = observed, ""
        else:
            detail, examples = "as expected" if passed else "not as expected", observed
        examples = "" if passed else examples
        return Check(_column(check), check.name, passed, check.severity, detail, examples)

    def _excess(self, columns: list[str]) -> str | None:
        """Say why these columns are too large to load, if they are."""
        if (values := self.rows * len(columns)) > MOST_LOADED_VALUES:
            return f"it needs {values:,} values in memory, and the limit is {MOST_LOADED_VALUES:,}"
        if (size := self.frames.wide_bytes(columns)) > MOST_LOADED_TEXT_BYTES:
            limit = MOST_LOADED_TEXT_BYTES
            return f"it needs {size:,} bytes of text in memory, and the limit is {limit:,}"
        return None

    def _may_log_observed(self, check: UsersExpectation) -> bool:
        if check.name in kinds.OBSERVING_NO_VALUE:
            return True
        is_normalized = bool(check.columns) and all(c in self.normalized for c in check.columns)
        return is_normalized and check.name not in kinds.OBSERVING_SETS

    def _run(self, check: UsersExpectation, frame: pd.DataFrame, title: str | None) -> Result:
        judged = with_nan_for_null(frame, check.columns) if len(check.columns) > 1 else frame
        logged = ("observed_value",) if self._may_log_observed(check) else ()
        return self.validator.run_privately(title, judged, check.build(), logged)
