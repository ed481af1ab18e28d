"""pandas frames and series. The index, labels and nullable types are kept."""

import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ducknorm.transforms.frames.base import Frame
from ducknorm.transforms.frames.numbers import EXACT, kind_of, to_arrow
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.recipe import Kind

_PLAIN: dict[str, Kind] = {"f": "number", "i": "integer", "u": "integer", "b": "boolean"}


class PandasFrame(Frame):
    def __init__(self, data: Any) -> None:
        self.pandas = sys.modules["pandas"]
        self.series = data if isinstance(data, self.pandas.Series) else None
        self.data = data if self.series is None else data.to_frame()
        self.dtypes = self.data.dtypes.tolist()
        super().__init__(_labels(self.data.columns), len(data))

    @cached_property
    def _plain(self) -> set[str | None]:
        """The kinds of NumPy number among the columns, with None for anything else."""
        kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in set(self.dtypes)}
        return {kind if kind in "fiu" else None for kind in kinds}

    def kinds(self) -> dict[str, Kind]:
        if self._plain == {"f"}:
            return dict.fromkeys(self.names, "number")
        pairs = zip(self.names, self.dtypes, strict=True)
        return {name: _PLAIN.get(dtype.kind) or self._kind(name, dtype) for name, dtype in pairs}

    def _kind(self, name: str, dtype: Any) -> Kind:
        if dtype.kind == "c" or self._holds_ranges(dtype):
            return "other"
        return kind_of(self.column(name).type)

    def _holds_ranges(self, dtype: Any) -> bool:
        """Tell whether the values are intervals, as from `cut`, or periods. Arrow has neither."""
        values = (
            dtype.categories.dtype if isinstance(dtype, self.pandas.CategoricalDtype) else dtype
        )
        return isinstance(values, self.pandas.IntervalDtype | self.pandas.PeriodDtype)

    def column(self, name: str) -> pa.ChunkedArray:
        series = self.data.iloc[:, self.index[name]]
        if isinstance(series.dtype, self.pandas.SparseDtype):
            series = series.sparse.to_dense()
        if self._holds_ranges(series.dtype):  # through categories, which a gap does not make float
            series = series.astype("category").cat.rename_categories(str)
        try:
            array = pa.array(series, from_pandas=True)
        except OverflowError:
            array = pa.array(series, pa.decimal128(38), from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):  # odd objects
            array = pa.array(series.astype("string"), from_pandas=True)
        return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])

    def floats(self) -> Floats | None:
        if None in self._plain:
            return None
        table = self.data.to_numpy(np.float64)
        if self._plain != {"f"} and table.size:
            whole = table[:, [dtype.kind != "f" for dtype in self.dtypes]]
            return table if max(-whole.min(), whole.max()) < EXACT else None
        return table

    def matrix(self, names: list[str], offsets: Mapping[str, int]) -> tuple[Floats, bool]:
        if names != self.names and len(set(names)) == len(names) > 0:
            chosen = PandasFrame(self.data.iloc[:, [self.index[name] for name in names]])
            return chosen.matrix(names, offsets)
        return super().matrix(names, offsets)

    def with_columns(self, names: Sequence[str], values: Floats, offsets: Mapping[str, int]) -> Any:
        pandas, data = self.pandas, self.data
        if names == self.names and None not in self._plain and not offsets:
            result = pandas.DataFrame(values.T, data.index, data.columns, copy=False)
        else:
            added = [name for name in names if name not in self.index]
            index = self.index | {name: len(self.names) + i for i, name in enumerate(added)}
            positions = [index[name] for name in names]
            new = pandas.DataFrame(values.T, data.index, positions, copy=False)
            for i, name in enumerate(names):
                dtype = self.dtypes[index[name]] if name in self.index else np.dtype(float)
                if (special := self._special(values[i], dtype, offsets.get(name, 0))) is not None:
                    new.isetitem(i, special)
            old = data.set_axis(range(len(self.names)), axis=1)
            kept = old.drop(columns=[index[name] for name in names if name in self.index])
            result = pandas.concat([kept, new], axis=1).sort_index(axis=1)
            result.columns = data.columns.append(pandas.Index(added)) if added else data.columns
        return result if self.series is None else result.iloc[:, 0].rename(self.series.name)

    def _special(self, row: Floats, dtype: Any, offset: int) -> Any:
        """Return a nullable or whole-number array if the column needs one, or else None."""
        arrays = self.pandas.arrays
        if isinstance(dtype, self.pandas.ArrowDtype):
            return arrays.ArrowExtensionArray(to_arrow(row, offset))
        if offset:
            whole = to_arrow(row, offset)
            if whole.null_count:
                return self.pandas.array(whole.to_pylist())
            return whole.to_numpy(False)
        if not isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            return arrays.FloatingArray(row, np.isnan(row))
        return None


def _labels(columns: Any) -> list[str]:
    # Text labels are stored in Arrow, and asking it directly is several times quicker.
    if getattr(columns.dtype, "storage", None) and hasattr(columns.array, "__arrow_array__"):
        return list(map(str, columns.array.__arrow_array__().to_pylist()))
    return list(map(str, columns.tolist()))
