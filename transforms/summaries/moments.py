"""Counts, extremes, mean and variance that merge, and survive any magnitude or offset.

The mean and variance are kept for `(x - low) / span`, where `span` is a power of two near the
range. So squares neither overflow nor underflow, and a large offset costs no digits.
"""

import math
from typing import Any

import numpy as np

from ducknorm.transforms.kernels.jit import Floats, Ints, inline, kernel, summing

COUNT, MISSING, INVALID, EXAMPLE, LOW, HIGH, SPAN, MEAN, VARIANCE, SMALLEST = range(10)
_FIELDS = 10
_MOST = np.iinfo(np.int64).max


@inline
def _flip(bits: Any) -> Any:
    """Convert a float's bits to an integer that sorts as the float does, or back."""
    return bits ^ ((bits >> 63) & _MOST)


@inline
def _span(low: float, high: float) -> float:
    if not high > low:
        return 1.0
    exponent = math.frexp(min(high - low, 1e308))[1]
    return math.ldexp(1.0, max(min(exponent, 1022), -1000))


@inline
def _extremes(segment: Floats) -> tuple[float, float]:
    """Return the least and greatest value, NaN included. Comparing integers vectorizes."""
    least, most = _MOST, -_MOST
    for i in range(len(segment)):
        key = _flip(np.float64(segment[i]).view(np.int64))
        least, most = min(least, key), max(most, key)
    return np.int64(_flip(least)).view(np.float64), np.int64(_flip(most)).view(np.float64)


@inline
def _smallest_positive(segment: Floats) -> float:
    least: Any = np.float64(np.inf).view(np.int64)
    for i in range(len(segment)):
        bits = np.float64(segment[i]).view(np.int64)
        least = min(least, bits if bits > 0 else _MOST)
    return np.int64(least).view(np.float64)


@inline
def _deviation(value: float, factor: float, origin: float, mean: float) -> float:
    return (value * factor - origin) - mean


@summing
def _sums(segment: Floats, factor: float, origin: float, mean: float) -> tuple[float, float]:
    total = squares = 0.0
    for i in range(len(segment)):
        deviation = _deviation(segment[i], factor, origin, mean)
        total += deviation
        squares += deviation * deviation
    return total, squares


@inline
def _valid_only(segment: Floats, floor: float, row: Floats) -> Floats:
    valid = np.empty(len(segment))
    count = missing = 0
    for i in range(len(segment)):
        value = segment[i]
        valid[count] = value
        count += (value > floor) & (value < np.inf)
        missing += value != value
        if (value <= floor) | (value == np.inf):
            row[EXAMPLE] = value
    row[MISSING], row[INVALID] = missing, len(segment) - count - missing
    return valid[:count]


@kernel
def measure(values: Floats, segments: Ints, floor: float, spread: bool, smallest: bool) -> Floats:
    """Return each segment's moments. Values that are infinite or at most `floor` are left out."""
    table = np.zeros((len(segments), _FIELDS))
    for r in range(len(segments)):
        row, segment = table[r], values[segments[r, 0] : segments[r, 1]]
        low, high = _extremes(segment)
        if not (low > floor and high < np.inf):
            segment = _valid_only(segment, floor, row)
            low, high = _extremes(segment)
        row[COUNT], row[LOW], row[HIGH], row[SPAN] = len(segment), low, high, _span(low, high)
        if smallest:
            row[SMALLEST] = low if low > 0 else _smallest_positive(segment)
        if spread and len(segment):
            factor = 1.0 / row[SPAN]
            row[MEAN] = _sums(segment, factor, low * factor, 0.0)[0] / len(segment)
            row[VARIANCE] = _sums(segment, factor, low * factor, row[MEAN])[1] / len(segment)
    return table


@inline
def _rescaled(row: Floats, low: float, span: float) -> tuple[float, float]:
    ratio = row[SPAN] / span
    return row[MEAN] * ratio + (row[LOW] / span - low / span), row[VARIANCE] * ratio * ratio


@kernel
def combine(rows: Floats, series: Ints, size: int) -> Floats:
    """Merge the rows of each series into one, by Chan's update."""
    table = np.zeros((size, _FIELDS))
    for s in range(size):
        table[s, LOW], table[s, HIGH], table[s, SPAN] = np.nan, np.nan, 1.0
    for r in range(len(rows)):
        row, into = rows[r], table[series[r]]
        into[MISSING] += row[MISSING]
        into[INVALID] += row[INVALID]
        if row[INVALID]:
            into[EXAMPLE] = row[EXAMPLE]
        if row[COUNT] and not into[COUNT]:
            for field in range(LOW, _FIELDS):
                into[field] = row[field]
        elif row[COUNT]:
            low, high = min(into[LOW], row[LOW]), max(into[HIGH], row[HIGH])
            into[SMALLEST] = min(into[SMALLEST], row[SMALLEST])
            span = _span(low, high)
            mean, variance = _rescaled(into, low, span)
            other_mean, other_variance = _rescaled(row, low, span)
            share, gap = row[COUNT] / (into[COUNT] + row[COUNT]), other_mean - mean
            into[LOW], into[HIGH], into[SPAN], into[MEAN] = low, high, span, mean + share * gap
            into[VARIANCE] = (1 - share) * (variance + share * gap * gap) + share * other_variance
        into[COUNT] += row[COUNT]
    return table
