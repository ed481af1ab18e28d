"""A description of a source, in plain values."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ducknorm.transforms.names import Locate


@dataclass(frozen=True)
class SourceSpec:
    """One of `table`, `query` and `file` is set."""

    table: str | None
    query: str | None
    file: str | None
    options: dict[str, Any]
    """For the file's reader."""
    folder: Path
    """What paths are relative to."""
    kept: tuple[str, ...]
    """Names or globs of a file's columns that may stay text."""
    output_file: Path | None
    """Must never be read as part of the source."""
    on_dask: bool
    locate: Locate
    output_table: str | None = None
    """As the user wrote it. Must never be read as part of the source."""
