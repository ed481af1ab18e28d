"""The user's checks on the staged table. They judge every row, never a sample."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from ducknorm.expectations.gates import Fact, FactGate, SampleGate
from ducknorm.expectations.gx_runner import Validator, is_builtin_map
from ducknorm.expectations.user_checks import Configured, UsersExpectation
from ducknorm.result import Check
from ducknorm.transforms.sql.quoting import name
from ducknorm.warehouse.catalog import column_types
from ducknorm.warehouse.connection import Connection

MOST_LOADED_VALUES = 50_000_000  # 400 MB of doubles; more would risk running out of memory
_BATCH_ROWS = 1 << 19  # fewer would save memory, and pay GX's cost for each call more often

_UNIQUE = ("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique")
_NEED_OTHER_ROWS = (
    *_UNIQUE,
    "expect_column_values_to_be_increasing",
    "expect_column_values_to_be_decreasing",
    "expect_column_value_z_scores_to_be_less_than",
)
_UNIQUE_SQL_ARGUMENTS = {"column", "column_list", "mostly"}  # with any other, GX must judge


def judge_all_rows(
    connection: Connection, relation: str, rows: int, configured: Configured, pipeline: str
) -> tuple[list[Check], dict[str, Any]]:
    """Return the verdict of each check on `relation`, and the record of GX's suites and results."""
    with Validator(pipeline) as validator:
        names = list(column_types(connection, relation))
        table = _CheckedTable(connection, relation, names, rows, validator)
        gates, checks = list(table.between(configured)), []
        for check in configured.expectations:
            if check.name in _UNIQUE and check.arguments.keys() <= _UNIQUE_SQL_ARGUMENTS:
                gates.append(table.unique(check))
            elif is_builtin_map(check.name) and check.name not in _NEED_OTHER_ROWS:
                gates.append(table.row_wise(check))
            else:
                checks.append(table.loaded(check))
        return validator.judge_facts("configured checks", gates) + checks, validator.record()


def _column(check: UsersExpectation) -> str | None:
    return ", ".join(check.columns) or check.arguments.get("column")


def _gate(check: UsersExpectation, unexpected: int | None, judged: int, advice: str) -> FactGate:
    mostly = float(check.arguments.get("mostly", 1))
    allowed = int(judged - judged * mostly + 1e-9)
    fact = Fact("the count of unexpected values", unexpected, high=allowed)
    return FactGate(_column(check), check.name, [fact], check.severity, advice)


def _not_evaluated(check: UsersExpectation, why: str) -> Check:
    detail = f"could not be evaluated: {why}"
    return Check(_column(check), check.name, False, check.severity, detail)


@dataclass(frozen=True)
class _CheckedTable:
    connection: Connection
    relation: str
    names: list[str]
    rows: int
    validator: Validator

    def between(self, configured: Configured) -> Iterator[FactGate]:
        """Measure the ends of every bounded column, in one scan."""
        if not configured.between:
            return
        columns = [name(column) for column, _ in configured.between]
        values = [f"nullif({column}::DOUBLE, 'nan'::DOUBLE)" for column in columns]
        ends = self._select([f"[min({value}), max({value})]" for value in values]).fetchall()[0]
        for (column, check), (low, high) in zip(configured.between, ends, strict=True):
            facts = [Fact("the minimum", low, low=check.min)] if check.min is not None else []
            facts += [Fact("the maximum", high, high=check.max)] if check.max is not None else []
            yield FactGate(column, "between", facts, check.severity)

    def unique(self, check: UsersExpectation) -> FactGate:
        """Count repeated keys in DuckDB."""
        keys = ", ".join(map(name, check.columns))
        present = " OR ".join(f"{name(column)} IS NOT NULL" for column in check.columns)
        rows = f"FROM {self.relation} WHERE {present}"
        counts = f"SELECT count(*) AS __n, concat_ws(', ', {keys}) AS __key {rows} GROUP BY {keys}"
        repeats = f"SELECT coalesce(sum(__n), 0), min(__key) FROM ({counts} HAVING __n > 1)"
        repeated, example = self.connection.execute(repeats).fetchall()[0]
        (judged,) = self.connection.execute(f"SELECT count(*) {rows}").fetchall()[0]
        if not judged:
            return _gate(check, None, 0, "It has no values.")
        return _gate(check, repeated, judged, f"One is {example}.")

    def row_wise(self, check: UsersExpectation) -> FactGate:
        """Count unexpected values with GX, one batch at a time."""
        unexpected, judged, examples = 0, 0, list[Any]()
        for record in self._select(map(name, self._needed(check))).to_arrow_reader(_BATCH_ROWS):
            (outcome,) = self.validator.run(None, _frame(record), [check.build()])
            if outcome["problem"]:
                return _gate(check, None, 0, outcome["problem"])
            counts = outcome["result"]  # a check of a column's type gives no counts
            judged += counts.get("element_count", len(record)) - (counts.get("missing_count") or 0)
            unexpected += counts.get("unexpected_count", 0 if outcome["success"] else len(record))
            examples = (examples + counts.get("partial_unexpected_list", []))[:5]
        if not judged:
            return _gate(check, None, 0, "It has no values to judge.")
        advice = f"For example: {', '.join(map(str, examples))}." if examples else ""
        return _gate(check, unexpected, judged, advice)

    def loaded(self, check: UsersExpectation) -> Check:
        """Judge with GX, on whole columns in memory."""
        columns = self._needed(check)
        if (values := self.rows * len(columns)) > MOST_LOADED_VALUES:
            why = f"it needs {values:,} values in memory, and the limit is {MOST_LOADED_VALUES:,}."
            return _not_evaluated(check, f"{why} Use between, or a row-wise expectation.")
        if columns:
            frame = _frame(self._select(map(name, columns)).to_arrow_table())
        elif "row_count" in check.name:
            frame = pd.DataFrame(index=pd.RangeIndex(self.rows))
        else:
            frame = _frame(self._select(["*"]).limit(0).to_arrow_table())
        is_empty = check.columns and frame[check.columns].isna().all(axis=None)
        if is_empty and "null" not in check.name:
            return _not_evaluated(check, "it has no values")
        form = "observed {!s:.200}"
        gate = SampleGate(_column(check), check.name, check.build(), form, check.severity)
        return self.validator.judge(check.name, frame, [gate])[0]

    def _needed(self, check: UsersExpectation) -> list[str]:
        """The check's columns, and those that its row condition may mention."""
        condition = str(check.arguments.get("row_condition", ""))
        mentioned = [column for column in self.names if column in condition]
        return list(dict.fromkeys(check.columns + mentioned))

    def _select(self, expressions: Iterable[str]) -> Any:
        return self.connection.sql(f"SELECT {', '.join(expressions)} FROM {self.relation}")


def _frame(data: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Convert to pandas, keeping integers beside a NULL exact instead of rounding to floats."""
    frame = data.to_pandas()
    for position, column in enumerate(data.columns):
        if pa.types.is_integer(column.type) and column.null_count:
            nullable = str(column.type).replace("uint", "UInt").replace("int", "Int")
            dtypes = {column.type: pd.api.types.pandas_dtype(nullable)}
            frame.isetitem(position, column.to_pandas(types_mapper=dtypes.get))
    return frame
