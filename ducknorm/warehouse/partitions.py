"""Partition keys: the columns that folders such as `month=1/` stand for."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ducknorm.transforms.sql.quoting import PREFIX, literal, name, text
from ducknorm.warehouse.connection import Connection

FILE_COLUMN = f"{PREFIX}file"
_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")

Partitions = dict[Path, dict[str, str]]
"""SQL for the value of every key, by file."""


def partitions(
    connection: Connection, folders: Mapping[Path, Sequence[str]], options: Mapping[str, Any]
) -> Partitions:
    """Read the keys from each file's folders below the source, or as `hive_partitioning` says."""
    if "hive_partitioning" in options:
        folders = {
            path: path.parts[:-1] if options["hive_partitioning"] else () for path in folders
        }
    written = {path: _pairs(parts) for path, parts in folders.items()}
    found: Partitions = {path: {} for path in folders}
    for key in dict.fromkeys(key for pairs in written.values() for key in pairs):
        values = {path: pairs.get(key) for path, pairs in written.items()}
        kind = "VARCHAR"
        if key in options.get("hive_types", {}):
            kind = str(connection.sqltype(options["hive_types"][key]))
        elif options.get("hive_types_autocast", True):
            kind = _lossless_type({value for value in values.values() if value is not None})
        for path, value in values.items():
            found[path][key] = f"CAST({'NULL' if value is None else text(value)} AS {kind})"
    return found


def with_keys(relation: str, stored: Collection[str], keys: Partitions, file_column: str) -> str:
    """Add the keys that are not `stored` in the files to a relation that names each row's file."""
    folded = set(map(str.lower, stored))
    added = [key for key in next(iter(keys.values())) if key.lower() not in folded]
    position = f"list_position({literal(list(map(str, keys)))}, {name(file_column)})"
    columns = [f"* EXCLUDE ({FILE_COLUMN})" if file_column == FILE_COLUMN else "*"]
    for key in added:
        values = ", ".join(own[key] for own in keys.values())
        columns.append(f"[{values}][{position}] AS {name(key)}")
    return f"(SELECT {', '.join(columns)} FROM {relation})"


def _pairs(folders: Sequence[str]) -> dict[str, str | None]:
    split = (folder.partition("=") for folder in folders)
    return {
        unquote(key): None if value in _NULLS else unquote(value)
        for key, equals, value in split
        if key and equals
    }


def _lossless_type(values: Collection[str]) -> str:
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) for value in values):
        return "BIGINT"
    with suppress(ValueError):
        if all(date.fromisoformat(value).isoformat() == value for value in values):
            return "DATE"
    return "VARCHAR"
