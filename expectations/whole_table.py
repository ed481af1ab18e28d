"""The user's checks on the staged table. They judge every row, never a sample."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
from great_expectations.expectations import expectation as bases

from ducknorm.expectations.gx_runner import Fact, FactGate, SampleGate, Validator
from ducknorm.expectations.user_checks import Configured, UsersExpectation
from ducknorm.result import Check
from ducknorm.transforms.sql.quoting import name
from ducknorm.warehouse.catalog import column_types
from ducknorm.warehouse.connection import Connection

MOST_LOADED_VALUES = 50_000_000
_BATCH_ROWS = 1 << 19

_UNIQUE = ("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique")
_NEED_OTHER_ROWS = (
    *_UNIQUE,
    "expect_column_values_to_be_increasing",
    "expect_column_values_to_be_decreasing",
    "expect_column_value_z_scores_to_be_less_than",
)
_ROW_WISE = (
    bases.ColumnMapExpectation,
    bases.ColumnPairMapExpectation,
    bases.MulticolumnMapExpectation,
)


def judge_all_rows(
    connection: Connection, relation: str, rows: int, configured: Configured, pipeline: str
) -> tuple[list[Check], dict[str, Any]]:
    """The checks, and the record of their suites and results."""
    with Validator(pipeline) as validator:
        table = _Staged(connection, relation, rows, validator)
        gates, checks = list(table.between(configured)), []
        for check in configured.expectations:
            if check.name in _UNIQUE and not check.arguments.keys() - {
                "column",
                "column_list",
                "mostly",
            }:
                gates.append(table.unique(check))
            elif _is_row_wise(check):
                gates.append(table.row_wise(check))
            else:
                checks.append(table.loaded(check))
        return validator.judge_facts("configured checks", gates) + checks, validator.record()


def _is_row_wise(check: UsersExpectation) -> bool:
    built = check.build()
    known = type(built).__module__.startswith("great_expectations.")
    return known and isinstance(built, _ROW_WISE) and check.name not in _NEED_OTHER_ROWS


def _column(check: UsersExpectation) -> str | None:
    return ", ".join(check.columns) or check.arguments.get("column")


def _gate(check: UsersExpectation, unexpected: int | None, judged: int, advice: str) -> FactGate:
    mostly = float(check.arguments.get("mostly", 1))
    allowed = int(judged - judged * mostly + 1e-9)
    fact = Fact("the count of unexpected values", unexpected, high=allowed)
    return FactGate(_column(check), check.name, [fact], check.severity, advice)


class _Staged:
    def __init__(
        self, connection: Connection, relation: str, rows: int, validator: Validator
    ) -> None:
        self.connection, self.relation, self.rows, self.validator = (
            connection,
            relation,
            rows,
            validator,
        )
        self.names = list(column_types(connection, relation))

    def between(self, configured: Configured) -> Iterator[FactGate]:
        if not configured.between:
            return
        values = [
            f"nullif({name(column)}::DOUBLE, 'nan'::DOUBLE)" for column, _ in configured.between
        ]
        ends = self.connection.execute(
            f"SELECT {', '.join(f'min({v}), max({v})' for v in values)} FROM {self.relation}"
        ).fetchall()[0]
        for (column, check), low, high in zip(
            configured.between, ends[::2], ends[1::2], strict=True
        ):
            facts = [Fact("the minimum", low, low=check.min)] if check.min is not None else []
            facts += [Fact("the maximum", high, high=check.max)] if check.max is not None else []
            yield FactGate(column, "between", facts, check.severity)

    def unique(self, check: UsersExpectation) -> FactGate:
        keys = ", ".join(map(name, check.columns))
        present = " OR ".join(f"{name(column)} IS NOT NULL" for column in check.columns)
        counts = (
            f"SELECT count(*) AS __n, concat_ws(', ', {keys}) AS __key FROM {self.relation} WHERE "
            f"{present} GROUP BY {keys} HAVING __n > 1"
        )
        repeated, example = self.connection.execute(
            f"SELECT coalesce(sum(__n), 0), min(__key) FROM ({counts})"
        ).fetchall()[0]
        (judged,) = self.connection.execute(
            f"SELECT count(*) FROM {self.relation} WHERE {present}"
        ).fetchall()[0]
        return _gate(
            check,
            repeated if judged else None,
            judged,
            f"One is {example}." if judged else "It has no values.",
        )

    def row_wise(self, check: UsersExpectation) -> FactGate:
        unexpected, judged, examples = 0, 0, list[Any]()
        for record in self._select(self._needed(check)).to_arrow_reader(_BATCH_ROWS):
            (outcome,) = self.validator.run(None, _frame(record), [check.build()])
            if outcome["problem"]:
                return _gate(check, None, 0, outcome["problem"])
            counts = outcome["result"]  # a check of a column's type gives no counts
            judged += counts.get("element_count", len(record)) - (counts.get("missing_count") or 0)
            unexpected += counts.get("unexpected_count", 0 if outcome["success"] else len(record))
            examples = (examples + counts.get("partial_unexpected_list", []))[:5]
        if not judged:
            return _gate(check, None, 0, "It has no values to judge.")
        return _gate(
            check,
            unexpected,
            judged,
            f"For example: {', '.join(map(str, examples))}." if examples else "",
        )

    def loaded(self, check: UsersExpectation) -> Check:
        columns = self._needed(check)
        if self.rows * len(columns) > MOST_LOADED_VALUES:
            detail = (
                f"could not be evaluated: it needs {self.rows * len(columns):,} values in memory, "
                f"and the limit is {MOST_LOADED_VALUES:,}. Use between, or a row-wise expectation."
            )
            return Check(_column(check), check.name, False, check.severity, detail)
        if columns:
            frame = _frame(self._select(columns).to_arrow_table())
        elif "row_count" in check.name:
            frame = pd.DataFrame(index=pd.RangeIndex(self.rows))
        else:
            frame = _frame(self._select(self.names).limit(0).to_arrow_table())
        if (
            check.columns
            and frame[check.columns].isna().all(axis=None)
            and "null" not in check.name
        ):
            return Check(
                _column(check),
                check.name,
                False,
                check.severity,
                "could not be evaluated: it has no values",
            )
        gate = SampleGate(
            _column(check), check.name, check.build(), "observed {!s:.200}", check.severity
        )
        return self.validator.judge(check.name, frame, [gate])[0]

    def _needed(self, check: UsersExpectation) -> list[str]:
        condition = str(check.arguments.get("row_condition", ""))
        return list(
            dict.fromkeys(
                [*check.columns, *(column for column in self.names if column in condition)]
            )
        )

    def _select(self, columns: Sequence[str]) -> Any:
        return self.connection.sql(f"SELECT {', '.join(map(name, columns))} FROM {self.relation}")


def _frame(data: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Whole numbers stay whole beside a NULL, where pandas would round them to floats."""
    frame = data.to_pandas()
    for position, column in enumerate(data.columns):
        if pa.types.is_integer(column.type) and column.null_count:
            nullable = str(column.type).replace("uint", "UInt").replace("int", "Int")
            frame.isetitem(
                position,
                column.to_pandas(
                    types_mapper={column.type: pd.api.types.pandas_dtype(nullable)}.get
                ),
            )
    return frame
