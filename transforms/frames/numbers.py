"""Arrow columns to float64 and back, without ever merging two different numbers in silence."""

from decimal import Decimal, localcontext

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ducknorm.errors import InputError, counted
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.recipe import Kind

EXACT = 2**53
MOSTLY = 0.6  # of a text column's values: with fewer numbers, it is more likely labels
NUMBER_PATTERN = r"^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$"


def kind_of(kind: pa.DataType) -> Kind:
    types = pa.types
    if types.is_floating(kind) or types.is_null(kind):
        return "number"
    if types.is_integer(kind) or types.is_decimal(kind):
        return "integer" if getattr(kind, "scale", 0) == 0 else "number"
    if types.is_boolean(kind):
        return "boolean"
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return "text"
    return "text" if types.is_dictionary(kind) else "time" if types.is_temporal(kind) else "other"


def offset_for(low: int | Decimal | None, high: int | Decimal | None) -> int:
    """Return what to subtract from whole numbers in this range so that float64 holds them best."""
    if low is None or high is None or max(-low, high) <= EXACT:
        return 0
    return (int(low) + int(high)) // 2


def exact_offset(column: pa.ChunkedArray) -> int:
    return offset_for(*pc.min_max(column).as_py().values())


def merged_message(name: str) -> str:
    return (
        f"column {name!r} has different values that float64 cannot tell apart. Subtract a constant "
        "from it, convert it to DOUBLE yourself to accept the rounding, or list it under keep."
    )


def not_numbers_message(name: str, count: int, example: object) -> str:
    return (
        f"column {name!r} is text, and has {counted(count, 'value')} that cannot be read as a "
        f"number, such as {example!r}. Clean it first, or leave it as it is."
    )


def holds_numbers(column: pa.ChunkedArray, share: float = MOSTLY) -> bool:
    """Return whether a text column, going by its first rows, is mostly numbers, read as text."""
    texts = column[:1000].cast(pa.large_string())
    numeric = pc.match_substring_regex(texts, NUMBER_PATTERN)
    return (pc.mean(numeric).as_py() or 0) >= share


def fill_floats(column: pa.ChunkedArray, name: str, offset: int, out: Floats) -> None:
    """Write the column, less the offset, into `out`. NULL becomes NaN."""
    kind = kind_of(column.type)
    if kind in ("time", "other"):
        raise InputError(f"column {name!r} holds {column.type}, not numbers. Convert it first.")
    if kind == "text":
        column = _parsed(column, name)
    start = 0
    for chunk in column.chunks:
        out[start : start + len(chunk)] = _floats(chunk, offset)
        start += len(chunk)
    exact = pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)
    step = 10.0 ** -getattr(column.type, "scale", 0)
    doubtful = exact and np.fmax.reduce(np.abs(out), initial=0) >= EXACT * step / (1 + (step < 1))
    if doubtful and len(np.unique(out[~np.isnan(out)])) < pc.count_distinct(column).as_py():
        raise InputError(merged_message(name))


def _floats(chunk: pa.Array, offset: int) -> np.ndarray:
    if offset and chunk.type in (pa.int64(), pa.uint64()) and abs(offset) < 2**64:
        whole = chunk.fill_null(0).to_numpy()  # in two halves, each of which float64 holds exactly
        high = (whole >> 32).astype(float) - (offset >> 32)
        low = (whole & 0xFFFFFFFF).astype(float) - (offset & 0xFFFFFFFF)
        return np.where(chunk.is_null().to_numpy(zero_copy_only=False), np.nan, high * 2**32 + low)
    if offset:
        with localcontext(prec=100):
            shifted = [np.nan if v is None else Decimal(v) - offset for v in chunk.to_pylist()]
        return np.array(shifted, float)
    if pa.types.is_decimal(chunk.type):  # Arrow's direct cast is not correctly rounded
        chunk = chunk.cast(pa.string())
    return chunk.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _parsed(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    texts = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    for kind in (pa.int64(), pa.float64()):
        try:
            return texts.cast(kind)
        except pa.ArrowInvalid:
            continue
    bad = texts.filter(pc.invert(pc.match_substring_regex(texts, NUMBER_PATTERN)))
    raise InputError(not_numbers_message(name, len(bad), bad[0].as_py()))


def to_arrow(values: Floats, offset: int = 0) -> pa.Array:
    """Convert to Arrow, with NaN as NULL. With an offset, the result is whole numbers."""
    if not offset:
        return pa.array(values, from_pandas=True)
    whole = [None if value != value else round(value) + offset for value in values.tolist()]
    present = [value for value in whole if value is not None] or [0]
    if min(present) >= -(2**63) and max(present) < 2**63:
        return pa.array(whole, pa.int64())
    unsigned = min(present) >= 0 and max(present) < 2**64
    return pa.array(whole, pa.uint64() if unsigned else pa.decimal128(38))


def category_codes(column: pa.ChunkedArray) -> Floats:
    """Return a number for each different value. NULL and blank text are NaN."""
    if kind_of(column.type) == "text":
        column = column.cast(pa.large_string())
        column = pc.if_else(pc.equal(pc.utf8_trim_whitespace(column), ""), None, column)
    codes = column.combine_chunks().dictionary_encode().indices
    return codes.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
