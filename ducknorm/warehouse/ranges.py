"""Ranges of the column by which a table grows."""

from dataclasses import dataclass
from typing import Any, Self

from ducknorm.transforms.sql.quoting import name, text

GROWING_TYPES = (
    *("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "TIMESTAMP_S", "TIMESTAMP_MS"),
    "TIMESTAMP_NS",
)
"""The types of time by which a table can grow."""

Span = tuple[str, str | None]
"""The first and the last value, as DuckDB writes them. The last span may have no end."""


@dataclass(frozen=True)
class Ranges:
    column: str
    spans: tuple[Span, ...]
    nulls: bool = False
    """Whether the rows with no value belong."""
    after: str | None = None
    """If set, only the values above this belong."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        spans = tuple((first, last) for first, last in data["spans"])
        return cls(data["column"], spans, data["nulls"], data["after"])

    @property
    def sql(self) -> str:
        """A condition that is NULL or false outside the ranges, and that scans can skip rows by."""
        column = name(self.column)
        tests = [
            f"{column} >= {text(first)}" + (f" AND {column} <= {text(last)}" if last else "")
            for first, last in self.spans
        ]
        tests += [f"{column} IS NULL"] if self.nulls else []
        anywhere = " OR ".join(f"({test})" for test in tests)
        return f"({anywhere})" + (f" AND {column} > {text(self.after)}" if self.after else "")

    @property
    def shown(self) -> str:
        if self.after:
            return f"after {self.after}"
        spans = [
            first if first == last else f"{first} to {last}" if last else f"from {first}"
            for first, last in self.spans
        ]
        return ", ".join(spans + ["NULL"] * self.nulls)

    def inside(self, relation: str) -> str:
        return f"(FROM {relation} WHERE {self.sql})"

    def outside(self, relation: str) -> str:
        return f"(FROM {relation} WHERE ({self.sql}) IS NOT TRUE)"
