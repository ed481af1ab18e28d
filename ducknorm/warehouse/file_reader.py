"""Turning a source's files into one relation, whatever their format."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ducknorm.errors import InputError
from ducknorm.transforms.sql.quoting import file_literal
from ducknorm.warehouse import csv_files, files, json_files
from ducknorm.warehouse.catalog import column_types, kind_of
from ducknorm.warehouse.connection import Connection, Warehouse
from ducknorm.warehouse.partitions import FILE_COLUMN, Partitions, partitions, with_keys
from ducknorm.warehouse.source_spec import SourceSpec

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)?")


@dataclass(frozen=True)
class FileRows:
    relation: str
    in_place: bool
    """Whether it is cheap enough to read on every pass."""
    keys: frozenset[str]
    """Partition keys and stored indexes."""
    partitions: Partitions


def read_files(warehouse: Warehouse, spec: SourceSpec) -> FileRows:
    """Open a file source."""
    connection = warehouse.connection
    spec = replace(spec, options={key.lower(): value for key, value in spec.options.items()})
    folders = files.matching(spec)
    paths = list(folders)
    kind = _format(spec, paths[0])
    by_file = partitions(connection, folders, spec.options)
    keys = list(by_file[paths[0]])
    options = {
        key: value
        for key, value in spec.options.items()
        if key != "format" and not key.startswith("hive_")
    }
    if keys:
        file_column = options.get("filename") or FILE_COLUMN
        options["filename"] = "filename" if file_column is True else file_column
    spec = replace(spec, options=options, kept=(*spec.kept, *keys))
    indexes: list[str] = []
    if kind == "csv":
        relation, indexes = csv_files.read(warehouse, spec, paths)
    elif kind == "json":
        relation = json_files.read(warehouse, spec, paths)
    else:
        relation = _parquet(connection, paths, options)
        indexes = _pandas_indexes(connection, paths[0])
    if keys:
        stored = column_types(connection, relation)
        relation = with_keys(relation, stored, by_file, options["filename"])
    folded = {key.lower() for key in (*keys, *indexes)}
    found = frozenset(
        column
        for column, column_type in column_types(connection, relation).items()
        if column.lower() in folded
        or (_UNNAMED_INDEX.fullmatch(column) and kind_of(column_type) != "text")
    )
    return FileRows(relation, kind == "parquet", found, by_file)


def _format(spec: SourceSpec, first: Path) -> str:
    kind = spec.options.get("format") or files.stored_format(first)
    if not isinstance(kind, str) or kind not in files.FORMATS:
        remedy = "Save it as one of those, or set options: {format: csv} if it is such text."
        if re.fullmatch(r"\.(xls[xmb]?|ods|numbers)", first.suffix.lower()):
            remedy = "It is a spreadsheet: save the sheet as CSV."
        elif kind:
            remedy = f"The option format is csv, json or parquet, not {kind!r}."
        raise InputError(
            f"{spec.locate('source')}: {first.name} is not named as Parquet, CSV or JSON Lines. "
            f"{remedy}"
        )
    if spec.on_dask and kind != "parquet":
        raise InputError(
            f"{spec.locate('dask')}: Dask workers can share only Parquet files. Convert "
            f"{first.name} first."
        )
    return kind


def _parquet(connection: Connection, paths: Sequence[Path], options: Mapping[str, Any]) -> str:
    if not options.get("union_by_name"):
        files.require_same_columns(
            {path: list(column_types(connection, files.parquet_sql([path], {}))) for path in paths}
        )
    return files.parquet_sql(paths, options)


def _pandas_indexes(connection: Connection, path: Path) -> list[str]:
    """Return the columns in which pandas stored a frame's index."""
    query = f"SELECT value FROM parquet_kv_metadata({file_literal(path)}) WHERE key = 'pandas'"
    return [
        index
        for (metadata,) in connection.execute(query).fetchall()
        for index in json.loads(metadata).get("index_columns", [])
        if isinstance(index, str)  # a plain range is described, and not stored
    ]
