"""Arrow tables, and polars through Arrow."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from ducknorm.transforms.frames.base import Frame
from ducknorm.transforms.frames.numbers import kind_of, to_arrow
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.recipe import Kind


class ArrowFrame(Frame):
    def __init__(self, data: pa.Table | pa.RecordBatch) -> None:
        super().__init__(data.column_names, data.num_rows)
        self.data = data

    def kinds(self) -> dict[str, Kind]:
        return {field.name: kind_of(field.type) for field in self.data.schema}

    def column(self, name: str) -> pa.ChunkedArray:
        column = self.data.column(self.index[name])
        return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])

    def with_columns(self, names: Sequence[str], values: Floats, offsets: Mapping[str, int]) -> Any:
        columns = dict(zip(self.names, self.data.columns, strict=True))
        fields = dict(zip(self.names, self.data.schema, strict=True))
        for name, row in zip(names, values, strict=True):
            columns[name] = to_arrow(row, offsets.get(name, 0))
            label = fields[name].name if name in fields else name
            fields[name] = pa.field(label, columns[name].type)
        # pandas' own record of the old types would turn the new columns back on conversion.
        metadata = {k: v for k, v in (self.data.schema.metadata or {}).items() if k != b"pandas"}
        schema = pa.schema(fields.values(), metadata or None)
        return type(self.data).from_arrays(list(columns.values()), schema=schema)


class PolarsFrame(Frame):
    def __init__(self, data: Any) -> None:
        self.polars = sys.modules["polars"]
        self.single = isinstance(data, self.polars.Series)
        self.data = data.to_frame() if self.single else data
        super().__init__(self.data.columns, self.data.height)

    def kinds(self) -> dict[str, Kind]:
        return {
            name: "integer" if dtype.is_integer() else kind_of(self.data[name][:0].to_arrow().type)
            for name, dtype in self.data.schema.items()
        }

    def column(self, name: str) -> pa.ChunkedArray:
        series = self.data.to_series(self.index[name])
        if series.dtype == self.polars.Int128:
            series = series.cast(self.polars.Decimal(38, 0))
        return pa.chunked_array([series.to_arrow()])

    def with_columns(self, names: Sequence[str], values: Floats, offsets: Mapping[str, int]) -> Any:
        labels = dict(zip(self.names, self.data.columns, strict=True))
        result = self.data.with_columns(
            self.polars.Series(labels.get(name, name), to_arrow(row, offsets.get(name, 0)))
            for name, row in zip(names, values, strict=True)
        )
        return result.to_series() if self.single else result
