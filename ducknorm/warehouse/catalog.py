"""Looking up tables, views and column types."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from duckdb.sqltypes import DuckDBPyType

from ducknorm.transforms.recipe import Kind
from ducknorm.transforms.sql.export import split_table_name
from ducknorm.transforms.sql.quoting import name, shown_name
from ducknorm.warehouse.connection import Connection

STAGING_PREFIX = "__ducknorm_staging_"
PREVIOUS_PREFIX = "_ducknorm_previous_"
_SIGNED = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"}
_INTEGERS = _SIGNED | {f"U{kind}" for kind in _SIGNED}
_HASHED_EXACTLY = {
    *(kind.lower() for kind in _INTEGERS - {"HUGEINT", "UHUGEINT"}),
    *("boolean", "float", "double", "blob", "enum", "date", "time", "time_ns"),
    *("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns", "timestamp with time zone"),
}
_DIGITS_IN_64_BITS = 18


@dataclass(frozen=True)
class Entry:
    """A table or view, which need not exist."""

    catalog: str
    schema: str
    table: str
    kind: str | None = None
    """`table` or `view`, or None if there is none of this name."""
    comment: str | None = None

    @property
    def sql(self) -> str:
        return name(self.catalog, self.schema, self.table)

    def __str__(self) -> str:
        return shown_name(self.schema, self.table)


def entries(connection: Connection) -> list[Entry]:
    rows = connection.execute(
        """SELECT * FROM (
            SELECT database_name AS db, schema_name, table_name, 'table', comment
            FROM duckdb_tables()
            UNION ALL
            SELECT database_name, schema_name, view_name, 'view', comment
            FROM duckdb_views() WHERE NOT internal
        ) WHERE db = current_database() ORDER BY 2, 3"""
    ).fetchall()
    return [Entry(*row) for row in rows]


def is_ours(entry: Entry) -> bool:
    """Tell whether this is named as a staging or previous table, which is never offered."""
    return entry.table.startswith((STAGING_PREFIX, PREVIOUS_PREFIX))


def current(connection: Connection, entry: Entry) -> Entry:
    """Return what has this entry's name now."""
    wanted = (entry.schema.lower(), entry.table.lower())
    for found in entries(connection):
        if (found.schema.lower(), found.table.lower()) == wanted:
            return found
    return Entry(entry.catalog, entry.schema, entry.table)


def find(connection: Connection, written: str) -> Entry:
    """The entry that a name means, ignoring case as DuckDB does."""
    (catalog,) = connection.execute("SELECT current_database()").fetchall()[0]
    *outer, table = split_table_name(written) or [written]
    if len(outer) > 1 and outer[0].lower() == catalog.lower():
        outer = outer[1:]
    schema = ".".join(outer) or "main"
    known = {(entry.schema.lower(), entry.table.lower()): entry for entry in entries(connection)}
    found = known.get((schema.lower(), table.lower()))
    if not found and schema.lower() == catalog.lower():  # DuckDB reads `warehouse.t` this way too
        found = known.get(("main", table.lower()))
        schema = schema if has_schema(connection, catalog, schema) else "main"
    return found or Entry(catalog, schema, table)


def has_schema(connection: Connection, catalog: str, schema: str) -> bool:
    query = "FROM duckdb_schemas() WHERE database_name = ? AND lower(schema_name) = lower(?)"
    return bool(connection.execute(query, [catalog, schema]).fetchall())


def collations(connection: Connection, relation: str, columns: Sequence[str]) -> dict[str, str]:
    """Return the collation of each of these columns that has one. Only a query's plan shows it."""
    if not columns:
        return {}
    query = f"SELECT {', '.join(map(name, columns))} FROM {relation}"
    (serialized,) = connection.execute("SELECT json_serialize_plan(?)", [query]).fetchall()[0]
    plans = json.loads(serialized).get("plans")
    if not plans:  # the scan of a file or a stream, whose text has no collation
        return {}
    details = [each["return_type"].get("type_info") or {} for each in plans[0]["expressions"]]
    pairs = zip(columns, details, strict=True)
    return {column: detail["collation"] for column, detail in pairs if detail.get("collation")}


def column_types(connection: Connection, relation: str) -> dict[str, str]:
    described = connection.sql(f"SELECT * FROM {relation}")
    return dict(zip(described.columns, map(str, described.types), strict=True))


def row_hash(connection: Connection, relation: str) -> str:
    """Return SQL for a hash of a row that changes with any value, but for the sign of a zero.

    DuckDB's own hash is made for joins: it is the same for values that compare equal, and for
    some that do not. For plain types this has the value of `hash(a, b, ...)`, as stored digests do.
    """
    described = connection.sql(f"SELECT * FROM {relation}")
    hashed = map(_hashed, map(name, described.columns), described.types)
    return f"hash({', '.join(hashed)})"


def _hashed(column: str, kind: DuckDBPyType) -> str:
    """Return the arguments of `hash` that tell a column's values apart."""
    if _is_hashed_exactly(kind):
        return column
    if str(kind) == "VARCHAR":
        return f'{column} COLLATE "binary"'
    if kind.id in ("list", "array") and _is_hashed_exactly(dict(kind.children)["child"]):
        return f"{column}, len({column})"  # far quicker than the text of an embedding
    return f"{column}, encode(CAST({column} AS VARCHAR))"


def _is_hashed_exactly(kind: Any) -> bool:
    if kind.id == "decimal":
        return dict(kind.children)["precision"] <= _DIGITS_IN_64_BITS
    return kind.id in _HASHED_EXACTLY or str(kind) == "JSON"


def value_counts(connection: Connection, relation: str, columns: list[str]) -> tuple[int, ...]:
    """The number of rows, and then of each column's values that are not NULL."""
    counts = ", ".join(f"count({name(column)})" for column in columns)
    return connection.execute(f"SELECT count(*), {counts} FROM {relation}").fetchall()[0]


def declared_keys(connection: Connection, entry: Entry) -> frozenset[str]:
    rows = connection.execute(
        """SELECT unnest(constraint_column_names) FROM duckdb_constraints()
        WHERE database_name = ? AND schema_name = ? AND table_name = ?
        AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY', 'UNIQUE')""",
        [entry.catalog, entry.schema, entry.table],
    ).fetchall()
    return frozenset(column for (column,) in rows)


def kind_of(column_type: str) -> Kind:
    if column_type.endswith("]"):
        return "other"
    is_whole_decimal = column_type.startswith("DECIMAL") and column_type.endswith(",0)")
    if column_type in _INTEGERS or is_whole_decimal:
        return "integer"
    if column_type.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        return "number"
    if column_type.startswith(("VARCHAR", "ENUM", "JSON")):
        return "text"
    if column_type.startswith(("DATE", "TIME")):
        return "time"
    return "boolean" if column_type == "BOOLEAN" else "other"


def survives_arrow(column_type: str) -> bool:
    """Whether a round trip through Arrow gives back this very type, but for a collation."""
    plain = {"DOUBLE", "FLOAT", "VARCHAR", "BOOLEAN", "DATE", "TIMESTAMP", "BLOB"}
    exact = column_type.startswith("DECIMAL") and not column_type.endswith("]")
    return exact or column_type in plain | _INTEGERS - {"HUGEINT", "UHUGEINT"}
