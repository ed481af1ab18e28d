"""How many bytes rows hold in text, lists and other values that have no fixed size."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ducknorm.transforms.kernels.jit import Ints
from ducknorm.transforms.sql.quoting import name

_VECTOR_ROWS = 2048
"""DuckDB works on this many rows at once, so no batch or row group is made smaller."""
_MOST_ROWS = 1 << 19
_BUDGET = 16 << 20  # several batches and row groups are in memory at once; smaller ones are slower
_LIST_OF_NUMBERS = re.compile(r"(FLOAT|DOUBLE|BOOLEAN|U?[A-Z]*INT(EGER)?)\[\d*\]")
_UNSIZED = re.compile(r"(STRUCT|TUPLE|MAP|UNION|VARIANT|GEOMETRY|BIT|BIGNUM)\b|.*\]$", re.S)


def row_bytes_sql(types: Mapping[str, str]) -> str | None:
    """Return SQL that estimates a row's bytes, or None if all values have a fixed size."""
    sizes = [size for column, kind in types.items() if (size := _size_sql(name(column), kind))]
    if not sizes:
        return None
    terms = [f"coalesce({size}, 0)" for size in sizes]
    while len(terms) > 1:  # in pairs, since DuckDB limits how deep an expression is
        terms = [f"({' + '.join(terms[i : i + 2])})" for i in range(0, len(terms), 2)]
    return terms[0]


def _size_sql(column: str, kind: str) -> str | None:
    if kind in ("VARCHAR", "JSON"):
        return f"strlen({column})"
    if kind == "BLOB":
        return f"octet_length({column})"
    if _LIST_OF_NUMBERS.fullmatch(kind):
        return f"8 * len({column})"
    return f"strlen(CAST({column} AS VARCHAR))" if _UNSIZED.match(kind) else None


@dataclass(frozen=True)
class RowBytes:
    """The bytes of each run of rows, in the rows' order."""

    runs: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @staticmethod
    def of(sizes: Ints) -> "RowBytes":
        return RowBytes(np.add.reduceat(sizes, np.arange(0, len(sizes), _VECTOR_ROWS)))

    def merge(self, other: "RowBytes") -> "RowBytes":
        return RowBytes(np.concatenate([self.runs, other.runs]))

    @property
    def has_huge_values(self) -> bool:
        """Whether even the smallest batch would be too large."""
        return self._heaviest(_VECTOR_ROWS) > _BUDGET

    def rows_at_once(self) -> int:
        """Return how many consecutive rows fit in a batch or row group, anywhere in the table."""
        rows = _MOST_ROWS
        while rows > _VECTOR_ROWS and self._heaviest(rows) > _BUDGET:
            rows //= 2
        return rows

    def _heaviest(self, rows: int) -> int:
        totals = np.cumsum(self.runs)
        span = rows // _VECTOR_ROWS
        return int(np.concatenate([totals[:span], totals[span:] - totals[:-span]]).max(initial=0))
