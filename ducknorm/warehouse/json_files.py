"""Reads JSON Lines files. A field keeps its JSON type, unless it mixes numbers with text."""

from collections.abc import Sequence
from pathlib import Path

from ducknorm.transforms.sql.quoting import file_literal, name, options_sql
from ducknorm.warehouse.catalog import column_types, kind_of
from ducknorm.warehouse.connection import Warehouse, blaming
from ducknorm.warehouse.source_spec import SourceSpec
from ducknorm.warehouse.text_types import TYPE_OPTIONS, TextTypes

# Typed from every line, so that a late decimal is not rounded and a late key is not lost.
_EVERY_LINE = {
    "sample_size": -1,
    "union_by_name": True,
    "map_inference_threshold": -1,
    "field_appearance_threshold": 0,
    "hive_partitioning": False,
}


def read(warehouse: Warehouse, spec: SourceSpec, paths: Sequence[Path]) -> str:
    """Return SQL for the files' rows."""
    connection = warehouse.connection
    listing = ", ".join(map(file_literal, paths))
    given = {key: value for key, value in spec.options.items() if key not in TYPE_OPTIONS}
    file_column = given.pop("filename", False)
    options = _EVERY_LINE | given
    with blaming(spec.locate("source"), "Each line must be one JSON object, in UTF-8."):
        types = column_types(connection, f"read_json([{listing}]{options_sql(options)})")
        # DuckDB guesses at 01-02-03, and drops a time's offset and nanoseconds.
        guessed = [column for column, kind in types.items() if kind.startswith(("DATE", "TIMEST"))]
        guessed = [column for column in guessed if kind_of(types[column]) == "time"]
        if given.keys() & {"columns", "timestampformat"}:
            guessed = []
        if guessed:
            options["columns"] = types | dict.fromkeys(guessed, "VARCHAR")
        table = warehouse.scratch_table("json")
        reader = f"read_json([{listing}]{options_sql(options | {'filename': file_column})})"
        connection.execute(f"CREATE OR REPLACE TABLE {table} AS FROM {reader}")
    mixed = [column for column, kind in types.items() if kind == "JSON"]
    relation = table
    if mixed:
        texts = ", ".join(f"{name(column)} ->> '$' AS {name(column)}" for column in mixed)
        relation = f"(SELECT * REPLACE ({texts}) FROM {table})"
    strings = [column for column in types if types[column] == "VARCHAR"] + guessed
    named = [column for column in strings if spec.measures(column)]
    return TextTypes(warehouse, spec, relation, paths[0].name).typed([*mixed, *named], strings)
