"""Streaming a relation as batches. Reading the next batch overlaps with work on the last."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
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

    def plus(self, extras: dict[str, str]) -> "Layout":
        return replace(self, extras=self.extras | extras)


def read(connection: Connection, part: Part, layout: Layout) -> Iterator[Rows]:
    return ahead(_read(connection, part, layout))


def _read(connection: Connection, part: Part, layout: Layout) -> Iterator[Rows]:
    # NaN for NULL makes each column one plain buffer.
    numbers = [f"coalesce({number}, 'nan'::DOUBLE)" for number in layout.numbers]
    flags = [layout.learn_where] if layout.learn_where else []
    selected = [*numbers, *map(name, layout.keys), *flags, *layout.extras.values()]
    size = max(_BATCH_VALUES * (4 if layout.grouping else 1) // len(selected), 8192)
    size = 1 << (size.bit_length() - 1)  # DuckDB's Arrow buffers grow by doubling
    aliased = ", ".join(f"{sql} AS {PREFIX}{i}" for i, sql in enumerate(selected))
    query = f"SELECT {aliased} FROM {part.relation}"
    start = part.start
    with cursor(connection) as own:
        for record in own.sql(query).to_arrow_reader(min(size, 1 << 19)):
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


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Yield the same items, each made in another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
