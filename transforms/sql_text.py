"""Pieces of DuckDB SQL. Everything that comes from a user goes through `name` or `text`."""

import glob
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np

PREFIX = "__ducknorm_"


def name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def shown_name(*parts: str) -> str:
    """A table's name as a person writes it: quoted only where a dot or quote makes that
    necessary."""
    return ".".join(name(part) if "." in part or '"' in part else part for part in parts)


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def file_literal(path: str | PathLike[str]) -> str:
    """A path for a reader, which would otherwise take brackets in it for a glob."""
    return text(glob.escape(str(path)))


def literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{text(str(k))}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(literal, value)) + "]"
    return str(value) if isinstance(value, int | float) else text(str(value))


def options_sql(options: Mapping[str, Any]) -> str:
    """Named arguments, to follow a table function's first."""
    return "".join(f", {name(key)} = {literal(value)}" for key, value in options.items())


def number(value: float) -> str:
    """A DOUBLE with every digit. A bare literal would be read as a DECIMAL."""
    return f"'{float(value)!r}'::DOUBLE"


def clipped(x: str, low: str, high: str) -> str:
    """Unlike `least` and `greatest`, this keeps NULL."""
    return f"CASE WHEN {x} < {low} THEN {low} WHEN {x} > {high} THEN {high} ELSE {x} END"


def as_double(column: str, offset: int = 0, from_text: bool = False) -> str:
    """A column as the maps see it, less an exact whole `offset`. Blank text is missing."""
    value = f"nullif(trim({name(column)}::VARCHAR), '')" if from_text else name(column)
    if offset:
        return f"CAST(CAST({value} AS HUGEINT) - {text(str(offset))}::HUGEINT AS DOUBLE)"
    return f"CAST({value} AS DOUBLE)"


def restored(value: str, offset: int) -> str:
    """The result of an inverse, as whole numbers again if `as_double` took an offset from them."""
    if not offset:
        return value
    return f"CAST(CAST(round({value}) AS HUGEINT) + {text(str(offset))}::HUGEINT AS DECIMAL(38, 0))"


@dataclass
class Levels:
    """Named expressions in nested projections, where each level may use the ones before it."""

    levels: list[list[str]] = field(default_factory=list)
    count: int = 0

    def define(self, level: int, expression: str) -> str:
        self.levels += [[] for _ in range(level + 1 - len(self.levels))]
        self.count += 1
        alias = f"{PREFIX}{self.count}"
        self.levels[level].append(f"{expression} AS {alias}")
        return alias

    def over(self, source: str) -> str:
        for level in filter(None, self.levels):
            source = "(SELECT *,\n  " + ",\n  ".join(level) + f"\nFROM {source})"
        return source


@dataclass
class Steps:
    """Builds one column's expression, step by step, from the parameters of its `series`.

    With groups, `group` names the column that picks among the series, counting from 1.
    """

    levels: Levels
    series: slice
    group: str | None = None
    depth: int = 0

    def let(self, expression: str) -> str:
        """Name an expression, so that using it twice computes it once."""
        return self.let_all(expression)[0]

    def let_all(self, *expressions: str) -> list[str]:
        self.depth += 1
        return [self.levels.define(self.depth, expression) for expression in expressions]

    def constants(self, values: np.ndarray) -> str:
        kind = "DOUBLE" if values.dtype.kind == "f" else "BIGINT"
        return self.levels.define(0, f"'[{','.join(map(repr, values.tolist()))}]'::{kind}[]")

    def parameter(self, values: np.ndarray) -> str:
        """The current series' entry of `values`."""
        values = values[self.series]
        if self.group is not None and (values != values[0]).any():
            return f"{self.constants(values)}[{self.group}]"
        return number(values[0]) if values.dtype.kind == "f" else f"({values[0]})"
