"""The base class of the table adapters, and the copy of a table into a batch's layout."""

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
        self.names = names
        self.rows = rows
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
        """Return a new table of the same kind, with these columns replaced or added.

        A column with an offset becomes whole numbers again, with the offset added exactly.
        """

    def floats(self) -> Floats | None:
        """Return the whole table as rows by columns, or None unless it is all floats."""
        return None

    def matrix(self, names: list[str], offsets: Mapping[str, int]) -> tuple[Floats, bool]:
        """Return columns laid out for a batch, and whether they are a copy, free to overwrite."""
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
    out = np.empty(table.shape[::-1])
    step = max(TASK_VALUES // table.shape[1], 512)
    tops = range(0, len(table), step)
    in_threads(lambda top: _transpose(table, out, top, top + step), tops)
    return out, True


@kernel
def _transpose(table: Floats, out: Floats, start: int, stop: int) -> None:
    """Transpose in tiles, four columns at a time, so that each cache line is read only once."""
    width, stop = table.shape[1], min(stop, len(table))
    for top in range(start, stop, 1024):
        tile = table[top : min(top + 1024, stop)]
        for first in range(0, width, 4):
            a, b = np.uint64(first), _within(first + 1, width)
            c, d = _within(first + 2, width), _within(first + 3, width)
            into_a, into_b, into_c, into_d = out[a, top:], out[b, top:], out[c, top:], out[d, top:]
            for i in range(len(tile)):
                four = tile[i, a], tile[i, b], tile[i, c], tile[i, d]
                into_a[i], into_b[i], into_c[i], into_d[i] = four


@inline
def _within(column: int, width: int) -> np.uint64:
    """Clamp a column to the last one. Copying that one again spares a second loop."""
    return np.uint64(min(column, width - 1))
