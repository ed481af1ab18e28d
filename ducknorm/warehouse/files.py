"""Parquet, CSV and JSON Lines files as sources. DuckDB parses them; this chooses its options."""

import glob
import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.transforms.sql.quoting import file_literal, options_sql
from ducknorm.warehouse import csv_files
from ducknorm.warehouse.catalog import column_types
from ducknorm.warehouse.connection import Warehouse, blaming

_FORMATS = {"parquet": "parquet|pq", "csv": "csv|tsv|txt|psv", "json": "jsonl|ndjson|json"}


def format_of(path: str | Path) -> str | None:
    matches = (
        kind
        for kind, ends in _FORMATS.items()
        if re.search(rf"\.({ends})(\.gz|\.zst)?$", str(path), re.I)
    )
    return next(matches, None)


def is_data_file(written: str) -> bool:
    return format_of(written) is not None


def matching(config: Config) -> list[Path]:
    """The source's files, in order. A folder stands for the Parquet files in it."""
    written = config.settings.source.file or ""
    literal, output = (
        config.resolve(written),
        config.output.file and config.resolve(config.output.file),
    )
    pattern = str(Path(glob.escape(str(config.path.parent))) / Path(written).expanduser())
    found = (
        [literal]
        if literal.exists()
        else [config.resolve(match) for match in glob.glob(pattern, recursive=True)]
    )
    paths = sorted(
        file
        for path in found
        for file in (path.resolve().rglob("*.parquet") if path.is_dir() else [path])
    )
    if not paths:
        hint = (
            "Only local or mounted files can be read."
            if "://" in written
            else "Paths are relative to the YAML file."
        )
        raise InputError(config.problem(f"no file matches {literal}. {hint}", "source"))
    if output and (
        _would_match(output, literal, written)
        or output.resolve() in [path.resolve() for path in paths]
    ):
        message = (
            f"{output} is among the source's files, or would be next time. Write it elsewhere."
        )
        raise InputError(config.problem(message, "output"))
    return paths


def _would_match(output: Path, pattern: Path, written: str) -> bool:
    if "**" in written:
        return fnmatch(str(output), str(pattern).replace("**/", "*"))
    return output.match(str(pattern)) or output.is_relative_to(pattern)


def parquet_sql(paths: Sequence[Path], options: Mapping[str, Any]) -> str:
    files = ", ".join(file_literal(path) for path in paths)
    return f"read_parquet([{files}]{options_sql({'union_by_name': True, **options})})"


def reader(
    warehouse: Warehouse,
    config: Config,
    paths: Sequence[Path],
    as_text: Callable[[str, str], bool] | None,
) -> tuple[str, bool]:
    """SQL for the files' rows, and whether it is cheap and stable enough to read on every pass."""
    options = {key.lower(): value for key, value in config.settings.source.options.items()}
    kind, place = options.pop("format", None) or format_of(paths[0]), config.origin.locate("source")
    if kind not in _FORMATS:
        raise InputError(
            f"{place}: {paths[0].name} is not named as Parquet, CSV or JSON Lines. Save it as one "
            f"of those, or set options: {{format: csv}}."
        )
    if config.settings.dask and kind != "parquet":
        raise InputError(
            config.problem(
                f"Dask workers can share only Parquet files. Convert {paths[0].name} first.", "dask"
            )
        )
    if kind == "csv":
        return csv_files.read(warehouse, paths, options, as_text or _kept_by(config)), False
    if kind == "parquet":
        if not options.get("union_by_name"):
            _require_same_columns(warehouse, paths)
        return parquet_sql(paths, options), True
    # Typed from every line, so that a late decimal is not rounded and a late key is not lost.
    options = {
        "sample_size": -1,
        "union_by_name": True,
        "map_inference_threshold": -1,
        "field_appearance_threshold": 0,
    } | options
    relation = f"read_json([{', '.join(map(file_literal, paths))}]{options_sql(options)})"
    with blaming(place, "Each line must be one JSON object, in UTF-8."):
        mixed = [
            column
            for column, kind in column_types(warehouse.connection, relation).items()
            if kind == "JSON"
        ]
    return csv_files.with_mixed_json_typed(
        warehouse, relation, mixed, paths[0].name, as_text or _kept_by(config)
    ), False


def _kept_by(config: Config) -> Callable[[str, str], bool]:
    settings = config.settings
    kept = [
        word.lower() for word in (*settings.keep, *settings.by, settings.evaluate.group_by or "")
    ]
    return lambda column, fault: any(
        column.lower() == word or fnmatch(column.lower(), word) for word in kept
    )


def _require_same_columns(warehouse: Warehouse, paths: Sequence[Path]) -> None:
    columns = [
        {name.lower() for name in column_types(warehouse.connection, parquet_sql([path], {}))}
        for path in paths
    ]
    for path, own in zip(paths, columns, strict=True):
        if differing := sorted(own ^ columns[0]):
            raise csv_files.differing_columns(path, paths[0], differing)
