"""What the normalizer asks of a table."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ducknorm.errors import InputError, listed
from ducknorm.transforms.frames.numbers import fill_floats
from ducknorm.transforms.kernels.jit import Floats, inline, kernel
from ducknorm.transforms.kernels.segments import TASK_VALUES
from ducknorm.transforms.kernels.threads import in_threads
from ducknorm.transforms.recipe import Kind


class Frame(ABC):
    def __init__(self, names: list[str], rows: int) -> None:
        self.names, self.rows = names, rows
        if len(set(names)) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise InputError(f"more than one column is named {listed(repeated)}. Rename them.")

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def known_as(self, names: list[str]) -> "Frame":
        """Look the columns up under other names. The result keeps the table's own."""
        self.names = names
        vars(self).pop("index", None)
        return self

    @abstractmethod
    def kinds(self) -> dict[str, Kind]: ...

    @abstractmethod
    def column(self, name: str) -> pa.ChunkedArray: ...

    @abstractmethod
    def with_columns(self, names: Sequence[str], values: Floats, offsets: Mapping[str, int]) -> Any:
        """A new table of the same kind, with these columns replaced or added.

        A column with an offset becomes whole numbers again, with the offset added exactly.
        """

    def floats(self) -> Floats | None:
        """The whole table as rows by columns, if it is all floats."""
        return None

    def matrix(self, names: list[str], offsets: Mapping[str, int]) -> tuple[Floats, bool]:
        """Columns laid out for a batch, and whether that is a copy, which may be overwritten."""
        if not offsets and names == self.names and (table := self.floats()) is not None:
            return _transposed(table)
        out = np.empty((len(names), self.rows))

        def fill(i: int) -> None:
            fill_floats(self.column(names[i]), names[i], offsets.get(names[i], 0), out[i])

        if self.rows > TASK_VALUES // 16:
            in_threads(fill, range(len(names)))
        else:
            for i in range(len(names)):
                fill(i)
        return out, True


def _transposed(table: Floats) -> tuple[Floats, bool]:
    if table.dtype == np.float64 and table.flags.f_contiguous and table.flags.aligned:
        return table.T, False
    if table.size < 4096 or table.dtype != np.float64 or not table.flags.c_contiguous:
        return np.array(table.T, np.float64, order="C"), True
    out, step = np.empty(table.shape[::-1]), max(TASK_VALUES // table.shape[1], 512)
    in_threads(
        lambda start: _transpose(table, out, start, start + step), range(0, len(table), step)
    )
    return out, True


@kernel
def _transpose(table: Floats, out: Floats, start: int, stop: int) -> None:
    """In tiles, four columns at a time, so that each cache line is read from memory once."""
    width, stop = table.shape[1], min(stop, len(table))
    for top in range(start, stop, 1024):
        tile = table[top : min(top + 1024, stop)]
        for first in range(0, width, 4):
            a, b, c, d = (
                np.uint64(first),
                _within(first + 1, width),
                _within(first + 2, width),
                _within(first + 3, width),
            )
            into_a, into_b, into_c, into_d = out[a, top:], out[b, top:], out[c, top:], out[d, top:]
            for i in range(len(tile)):
                into_a[i], into_b[i], into_c[i], into_d[i] = (
                    tile[i, a],
                    tile[i, b],
                    tile[i, c],
                    tile[i, d],
                )


@inline
def _within(column: int, width: int) -> np.uint64:
    """The last columns are copied more than once, which spares a second loop."""
    return np.uint64(min(column, width - 1))
