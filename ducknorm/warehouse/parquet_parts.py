"""The parts of a Parquet output, and carrying them over around a batch."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ducknorm.transforms.sql.quoting import text
from ducknorm.warehouse.connection import Connection
from ducknorm.warehouse.files import parquet_sql
from ducknorm.warehouse.outputs import STAMP_KEY, Sink, Stamp, flush
from ducknorm.warehouse.partitions import FILE_COLUMN
from ducknorm.warehouse.ranges import Ranges


def part_sink(path: Path, stamp: Stamp, split: bool = False) -> Sink:
    # A small dictionary gives up sooner on normalized values, which seldom repeat.
    metadata = f"{{{STAMP_KEY}: {text(str(stamp))}}}"
    return Sink(
        "COPY", f"FORMAT parquet, DICTIONARY_SIZE_LIMIT 4096, KV_METADATA {metadata}", path, split
    )


def rows_of(files: Sequence[Path]) -> str:
    return parquet_sql(files, {"hive_partitioning": False})


def carry_over(
    connection: Connection,
    parts: Sequence[Path],
    ranges: Ranges,
    places: Iterator[Path],
    stamp: Stamp,
) -> None:
    """Put the parts in new places, less their rows in the ranges. Only such parts are rewritten."""
    named = parquet_sql(parts, {"hive_partitioning": False, "filename": FILE_COLUMN})
    query = f"SELECT DISTINCT {FILE_COLUMN} FROM {ranges.inside(named)}"
    touched = {Path(file).name for (file,) in connection.execute(query).fetchall()}
    for part in parts:
        rest = ranges.outside(rows_of([part]))
        if part.name not in touched:
            duplicate(part, next(places))
        elif connection.execute(f"SELECT 1 FROM {rest} LIMIT 1").fetchall():
            part_sink(next(places), stamp).write(connection, f"FROM {rest}")


def duplicate(file: Path, copy: Path) -> None:
    """Give a file a second name. It is copied only where there are no hard links."""
    try:
        os.link(file, copy)
    except OSError:
        shutil.copy2(file, copy)
        flush(copy)
