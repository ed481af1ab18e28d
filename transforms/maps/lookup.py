"""Piecewise-linear interpolation that finds a value's interval between knots by table look-up.

A value's *bucket* comes from the sign, exponent and first mantissa bits of its distance from the
middle knot, so buckets are logarithmic and suit heavy tails. Each bucket splits the range of its
own knots evenly into *cells*, which suits clusters. Knots are filed by the same increasing function
as values, so the table only affects speed: a crowded cell falls back to bisection.
"""

from typing import Any

import numpy as np

from ducknorm.transforms.kernels import jit
from ducknorm.transforms.kernels.jit import Floats, Ints, inline, kernel, safe_unit

_CELLS_PER_KNOT = 4  # more cells mean fewer bisections, and a larger table to build and cache
_DROPPED_BITS = 49  # keeps 3 mantissa bits: 8 buckets for each doubling of the distance
_SIDE = 384  # buckets on each side of the middle knot: 48 doublings
_CHUNK = 512  # values in one step: enough for vector loops, few enough for the nearest cache

u64 = np.uint64


@inline
def _bisect(values: Floats, x: Floats, out: Any) -> None:
    """Write each value's interval to `out`. All take each step together, so nothing branches."""
    out[: len(values)] = 0
    left = len(x) - 1
    while left > 1:
        half = np.uint32(left >> 1)
        for i in range(len(values)):
            out[i] += half * np.uint32(x[u64(out[i] + half)] <= values[i])
        left -= left >> 1


@inline
def _find_buckets(values: Floats, middle: float, floor: float, out: Any) -> None:
    base = np.float64(floor).view(np.int64) >> _DROPPED_BITS
    for i in range(len(values)):
        distance = values[i] - middle
        rung = (np.float64(abs(distance) + floor).view(np.int64) >> _DROPPED_BITS) - base
        held = max(min(int(rung), _SIDE - 1), 0)
        out[i] = _SIDE - 1 - held if distance < 0 else _SIDE + held


@inline
def _find_cells(values: Floats, buckets: Floats, slots: Any) -> None:
    """Replace the bucket numbers in `slots` with cell numbers."""
    for i in range(len(values)):
        row = u64(slots[i]) * u64(4)
        place = (values[i] - buckets[row]) * buckets[row + u64(1)]
        place = place if place > 0.0 else 0.0
        place = place if place < buckets[row + u64(2)] else buckets[row + u64(2)]
        slots[i] = np.int32(place + buckets[row + u64(3)])


@inline
def _build_table(x: Floats, middle: float, floor: float) -> tuple[Floats, Any]:
    """Return (origin, cells per unit, last cell, first cell) by bucket, and each cell's knot."""
    slots = np.empty(len(x), np.uint32)
    _find_buckets(x, middle, floor, slots)
    buckets = np.zeros(8 * _SIDE)
    cells = 0
    knot = 0
    for bucket in range(2 * _SIDE):
        first = knot
        while knot < len(x) and slots[knot] == bucket:
            knot += 1
        share = max(_CELLS_PER_KNOT * (knot - first - 1), 0)
        if share:
            buckets[4 * bucket] = x[first]
            buckets[4 * bucket + 1] = min(share / (x[knot - 1] - x[first]), 1e300)
            buckets[4 * bucket + 2] = share
        buckets[4 * bucket + 3] = cells
        cells += share + 1
    _find_cells(x, buckets, slots)
    before = np.zeros(cells + 1, np.int32)
    for knot in range(len(x)):
        before[slots[knot] + 1] = min(knot, len(x) - 2)
    latest = np.int32(0)
    for cell in range(cells + 1):
        latest = max(latest, before[cell])
        before[cell] = latest
    return buckets, before


@inline
def _beyond(value: float, x: Floats, y: Floats, tails: Floats, inverse: bool) -> float:
    """Map a value at or past an end knot: it grows logarithmically, or nears a finite limit."""
    end, side = (0, 0) if value < x[0] else (len(x) - 1, 3)
    width, rise, limit = tails[side], tails[side + 1], tails[side + 2]
    if value == x[end]:
        return y[end]
    if inverse:
        if np.isinf(limit):
            return y[end] + width * np.expm1((value - x[end]) / rise)
        steps = (value - x[end]) / (limit - value)
        return y[end] + width * steps if steps >= 0 else np.nan
    unit = safe_unit(x[end])
    steps = min((value * unit - x[end] * unit) / (width * unit), 1e300)
    if np.isinf(limit):
        return y[end] + rise * np.log1p(steps)
    inside = np.nextafter(limit, y[end])
    approached = limit - (limit - y[end]) / (1.0 + steps)
    return min(max(approached, min(y[end], inside)), max(y[end], inside))


