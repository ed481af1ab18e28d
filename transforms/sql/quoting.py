"""Pieces of DuckDB SQL. Everything that comes from a user goes through `name` or `text`."""

import glob
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

PREFIX = "__ducknorm_"


def name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def shown_name(*parts: str) -> str:
    """Return a table's name as a person writes it: quoted only around a dot or a quote."""
    return ".".join(name(part) if "." in part or '"' in part else part for part in parts)


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def file_literal(path: str | PathLike[str]) -> str:
    """Quote a path for a reader, which would otherwise take brackets in it for a glob."""
    return text(glob.escape(str(path)))


def literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{text(str(k))}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(literal, value)) + "]"
    return str(value) if isinstance(value, int | float) else text(str(value))


def options_sql(options: Mapping[str, Any]) -> str:
    """Return named arguments, to follow a table function's first."""
    return "".join(f", {name(key)} = {literal(value)}" for key, value in options.items())


def number(value: float) -> str:
    """Return a DOUBLE with every digit. A bare literal would be read as a DECIMAL."""
    return f"'{float(value)!r}'::DOUBLE"


def clipped(x: str, low: str, high: str) -> str:
    """Return SQL that clips `x`. Unlike `least` and `greatest`, it keeps NULL."""
    return f"CASE WHEN {x} < {low} THEN {low} WHEN {x} > {high} THEN {high} ELSE {x} END"


def as_double(column: str, offset: int = 0, from_text: bool = False) -> str:
    """Return SQL for a column as a DOUBLE, less an exact whole `offset`. Blank text is missing."""
    value = f"nullif(trim({name(column)}::VARCHAR), '')" if from_text else name(column)
    if offset:
        return f"CAST(CAST({value} AS HUGEINT) - {text(str(offset))}::HUGEINT AS DOUBLE)"
    return f"CAST({value} AS DOUBLE)"


def as_code(column: str) -> str:
    """Return SQL for a DOUBLE that stands for a column's value. NULL and blank text are missing."""
    label = f"{name(column)}::VARCHAR"
    return f"CASE WHEN trim({label}) <> '' THEN (hash({label}) >> 11)::DOUBLE END"


def unless_among(value: str, numbers: Sequence[float]) -> str:
    """Return SQL that is NULL where the DOUBLE `value` is one of `numbers`."""
    listed = ", ".join(map(number, numbers))
    return f"CASE WHEN {value} NOT IN ({listed}) THEN {value} END" if numbers else value


def restored(value: str, offset: int) -> str:
    """Return SQL that adds back the offset that `as_double` took, giving whole numbers again."""
    if not offset:
        return value
    return f"CAST(CAST(round({value}) AS HUGEINT) + {text(str(offset))}::HUGEINT AS DECIMAL(38, 0))"
