"""Parquet, CSV and JSON Lines files as sources. DuckDB parses them; this chooses its options."""

import glob
import os
import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ducknorm.errors import InputError
from ducknorm.transforms.sql.quoting import file_literal, options_sql
from ducknorm.warehouse import csv_files
from ducknorm.warehouse.catalog import column_types
from ducknorm.warehouse.connection import Warehouse, blaming
from ducknorm.warehouse.source_spec import SourceSpec

_FORMATS = {"parquet": "parquet|pq", "csv": "csv|tsv|txt|psv", "json": "jsonl|ndjson|json"}
# Typed from every line, so that a late decimal is not rounded and a late key is not lost.
_EVERY_JSON_LINE = {
    "sample_size": -1,
    "union_by_name": True,
    "map_inference_threshold": -1,
    "field_appearance_threshold": 0,
}


def format_of(path: str | Path) -> str | None:
    for kind, ends in _FORMATS.items():
        if re.search(rf"\.({ends})(\.gz|\.zst)?$", str(path), re.I):
            return kind
    return None


def is_data_file(written: str) -> bool:
    return format_of(written) is not None


def matching(spec: SourceSpec) -> list[Path]:
    """Return the source's files, in order. A folder stands for the Parquet files in it."""
    written = Path(spec.file or "").expanduser()
    literal = Path(os.path.normpath(spec.folder / written))
    found = [literal]
    if not literal.exists():
        pattern = str(glob.escape(str(spec.folder)) / written)
        found = [Path(os.path.normpath(match)) for match in glob.glob(pattern, recursive=True)]
    listings = (path.resolve().rglob("*.parquet") if path.is_dir() else [path] for path in found)
    paths = sorted(file for listing in listings for file in listing)
    if not paths:
        hint = "Paths are relative to the YAML file."
        if "://" in (spec.file or ""):
            hint = "Only local or mounted files can be read."
        raise InputError(f"{spec.locate('source')}: no file matches {literal}. {hint}")
    if (output := spec.output_file) and (
        would_match(output, literal) or output.resolve() in map(Path.resolve, paths)
    ):
        raise InputError(
            f"{spec.locate('output')}: {output} is among the source's files, or would be next "
            "time. Write it elsewhere."
        )
    return paths


def would_match(output: Path, pattern: Path) -> bool:
    """Tell whether an absolute glob or folder takes in the output, or the file that it links to."""
    places = (output, Path(os.path.realpath(output)))
    if "**" in str(pattern):
        return any(fnmatch(str(place), str(pattern).replace("**/", "*")) for place in places)
    return any(place.match(str(pattern)) or place.is_relative_to(pattern) for place in places)


def parquet_sql(paths: Sequence[Path], options: Mapping[str, Any]) -> str:
    files = ", ".join(file_literal(path) for path in paths)
    return f"read_parquet([{files}]{options_sql({'union_by_name': True, **options})})"


def reader(
    warehouse: Warehouse,
    spec: SourceSpec,
    paths: Sequence[Path],
    as_text: Callable[[str, str], bool] | None,
) -> tuple[str, bool]:
    """Return SQL for the files' rows, and whether it is cheap enough to read on every pass."""
    options = {key.lower(): value for key, value in spec.options.items()}
    kind = options.pop("format", None) or format_of(paths[0])
    as_text = as_text or (lambda column, fault: _is_kept(spec, column))
    if kind not in _FORMATS:
        raise InputError(
            f"{spec.locate('source')}: {paths[0].name} is not named as Parquet, CSV or JSON Lines. "
            "Save it as one of those, or set options: {format: csv}."
        )
    if spec.on_dask and kind != "parquet":
        raise InputError(
            f"{spec.locate('dask')}: Dask workers can share only Parquet files. Convert "
            f"{paths[0].name} first."
        )
    if kind == "csv":
        return csv_files.read(warehouse, paths, options, as_text), False
    if kind == "parquet":
        if not options.get("union_by_name"):
            _require_same_columns(warehouse, paths)
        return parquet_sql(paths, options), True
    files = ", ".join(map(file_literal, paths))
    relation = f"read_json([{files}]{options_sql(_EVERY_JSON_LINE | options)})"
    with blaming(spec.locate("source"), "Each line must be one JSON object, in UTF-8."):
        types = column_types(warehouse.connection, relation)
    mixed = [column for column, kind in types.items() if kind == "JSON"]
    label = paths[0].name
    return csv_files.with_mixed_json_typed(warehouse, relation, mixed, label, as_text), False


def _is_kept(spec: SourceSpec, column: str) -> bool:
    folded = column.lower()
    return any(folded == word or fnmatch(folded, word) for word in map(str.lower, spec.kept))


def _require_same_columns(warehouse: Warehouse, paths: Sequence[Path]) -> None:
    columns = [
        {name.lower() for name in column_types(warehouse.connection, parquet_sql([path], {}))}
        for path in paths
    ]
    for path, own in zip(paths, columns, strict=True):
        if differing := sorted(own ^ columns[0]):
            raise csv_files.differing_columns(path, paths[0], differing)
