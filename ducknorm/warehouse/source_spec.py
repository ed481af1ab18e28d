"""A description of a source, in plain values."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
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
    """Names or globs of a file's columns that pass through as they are written."""
    output_file: Path | None
    """Must never be read as part of the source."""
    on_dask: bool
    locate: Locate
    output_table: str | None = None
    """As the user wrote it. Must never be read as part of the source."""
    measured: tuple[str, ...] = ()
    """Names of a file's columns that are to be normalized, even if they look like codes."""

    def keeps(self, column: str) -> bool:
        folded = column.lower()
        is_listed = any(
            folded == word or fnmatchcase(folded, word) for word in map(str.lower, self.kept)
        )
        return is_listed and not self.measures(column)

    def measures(self, column: str) -> bool:
        return column.lower() in map(str.lower, self.measured)
