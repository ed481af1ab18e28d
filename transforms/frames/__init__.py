"""Adapters that read pandas, Arrow, polars and NumPy tables, and return the same kind of table."""

import sys
from typing import Any

import pyarrow as pa

from ducknorm.transforms.frames.arrow import ArrowFrame, PolarsFrame
from ducknorm.transforms.frames.base import Frame
from ducknorm.transforms.frames.numpy import NumpyFrame
from ducknorm.transforms.frames.pandas import PandasFrame

__all__ = ["Frame", "NumpyFrame", "as_frame"]


def as_frame(data: Any) -> Frame | None:
    """Wrap a pandas, Arrow or polars table or series. Return None for anything else."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
        return PandasFrame(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return ArrowFrame(data)
    if polars and isinstance(data, polars.DataFrame | polars.Series):
        return PolarsFrame(data)
    return None
