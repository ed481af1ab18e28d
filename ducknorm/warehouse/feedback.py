"""Refusing a query or view that reads the pipeline's own output.

The bound plan names the tables that a query reads, but not its files. Those come from DuckDB's log
of the files that it opens. The globs that would match an output yet to be written come from its
parse trees.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from ducknorm.errors import InputError
from ducknorm.transforms.sql.export import split_table_name
from ducknorm.transforms.sql.quoting import name
from ducknorm.warehouse import catalog, files
from ducknorm.warehouse.connection import Connection, Warehouse, cursor
from ducknorm.warehouse.parquet_output import versions_folder
from ducknorm.warehouse.source_spec import SourceSpec


@contextmanager
def refusing_own_output(
    warehouse: Warehouse, spec: SourceSpec, label: str, query: str
) -> Iterator[None]:
    """Refuse `query`, which the block runs, if it reads the output or would once that exists."""
    connection = warehouse.connection

    def refusal(reads: str, output: object) -> InputError:
        return InputError(
            f"{spec.locate('source')}: {label} {reads} {output}, which is this pipeline's own "
            "output, so each run would feed on the last. Read the raw data instead, or name "
            "another output."
        )

    if spec.output_table and not spec.file:
        table = catalog.find(connection, spec.output_table)
        if _scans(connection, query, table):
            raise refusal("reads", table)
    if spec.file or not (output := spec.output_file):
        yield
        return
    for written in _file_patterns(connection, query):
        pattern = Path(os.path.normpath(spec.folder / os.path.expanduser(written)))
        if files.would_match(output, pattern):
            raise refusal(f"reads {written!r}, and so", output)
    with _noting_opened_files(connection) as opened:
        yield
    ours = (output.resolve(), versions_folder(output).resolve())
    if any(path.resolve().is_relative_to(place) for path in opened for place in ours):
        raise refusal("reads", output)


def _scans(connection: Connection, query: str, table: catalog.Entry) -> bool:
    """Tell whether the bound plan, before it is optimized, scans a table or its previous one."""
    with cursor(connection) as own:
        own.execute("SET explain_output = 'all'").fetchall()
        plans = dict(own.execute(f"EXPLAIN (FORMAT json) {query}").fetchall())
    scanned = {
        tuple(split_table_name(node["Table"].lower()) or ())
        for node in _objects(json.loads(plans["logical_plan"]))
        if "Table" in node
    }
    return any(
        (table.catalog.lower(), table.schema.lower(), each.lower()) in scanned
        for each in (table.table, catalog.PREVIOUS_PREFIX + table.table)
    )


@contextmanager
def _noting_opened_files(connection: Connection) -> Iterator[list[Path]]:
    """Yield a list that, after the block, holds the files that DuckDB opened in it."""
    opened: list[Path] = []
    if connection.execute("SELECT current_setting('enable_logging')::BOOLEAN").fetchall()[0][0]:
        yield opened  # a caller who shares the database keeps a log, which is not ours to change
        return
    connection.execute("CALL enable_logging('FileSystem', storage = 'memory')").fetchall()
    try:
        yield opened
        paths = "SELECT DISTINCT message ->> 'path' FROM duckdb_logs WHERE type = 'FileSystem'"
        opened += [Path(path) for (path,) in connection.execute(paths).fetchall()]
    finally:
        with suppress(duckdb.Error):
            connection.execute("CALL disable_logging()").fetchall()
            connection.execute("CALL truncate_duckdb_logs()").fetchall()
            for setting in ("enabled_log_types", "logging_mode", "logging_level"):
                connection.execute(f"RESET GLOBAL {setting}")


def _file_patterns(connection: Connection, query: str) -> Iterator[str]:
    """Yield the paths and globs that a query reads, and those of the views and macros it uses."""
    macros = _macros(connection)
    waiting, seen = [query], {query}
    while waiting:
        for node in _objects(_parsed(connection, waiting.pop())):
            definitions = []
            if node.get("type") == "TABLE_FUNCTION":
                yield from _constant_paths(connection, node["function"])
            elif node.get("class") == "FUNCTION":
                definitions = macros.get(node["function_name"].lower(), [])
            elif node.get("type") == "BASE_TABLE" and files.is_data_file(node["table_name"]):
                yield node["table_name"]
            elif node.get("type") == "BASE_TABLE":
                definitions = _view_queries(connection, node["qualified_name"]["path"])
            waiting += set(definitions) - seen
            seen.update(definitions)


def _parsed(connection: Connection, query: str) -> dict[str, Any]:
    (tree,) = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0]
    return json.loads(tree)


def _constant_paths(connection: Connection, call: dict[str, Any]) -> list[str]:
    """Return the first argument of a Parquet reader, unless it depends on a macro's parameters."""
    if call["function_name"].lower() not in ("read_parquet", "parquet_scan"):
        return []
    select = _parsed(connection, "SELECT 1")
    select["statements"][0]["node"]["select_list"] = [call["arguments"][0]["expression"]]
    try:
        (query,) = connection.execute(
            "SELECT json_deserialize_sql(?)", [json.dumps(select)]
        ).fetchall()[0]
        (value,) = connection.execute(query).fetchall()[0]
    except duckdb.Error:
        return []
    return [
        path for path in (value if isinstance(value, list) else [value]) if isinstance(path, str)
    ]


def _macros(connection: Connection) -> dict[str, list[str]]:
    """Return the definitions of the user's macros, as queries, by name."""
    rows = connection.execute(
        """SELECT lower(function_name),
            list(if(function_type = 'macro', 'SELECT ', '') || macro_definition)
        FROM duckdb_functions() WHERE NOT internal AND macro_definition NOT NULL GROUP BY 1"""
    ).fetchall()
    return dict(rows)


def _view_queries(connection: Connection, path: list[str]) -> list[str]:
    """Return the query of the view with this qualified name, if there is one."""
    view = catalog.find(connection, name(*filter(None, path)))
    created = connection.execute(
        "SELECT sql FROM duckdb_views() WHERE (database_name, schema_name, view_name) = (?, ?, ?)",
        [view.catalog, view.schema, view.table],
    ).fetchall()
    return [_after_as(sql) for (sql,) in created]


def _after_as(create: str) -> str:
    """Return what follows the keyword AS in a CREATE VIEW statement."""
    encoded = create.encode()
    starts = (at for at, _ in duckdb.tokenize(create) if encoded.startswith(b"AS ", at))
    return encoded[next(starts) + len("AS ") :].decode()


def _objects(tree: Any) -> Iterator[dict[str, Any]]:
    """Yield every object in a JSON document."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for child in tree if isinstance(tree, list) else ():
        yield from _objects(child)
