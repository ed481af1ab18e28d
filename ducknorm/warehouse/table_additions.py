"""What users add to a table, carried over to the table that takes its place."""

from dataclasses import dataclass
from typing import Any

from ducknorm.transforms.sql.quoting import name, text
from ducknorm.warehouse.catalog import Entry, column_types
from ducknorm.warehouse.connection import Connection, blaming


@dataclass(frozen=True)
class Index:
    name: str
    sql: str
    comment: str | None


@dataclass(frozen=True)
class Constraint:
    kind: str
    """`NOT NULL`, `PRIMARY KEY` or `UNIQUE`."""
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.kind} ({', '.join(map(name, self.columns))})"

    def adding_sql(self, table: Entry) -> str:
        if self.kind == "NOT NULL":
            return f"ALTER TABLE {table.sql} ALTER {name(*self.columns)} SET NOT NULL"
        return f"ALTER TABLE {table.sql} ADD {self}"


@dataclass(frozen=True)
class Additions:
    indexes: list[Index]
    constraints: list[Constraint]
    column_comments: dict[str, str | None]

    @staticmethod
    def of(connection: Connection, table: Entry) -> "Additions":
        """Read a table's additions. One that does not exist has none."""

        def listed(columns: str, function: str) -> list[Any]:
            query = f"""SELECT {columns} FROM {function}()
                WHERE database_name = ? AND schema_name = ? AND table_name = ?"""
            return connection.execute(query, [table.catalog, table.schema, table.table]).fetchall()

        indexes = [Index(*row) for row in listed("index_name, sql, comment", "duckdb_indexes")]
        declared = listed("constraint_type, constraint_column_names", "duckdb_constraints")
        constraints = [
            Constraint(kind, tuple(columns))
            for kind, columns in sorted(declared)
            if kind in ("NOT NULL", "PRIMARY KEY", "UNIQUE")
        ]
        comments = dict(listed("column_name, comment", "duckdb_columns"))
        return Additions(indexes, constraints, comments)

    def drop_indexes(self, connection: Connection, table: Entry) -> None:
        """Drop the indexes, with which DuckDB cannot rename a table."""
        for index in self.indexes:
            connection.execute(f"DROP INDEX {name(table.catalog, table.schema, index.name)}")

    def add_to(self, connection: Connection, table: Entry) -> None:
        """Give them to a table. Indexes come last, as an indexed table cannot be altered."""
        present = Additions.of(connection, table)
        columns = {column.lower(): column for column in column_types(connection, table.sql)}
        for written, comment in self.column_comments.items():
            column = columns.get(written.lower())
            if column and comment != present.column_comments[column]:
                value = "NULL" if comment is None else text(comment)
                connection.execute(f"COMMENT ON COLUMN {table.sql}.{name(column)} IS {value}")
        for constraint in self.constraints:
            if constraint not in present.constraints:
                remedy = "Nothing was changed. Mend the source, or drop the table with its keys."
                with blaming(f"{table} cannot keep its constraint {constraint}", remedy):
                    connection.execute(constraint.adding_sql(table))
        for index in self.indexes:
            remedy = "Nothing was changed. Mend the source, or drop the index."
            with blaming(f"{table} cannot keep its index {index.name!r}", remedy):
                connection.execute(index.sql)
            if index.comment is not None:
                qualified = name(table.catalog, table.schema, index.name)
                connection.execute(f"COMMENT ON INDEX {qualified} IS {text(index.comment)}")
