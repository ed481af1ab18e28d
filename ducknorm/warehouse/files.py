"""Which files a source stands for, and their formats."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from typing import Any

from ducknorm.errors import InputError, listed
from ducknorm.transforms.sql.quoting import file_literal, options_sql
from ducknorm.warehouse.source_spec import SourceSpec

FORMATS = {"parquet": "parquet|pq|parq", "csv": "csv|tsv|txt|psv", "json": "jsonl|ndjson|json"}
_HIDDEN = ("_", ".")
"""How writers mark what is not data, as in `_temporary/` and `_SUCCESS`."""


def format_of(path: str | Path) -> str | None:
    """Return the format that a file's name says."""
    for kind, ends in FORMATS.items():
        if re.search(rf"\.({ends})(\.gz|\.zst)?$", str(path), re.I):
            return kind
    return None


def stored_format(path: Path) -> str | None:
    """Return an existing file's format. Hive and others write Parquet with no extension."""
    if kind := format_of(path):
        return kind
    try:
        with path.open("rb") as file:
            return "parquet" if file.read(4) == b"PAR1" else None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Mend or move it.") from None


def is_data_file(written: str) -> bool:
    return format_of(written) is not None


def is_glob(written: str) -> bool:
    return any(symbol in written for symbol in "*?[")


def matching(spec: SourceSpec) -> dict[Path, tuple[str, ...]]:
    """Return the source's files in order, each with the folders between the source and it."""
    written = Path(spec.file or "").expanduser()
    literal = Path(os.path.normpath(spec.folder / written))
    matches = {literal: ()} if literal.exists() else dict(_globbed(spec.folder, written))
    found: dict[Path, tuple[str, ...]] = {}
    for match, folders in matches.items():
        if not match.is_dir():
            found[match] = folders
        # A `**` finds a folder's files by itself.
        elif written.name != "**":
            inside = _in_folder(match.resolve(), spec.options.get("format"))
            found |= {path: folders + below for path, below in inside.items()}
    if not found:
        hint = "Paths are relative to the YAML file."
        if "://" in (spec.file or ""):
            hint = "Only local or mounted files can be read."
        elif literal.is_dir():
            hint = "If its files have other extensions, set options: {format: csv}."
        raise InputError(f"{spec.locate('source')}: no file matches {literal}. {hint}")
    by_target = {path.resolve(): path for path in sorted(found, reverse=True)}
    if (output := spec.output_file) and (
        would_match(output, literal) or output.resolve() in by_target
    ):
        raise InputError(
            f"{spec.locate('output')}: {output} is among the source's files, or would be next "
            "time. Write it elsewhere."
        )
    return {path: found[path] for path in sorted(by_target.values())}


def _globbed(folder: Path, written: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Yield a glob's matches, each with its folders from the first wildcard on."""
    fixed = list(takewhile(lambda part: not is_glob(part), written.parts))
    root = Path(os.path.normpath(folder.joinpath(*fixed)))
    wild = written.parts[len(fixed) :]
    asked_for = [part for part in wild if part.startswith(_HIDDEN)]
    for match in glob.glob("/".join(wild), root_dir=root, recursive=True):
        path, parts = root / match, Path(match).parts
        folders = parts if path.is_dir() else parts[:-1]
        hidden = [
            part
            for part in (folders if is_data_file(match) else parts)
            if part.startswith(_HIDDEN) and not any(fnmatch(part, each) for each in asked_for)
        ]
        if not hidden:
            yield path, folders


def _in_folder(folder: Path, asked: str | None) -> dict[Path, tuple[str, ...]]:
    """Return a folder's files of the format `asked`, or else of the first format that it has."""
    visible = {
        folder / match: Path(match).parts[:-1]
        for match in glob.glob("**", root_dir=folder, recursive=True)
        if (folder / match).is_file()
        and not any(part.startswith(_HIDDEN) for part in Path(match).parts)
    }
    formats = {path: stored_format(path) for path in visible}
    for kind in [asked, None] if asked else FORMATS:
        if chosen := {path: visible[path] for path in visible if formats[path] == kind}:
            return chosen
    return {}


def would_match(output: Path, pattern: Path) -> bool:
    """Tell whether an absolute glob or folder takes in the output, or the file that it links to."""
    places = (output, Path(os.path.realpath(output)))
    if "**" in str(pattern):
        return any(fnmatch(str(place), str(pattern).replace("**/", "*")) for place in places)
    return any(place.match(str(pattern)) or place.is_relative_to(pattern) for place in places)


def parquet_sql(paths: Sequence[Path], options: Mapping[str, Any]) -> str:
    """Return SQL for the columns that are stored in the files, without any partition keys."""
    files = ", ".join(file_literal(path) for path in paths)
    own = {key: value for key, value in options.items() if not key.startswith("hive_")}
    # DuckDB would take keys from every folder up to the root.
    own = {"union_by_name": True, **own, "hive_partitioning": False}
    return f"read_parquet([{files}]{options_sql(own)})"


def require_same_columns(columns: Mapping[Path, Sequence[str]]) -> None:
    """Refuse files whose column names differ in more than order and case."""
    folded = {path: set(map(str.lower, names)) for path, names in columns.items()}
    first = next(iter(folded))
    for path, own in folded.items():
        if differing := sorted(own ^ folded[first]):
            raise InputError(
                f"{path} and {first} differ in the columns {listed(differing)}. Narrow the glob, "
                "or set options: {union_by_name: true} to fill the gaps with NULL."
            )
