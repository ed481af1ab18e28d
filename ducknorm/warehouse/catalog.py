"""Looking up tables, views and column types."""

from dataclasses import dataclass

from ducknorm.transforms.recipe import Kind
from ducknorm.transforms.sql.export import split_table_name
from ducknorm.transforms.sql.quoting import name, shown_name
from ducknorm.warehouse.connection import Connection

STAGING_PREFIX = "__ducknorm_staging_"
_SIGNED = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"}
_INTEGERS = _SIGNED | {f"U{kind}" for kind in _SIGNED}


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
    return found or Entry(catalog, schema, table)


def column_types(connection: Connection, relation: str) -> dict[str, str]:
    described = connection.sql(f"SELECT * FROM {relation}")
    return dict(zip(described.columns, map(str, described.types), strict=True))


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
    """Whether a round trip through Arrow gives back this very type."""
    plain = {"DOUBLE", "FLOAT", "VARCHAR", "BOOLEAN", "DATE", "TIMESTAMP", "BLOB"}
    exact = column_type.startswith("DECIMAL") and not column_type.endswith("]")
    return exact or column_type in plain | _INTEGERS - {"HUGEINT", "UHUGEINT"}
