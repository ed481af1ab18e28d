"""Streaming a relation as batches. Reading the next batch overlaps with work on the last."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ducknorm.transforms.groups import Grouping
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.sampling import Rows
from ducknorm.transforms.sql.quoting import PREFIX, name
from ducknorm.warehouse.connection import Connection, cursor

T = TypeVar("T")

_BATCH_VALUES = 1 << 21


@dataclass(frozen=True)
class Part:
    """Consecutive rows of the source, which one process reads."""

    relation: str
    start: int
    rows: int


@dataclass(frozen=True)
class Layout:
    """What to read, as SQL expressions."""

    numbers: tuple[str, ...]
    """The rows of each batch's matrix."""
    keys: tuple[str, ...] = ()
    grouping: Grouping | None = None
    learn_where: str | None = None
    extras: dict[str, str] = field(default_factory=dict)
    most_rows: int = 1 << 19
    """In a batch. Fewer are read if they have many values."""

    def plus(self, extras: dict[str, str]) -> "Layout":
        return replace(self, extras=self.extras | extras)


def read(connection: Connection, part: Part, layout: Layout) -> Generator[Rows, None, None]:
    with cursor(connection) as own:
        yield from ahead(_read(own, part, layout), own.interrupt)


def _read(connection: Connection, part: Part, layout: Layout) -> Generator[Rows, None, None]:
    # NaN for NULL makes each column one plain buffer.
    numbers = [f"coalesce({number}, 'nan'::DOUBLE)" for number in layout.numbers]
    flags = [layout.learn_where] if layout.learn_where else []
    selected = [*numbers, *map(name, layout.keys), *flags, *layout.extras.values()]
    size = max(_BATCH_VALUES * (4 if layout.grouping else 1) // len(selected), 8192)
    size = 1 << (size.bit_length() - 1)  # DuckDB's Arrow buffers grow by doubling
    aliased = ", ".join(f"{sql} AS {PREFIX}{i}" for i, sql in enumerate(selected))
    query = f"SELECT {aliased} FROM {part.relation}"
    start = part.start
    for record in connection.sql(query).to_arrow_reader(min(size, layout.most_rows)):
        columns = iter(record.columns)
        values = np.empty((len(numbers), len(record)))
        for row in values:
            row[:] = next(columns).to_numpy()
        keys = [pa.chunked_array([next(columns)]) for _ in layout.keys]
        groups = layout.grouping.codes(keys) if layout.grouping else None
        learn = next(columns).to_numpy(zero_copy_only=False) if flags else None
        extras = dict(zip(layout.extras, columns, strict=True))
        yield Rows(Batch(values, groups), start, learn, extras)
        start += len(record)


def ahead(
    items: Generator[T, None, None], abandon: Callable[[], None] = lambda: None
) -> Generator[T, None, None]:
    """Yield the same items, each made in another thread while the one before it is in use.

    `abandon` cuts short the making of an item that is no longer wanted.
    """
    with closing(items), ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        try:
            while (item := coming.result()) is not None:
                coming = thread.submit(next, items, None)
                yield item
        finally:
            if not coming.done():
                abandon()
