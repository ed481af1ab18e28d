"""A user's SQL condition on rows, as in `fit_where`."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import duckdb
import pyarrow as pa

from ducknorm.transforms.kernels.jit import Bools
from ducknorm.warehouse.connection import Connection, blaming, in_memory


def condition_sql(condition: str) -> str:
    """Return the condition as one expression that is never NULL."""
    duckdb.SQLExpression(condition)
    return f"coalesce(CAST(({condition}\n) AS BOOLEAN), false)"


def rows_where(table: pa.Table, condition: str) -> Bools:
    """Evaluate the condition on a table in memory."""
    with in_memory() as connection, blaming("fit_where", "Write a SQL condition on the columns."):
        connection.register("frame", table)
        numbered = "(SELECT *, row_number() OVER () AS __row FROM frame)"
        query = f"SELECT {condition_sql(condition)} FROM {numbered} ORDER BY __row"
        return connection.sql(query).to_arrow_table().column(0).to_numpy()


def is_row_local(connection: Connection, condition: str, columns: Iterable[str]) -> bool:
    """Tell whether the condition depends on nothing but a row's own values."""
    (tree,) = connection.execute("SELECT json_serialize_sql(?)", [f"SELECT {condition}"]).fetchall()
    nodes = list(_nodes(json.loads(tree[0])))
    if any(node["class"] in ("SUBQUERY", "WINDOW") for node in nodes):
        return False
    # DuckDB parses `current_date` and its like as columns.
    parameters = [name for n in nodes if n["class"] == "LAMBDA" for name in _columns(n["lhs"])]
    if set(_columns(nodes)) - {*parameters, *map(str.lower, columns)}:
        return False
    # Overloads for time zones depend on a setting, and are stable if their plain twin is.
    functions = connection.execute(
        """SELECT bool_or(stability = 'CONSISTENT'), macro_definition, any_value(parameters)
        FROM duckdb_functions()
        WHERE list_contains(?, function_name) AND function_type IN ('scalar', 'macro')
        GROUP BY function_name, len(parameters), macro_definition""",
        [[node["function_name"].lower() for node in nodes if node["class"] == "FUNCTION"]],
    ).fetchall()
    return all(
        is_row_local(connection, macro, arguments) if macro else stable
        for stable, macro, arguments in functions
    )


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Yield every expression in a parse tree."""
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for child in (
        tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    ):
        yield from _nodes(child)


def _columns(tree: Any) -> list[str]:
    return [node["column_names"][0].lower() for node in _nodes(tree) if "column_names" in node]
