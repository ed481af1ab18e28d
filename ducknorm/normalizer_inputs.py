"""The many things that callers hand to a scikit-learn estimator, as frames and vectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils import check_array

from ducknorm.errors import InputError, listed
from ducknorm.transforms.frames import Frame, NumpyFrame, as_frame
from ducknorm.transforms.frames.apply import warn
from ducknorm.transforms.frames.numbers import category_codes, holds_numbers, kind_of
from ducknorm.transforms.kernels.jit import Bools, Floats
from ducknorm.transforms.recipe import Kind


def names(value: Any) -> list[str]:
    return [] if value is None else [value] if isinstance(value, str) else list(map(str, value))


def array_frame(data: Any, lone_column: bool, labels: list[str] | None = None) -> NumpyFrame:
    """Wrap an array or nested lists. With `lone_column`, a 1-D array is one column."""
    if hasattr(type(data), "__arrow_c_stream__") or hasattr(type(data), "collect"):
        raise InputError(
            f"a {type(data).__name__} is a query or a stream, not a table in memory. Load it "
            "first, as with .collect(), .df() or .read_all()."
        )
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    numeric = type(data) is np.ndarray and data.dtype.kind in "fiu"
    if not (numeric and data.size and data.ndim in (1, 2)):
        data = check_array(data, ensure_2d=False, ensure_all_finite=False, ensure_min_samples=0)
        data = data.astype(float) if data.dtype.kind not in "fiu" else data
    if data.ndim == 1 and not lone_column:
        raise InputError(
            "Expected a 2D array. Reshape your data with X.reshape(-1, 1) for one column, or "
            "X.reshape(1, -1) for one row."
        )
    if labels is not None:
        _check_width(1 if data.ndim == 1 else data.shape[1], labels)
    return NumpyFrame(data, labels)


def by_position(data: Any, frame: Frame | None, fitted: list[str]) -> Frame:
    """Match columns to the fit's in order, for when either side has no names."""
    if frame is None:
        return array_frame(data, len(fitted) == 1, fitted)
    _check_width(len(frame.names), fitted)
    return frame.known_as(fitted)


def _check_width(width: int, fitted: list[str]) -> None:
    if width != len(fitted):
        raise InputError(
            f"X has {width} features, but TableNormalizer is expecting {len(fitted)} features as "
            "input. Fit and transform tables with named columns to work on a subset."
        )


def in_fitted_order(data: Any, frame: Frame, fitted: list[str]) -> Frame:
    """Reorder the columns as at fit, which is how `set_output` labels the result."""
    if set(frame.names) != set(fitted):
        differing = sorted(set(frame.names) ^ set(fitted))
        raise InputError(
            f"with set_output, X needs exactly the fitted columns; {listed(differing)} differ."
        )
    order = [frame.index[name] for name in fitted]
    picked = data.iloc[:, order] if hasattr(data, "iloc") else data.select(fitted)
    return as_frame(picked) or frame


def vector(data: Any, name: str) -> Floats:
    if isinstance(data, pa.Array | pa.ChunkedArray):
        data = pa.table({name: data})
    frame = as_frame(data) or array_frame(np.asarray(data), lone_column=True)
    if len(frame.names) != 1:
        raise InputError(f"{name} must be one column, not {len(frame.names)}.")
    return np.array(frame.matrix(frame.names, {})[0][0])


@dataclass(frozen=True)
class Target:
    values: Floats
    kind: Kind
    are_codes: bool
    """The values only stand for labels."""


def target_of(y: Any, frame: Frame) -> Target | None:
    """Return y as numbers or as codes of its labels, or None if it is not one column of either."""
    try:
        column = _one_column(y)
        column = column.cast(pa.string()) if pa.types.is_binary(column.type) else column
        kind = kind_of(column.type)
        if pa.types.is_dictionary(column.type) or (
            kind == "text" and not holds_numbers(column, share=1)
        ):
            target = Target(category_codes(column), kind, True)
        else:
            target = Target(vector(column, "y"), kind, False)
    except (ValueError, TypeError):
        warn(["y is not one column of numbers or classes, so methods are chosen by normality."])
        return None
    if len(column) != frame.rows:
        raise InputError(f"X has {frame.rows:,} rows but y has {len(column):,}. They must match.")
    return target


def _one_column(y: Any) -> pa.ChunkedArray:
    if isinstance(y, pa.Array | pa.ChunkedArray):
        return pa.chunked_array(y if isinstance(y, pa.ChunkedArray) else [y])
    if frame := as_frame(y):
        (name,) = frame.names
        return frame.column(name)
    values = np.asarray(y, object if isinstance(y, list | tuple) else None)
    return pa.chunked_array([pa.array(values.reshape(len(values)), from_pandas=True)])


def target_name(y: Any, frame: Frame) -> str:
    """Return y's name, lengthened until no column of the frame has it."""
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "y"
    while name in frame.index or f"{name}_normalized" in frame.index:
        name += "_"
    return name


def fit_rows(condition: Any, data: Any, frame: Frame) -> Bools | None:
    """Return a mask of the rows that `fit_where` picks."""
    if condition is None:
        return None
    if isinstance(condition, str):
        from ducknorm.warehouse.conditions import rows_where

        mask = rows_where(pa.table({name: frame.column(name) for name in frame.names}), condition)
    else:
        mask = np.asarray(condition(data) if callable(condition) else condition)
    if mask.dtype != bool or mask.shape != (frame.rows,):
        raise InputError("fit_where must give True or False for each row of X.")
    if not mask.any():
        raise InputError("fit_where picks no rows, so there is nothing to learn from. Widen it.")
    return mask
