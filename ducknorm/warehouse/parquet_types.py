"""Columns that Parquet may not hold exactly. They are tried out before the output is written."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ducknorm.errors import InputError, raise_all
from ducknorm.transforms.sql.quoting import file_literal, name, text
from ducknorm.warehouse.connection import Connection, blaming

_QUOTED = r""""[^"]*"|'[^']*'"""
_END = r"(?=[,)\[]|$)"  # tells a type from a field of the same name
_HUGE = re.compile(rf"({_QUOTED})|\bU?HUGEINT{_END}")
_DOUBTFUL = re.compile(
    rf"\b(U?HUGEINT|INTERVAL|TIME WITH TIME ZONE|VARIANT|TYPE|STRUCT|TUPLE){_END}|\bUNION\("
)
_REMEDY = "Write to a table, or cast the column to VARCHAR in a source query."


def for_parquet(value: str, kind: str) -> str:
    """Return SQL for a value with each HUGEINT as DECIMAL, which DuckDB would write as DOUBLE."""
    stored = _HUGE.sub(lambda match: match[1] or "DECIMAL(38, 0)", kind)
    return value if stored == kind else f"CAST({value} AS {stored})"


def require_exact(
    connection: Connection, relation: str, types: Mapping[str, str], folder: Path
) -> None:
    """Refuse the columns that do not come back from a Parquet file in `folder` as they went in."""
    problems = []
    for column, kind in types.items():
        if _DOUBTFUL.search(kind):
            try:
                _try_column(connection, relation, column, kind, folder)
            except InputError as error:
                problems.append(str(error))
    raise_all(problems)


def _try_column(
    connection: Connection, relation: str, column: str, kind: str, folder: Path
) -> None:
    place = f"output: Parquet cannot hold column {column!r} ({kind}) exactly"
    value = name(column)
    pairs = f"SELECT {for_parquet(value, kind)} AS stored, {value}::VARCHAR AS was FROM {relation}"
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch, blaming(place, _REMEDY):
        file = Path(scratch) / "tried"
        options = "(FORMAT parquet, ROW_GROUP_SIZE 8192)"
        connection.execute(f"COPY ({pairs}) TO {text(str(file))} {options}")
        stored = f"read_parquet({file_literal(file)}, hive_partitioning = false)"
        both = f"SELECT was, CAST(stored AS {kind})::VARCHAR AS becomes FROM {stored}"
        changed = connection.execute(f"FROM ({both}) WHERE was IS DISTINCT FROM becomes LIMIT 1")
        if changed.fetchall():
            raise InputError(f"{place}: some of its values would change. {_REMEDY}")