@inline
def _along(value: float, x0: float, y0: float, y1: float, slope: float) -> float:
    blended = y0 + (value - x0) * slope
    # Rounding must not carry a value past the next knot. NaN fails the test and passes through.
    return y1 if blended > y1 else blended


@inline
def _is_tame(slope: float) -> bool:
    return 1e-290 < slope < 1e290


@inline
def _by_table(
    segment: Floats, x: Floats, y: Floats, slopes: Floats, tails: Floats, inverse: bool
) -> None:
    low, middle, high = x[0], x[len(x) // 2], x[-1]
    gap = middle - x[len(x) // 2 - 1]
    floor = max(max(high - middle, middle - low) * 2.0**-47, gap * 8)
    buckets, before = _build_table(x, middle, floor)
    slots = np.empty(_CHUNK, np.uint32)
    for start in range(0, len(segment), _CHUNK):
        chunk = segment[start : start + _CHUNK]
        _find_buckets(chunk, middle, floor, slots)
        _find_cells(chunk, buckets, slots)
        for i in range(len(chunk)):
            value = chunk[i]
            if value < low or value >= high:
                chunk[i] = _beyond(value, x, y, tails, inverse)
                continue
            at = u64(before[u64(slots[i])])
            at += u64(x[at + u64(1)] <= value)
            if x[at + u64(1)] <= value:
                at = u64(jit.last_at_most(x, value))
            chunk[i] = _along(value, x[at], y[at], y[at + u64(1)], slopes[at])


@inline
def _by_bisection(
    segment: Floats, x: Floats, y: Floats, tails: Floats, inverse: bool, slots: Any
) -> None:
    for start in range(0, len(segment), _CHUNK):
        chunk = segment[start : start + _CHUNK]
        _bisect(chunk, x, slots)
        for i in range(len(chunk)):
            value = chunk[i]
            if value < x[0] or value >= x[-1]:
                chunk[i] = _beyond(value, x, y, tails, inverse)
                continue
            at = u64(slots[i])
            x0, x1, y0, y1 = x[at], x[at + u64(1)], y[at], y[at + u64(1)]
            slope = (y1 - y0) / (x1 - x0)
            if _is_tame(slope):
                chunk[i] = _along(value, x0, y0, y1, slope)
            else:  # the slope overflows or underflows, so go by the share of the interval
                share, up = jit.share_between(value, x0, x1), safe_unit(y1 - y0)
                chunk[i] = _along(share, 0.0, y0 * up, y1 * up, y1 * up - y0 * up) / up


@kernel
def interpolate(
    values: Floats, segments: Ints, starts: Ints, xs: Floats, ys: Floats, tails: Floats, undo: bool
) -> None:
    """Map each segment in place through its series' knots. Both paths give the same bits."""
    slots = np.empty(_CHUNK, np.uint32)
    for r in range(len(segments)):
        segment = values[segments[r, 0] : segments[r, 1]]
        series = segments[r, 2]
        x = xs[starts[series] : starts[series + 1]]
        y = ys[starts[series] : starts[series + 1]]
        if len(x) < 2:
            for i in range(len(segment)):
                segment[i] = y[0] if len(x) and segment[i] == segment[i] else np.nan
            continue
        tabled = len(segment) > 2 * len(x) + 2 * _SIDE and safe_unit(x[-1] - x[0]) == 1.0
        slopes = np.empty(len(x) - 1 if tabled else 0)
        for i in range(len(slopes)):
            slopes[i] = (y[i + 1] - y[i]) / (x[i + 1] - x[i])
            tabled &= _is_tame(slopes[i])
        if tabled:
            _by_table(segment, x, y, slopes, tails[series], undo)
        else:
            _by_bisection(segment, x, y, tails[series], undo, slots)
