"""NumPy arrays of one or two dimensions."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from ducknorm.transforms.frames.base import Frame
from ducknorm.transforms.frames.numbers import EXACT, to_arrow
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.recipe import Kind


class NumpyFrame(Frame):
    """An array as a table. Columns are called x0, x1... unless `names` are given."""

    def __init__(self, data: np.ndarray, names: list[str] | None = None) -> None:
        self.single = data.ndim == 1
        self.data = data[:, None] if self.single else data
        super().__init__(names or list(_default_names(self.data.shape[1])), len(data))

    def kinds(self) -> dict[str, Kind]:
        kind: Kind = "number" if self.floats() is not None else "integer"
        return dict.fromkeys(self.names, kind)

    def column(self, name: str) -> pa.ChunkedArray:
        return pa.chunked_array([self.data[:, self.index[name]]])

    def floats(self) -> Floats | None:
        wide = self.data.dtype.kind in "iu" and self.data.itemsize == 8 and self.data.size
        return None if wide and max(-int(self.data.min()), self.data.max()) > EXACT else self.data

    def with_columns(self, names: Sequence[str], values: Floats, offsets: Mapping[str, int]) -> Any:
        if names == self.names and not offsets:
            out = values.T
        else:
            exact = bool(offsets) or self.floats() is None  # only objects hold both kinds exactly
            out = self.data.astype(object if exact else np.float64, order="F")
            for name, row in zip(names, values, strict=True):
                offset = offsets.get(name)
                out[:, self.index[name]] = to_arrow(row, offset).to_pylist() if offset else row
            if exact and all(name in offsets for name in self.names) and not np.isnan(values).any():
                out = np.array(out.tolist())
        return out[:, 0] if self.single else out


@lru_cache(maxsize=16)
def _default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(count))
