"""A DuckDB table's columns as the pandas frames that GX judges, in batches bounded in bytes."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ducknorm.transforms.frames.numbers import EXACT
from ducknorm.transforms.recipe import NUMERIC
from ducknorm.transforms.sql.quoting import PREFIX, name
from ducknorm.warehouse.catalog import kind_of
from ducknorm.warehouse.connection import Connection

# Smaller batches would save memory, and pay GX's cost for each call more often.
_BATCH_ROWS = 1 << 19
_BATCH_BYTES = 1 << 25
_VECTOR_ROWS = 2048  # DuckDB hands rows over in multiples of this
_SIZE = f"{PREFIX}size"
_ZONED = "TIMESTAMP WITH TIME ZONE"
_VALUE_ARGUMENTS = ("min_value", "max_value", "value_set")


@dataclass(frozen=True)
class TableFrames:
    """Types are those of DuckDB's `.df()`, with UTC for time zones and text for labels."""

    connection: Connection
    relation: str
    types: Mapping[str, str]

    def aggregate(self, expressions: Sequence[str]) -> tuple[Any, ...]:
        query = f"SELECT {', '.join(expressions)} FROM {self.relation}"
        return self.connection.execute(query).fetchall()[0]

    def batches(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Yield all rows of these columns, in order."""
        is_wide = any(_is_wide(self.types[column]) for column in columns)
        most_rows = min(_BATCH_ROWS, _BATCH_BYTES // (8 * len(columns)))
        vectors = 1 if is_wide else max(most_rows // _VECTOR_ROWS, 1)
        selected = f"{self._selected(columns)}, {self._row_bytes(columns)} AS {_SIZE}"
        stream = self.connection.execute(f"SELECT {selected} FROM {self.relation}")
        held, rows, size = [], 0, 0
        while len(chunk := stream.fetch_df_chunk(vectors)):
            size += chunk.pop(_SIZE).sum()
            rows += len(chunk)
            held.append(self._typed(chunk, columns))
            if not is_wide or rows >= most_rows or size >= _BATCH_BYTES:
                batch = pd.concat(held, ignore_index=True)
                held, rows, size = [], 0, 0
                yield batch
        if held:
            yield pd.concat(held, ignore_index=True)

    def whole(self, columns: Sequence[str]) -> pd.DataFrame:
        batches = list(self.batches(columns))
        return pd.concat(batches, ignore_index=True) if batches else self.empty(columns)

    def empty(self, columns: Sequence[str]) -> pd.DataFrame:
        return self._frame(columns, f"(FROM {self.relation} LIMIT 0)")

    def specimen(self, column: str) -> pd.DataFrame:
        """Return a value and a NULL, where the column has them, which settle its pandas type."""
        tests = ("IS NOT NULL", "IS NULL")
        rows = [f"(FROM {self.relation} WHERE {self.value(column)} {t} LIMIT 1)" for t in tests]
        return self._frame([column], f"({' UNION ALL '.join(rows)})")

    def wide_bytes(self, columns: Sequence[str]) -> int:
        """Return the size of the text, blobs and nested values in these columns."""
        return self.aggregate([f"sum({self._row_bytes(columns)})"])[0] or 0

    def value(self, column: str) -> str:
        """Return SQL for a column with NaN as NULL, since pandas does not tell them apart."""
        is_float = self.types[column] in ("FLOAT", "DOUBLE")
        return f"nullif({name(column)}, 'nan')" if is_float else name(column)

    def key(self, column: str) -> str:
        """Return SQL for a short value that is equal where pandas sees equal values.

        A digest ignores the column's collation, and keeps wide text out of the hash table.
        """
        if _is_wide(self.types[column]):
            return f"md5_number({name(column)}::VARCHAR)"
        return self.value(column)

    def is_time(self, column: str) -> bool:
        kind = self.types[column]
        return kind_of(kind) == "time" and kind.startswith(("DATE", "TIMESTAMP"))

    def comparable(self, arguments: dict[str, Any], columns: Sequence[str]) -> dict[str, Any]:
        """Return the arguments with their dates as the moments that a time column holds."""
        converted = dict(arguments)
        for key in _VALUE_ARGUMENTS if len(columns) == 1 else ():
            if isinstance(value := arguments.get(key), list):
                converted[key] = [self._moment(each, columns[0]) for each in value]
            elif value is not None:
                converted[key] = self._moment(value, columns[0])
        if pairs := arguments.get("value_pairs_set"):
            converted["value_pairs_set"] = [tuple(map(self._moment, p, columns)) for p in pairs]
        return converted

    def _moment(self, value: Any, column: str) -> Any:
        if not self.is_time(column) or not isinstance(value, str | dt.date):
            return value
        try:
            moment = dt.datetime.fromisoformat(str(value))
        except ValueError:
            return value
        in_utc = moment.astimezone(dt.UTC) if moment.tzinfo else moment
        return in_utc.replace(tzinfo=dt.UTC if self.types[column] == _ZONED else None)

    def _frame(self, columns: Sequence[str], relation: str) -> pd.DataFrame:
        frame = self.connection.execute(f"SELECT {self._selected(columns)} FROM {relation}").df()
        return self._typed(frame, columns)

    def _selected(self, columns: Sequence[str]) -> str:
        return ", ".join(f"{self._read(column)} AS {name(column)}" for column in columns)

    def _read(self, column: str) -> str:
        kind = self.types[column]
        if kind.startswith("DECIMAL") and kind_of(kind) in NUMERIC:
            # By way of text, a wide DECIMAL gives the very float that the YAML's digits give.
            return f"{name(column)}::VARCHAR::DOUBLE"
        if kind in ("UHUGEINT", "BIGNUM"):  # `.df()` has no type for these
            return f"{name(column)}::DOUBLE"
        return f"{name(column)}::VARCHAR" if _is_text(kind) else name(column)

    def _typed(self, frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
        for column in columns:
            if _is_text(self.types[column]):  # a chunk of NULLs alone would come as objects
                frame[column] = frame[column].astype("str")
            elif self.types[column] == _ZONED:
                frame[column] = frame[column].dt.tz_convert("UTC")
        return frame

    def _row_bytes(self, columns: Sequence[str]) -> str:
        wide = [name(column) for column in columns if _is_wide(self.types[column])]
        sizes = [f"coalesce(strlen({column}::VARCHAR), 0)" for column in wide]
        return " + ".join(sizes) or "0"


def _is_text(kind: str) -> bool:
    return kind in ("UUID", "TIME WITH TIME ZONE") or kind_of(kind) == "text"


def _is_wide(kind: str) -> bool:
    """Whether a value of this DuckDB type may be of any size."""
    return kind_of(kind) in ("text", "other")


def with_nan_for_null(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Replace pandas' NA, on which GX's comparisons of two columns fail, and round nothing."""
    plain = frame.copy(deep=False)
    for column in columns:
        values = frame[column]
        if isinstance(values.array, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
            floats = values.to_numpy(float, na_value=np.nan)
            rounds = (np.abs(floats) >= EXACT).any()
            plain[column] = values.to_numpy(object, na_value=np.nan) if rounds else floats
    return plain
