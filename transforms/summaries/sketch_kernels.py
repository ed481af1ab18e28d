"""The loops behind `Sketch`. Points are the columns of a matrix whose rows are named below."""

import numpy as np

from ducknorm.transforms.kernels import jit
from ducknorm.transforms.kernels.jit import Floats, Ints, inline, kernel

VALUE, BELOW, UPTO = range(3)
SHORT_SEGMENT = 32  # sorted here; for longer segments a call to NumPy's vectorized sort pays


@inline
def _walk(below: Floats, upto: Floats, widest: float, growth: float, kept: Ints) -> int:
    """Keep a point every so many ranks, more often in the tails. 0 if they overflow `kept`.

    A heavy tie is a long way in mid-rank from both its neighbours, so all three are kept.
    """
    last, total = len(below) - 1, upto[-1]
    at, jump, count = 0, 1, 1
    kept[0] = 0
    while at < last:
        if count == len(kept):
            return 0
        rank = (below[at] + upto[at]) / 2
        step = min(widest, growth * rank, (total - rank) * growth / (1 + growth))
        goal = 2 * (rank + step)
        to = min(at + jump, last)
        while to < last and below[to + 1] + upto[to + 1] <= goal:
            to += 1
        while to > at + 1 and below[to] + upto[to] > goal:
            to -= 1
        jump, at = to - at, to
        kept[count] = at
        count += 1
    return count


@inline
def _worst(
    value: Floats, below: Floats, upto: Floats, start: int, stop: int, allowed: float
) -> int:
    """Return a point between two others that their chord misses by over `allowed` ranks, or 0."""
    worst, mass = 0, below[stop] - upto[start]
    for quarter in range(5 if mass > allowed and stop - start > 1 else 0):
        at = start + 1 + (stop - start - 2) * quarter // 4
        guess = upto[start] + mass * jit.share_between(value[at], value[start], value[stop])
        miss = abs(guess - (below[at] + upto[at]) / 2)
        if miss > allowed:
            worst, allowed = at, miss
    return worst


@inline
def _thin(
    value: Floats, below: Floats, upto: Floats, size: int, pins: Floats, out: Floats, to: int
) -> int:
    """Copy at most `size` points, and those around the `pins` quantiles, to `out[:, to:]`."""
    kept = np.empty(min(size, len(value)) + 2 * len(pins), np.int64)
    count = len(value)
    if count <= size:
        for i in range(count):
            kept[i] = i
    else:
        total = upto[-1]
        widest, growth, count = total / (0.55 * size), np.log(total) / (0.15 * size), 0
        while not count:
            count = _walk(below, upto, widest, growth, kept[:size])
            widest, growth = widest * 1.2, growth * 1.2
        # What is left of the budget goes to bends, such as the edges of clusters. The allowance
        # is above sampling noise, which more points would only memorize.
        allowed = widest / 64 + 1.25 * np.sqrt(widest)
        grown, added = np.empty_like(kept), 1
        while added:
            added = 0
            for i in range(count):
                grown[i + added] = kept[i]
                if i + 1 < count and count + added < size:
                    extra = _worst(value, below, upto, kept[i], kept[i + 1], allowed)
                    if extra:
                        added += 1
                        grown[i + added] = extra
            kept, grown, count = grown, kept, count + added
        for pin in range(2 * len(pins)):
            at = jit.last_at_most(below, (total - 1) * pins[pin // 2] + pin % 2)
            place = count
            while place and kept[place - 1] > at:
                place -= 1
            if kept[place - 1] != at:
                for i in range(count, place, -1):
                    kept[i] = kept[i - 1]
                kept[place] = at
                count += 1
    for i in range(count):
        at = kept[i]
        out[VALUE, to + i], out[BELOW, to + i], out[UPTO, to + i] = value[at], below[at], upto[at]
    return to + count


@inline
def _sort_short(segment: Floats) -> None:
    for i in range(1, len(segment)):
        value, at = segment[i], i
        while at and not segment[at - 1] <= value and value == value:
            segment[at] = segment[at - 1]
            at -= 1
        segment[at] = value


@kernel
def from_sorted(
    values: Floats,
    ranks: Floats,
    edges: Ints,
    floor: float,
    sizes: Ints,
    pins: Floats,
    out: Floats,
    ends: Ints,
) -> None:
    """Sketch each stretch of `values`, which this overwrites. Long stretches arrive sorted."""
    to = 0
    for s in range(len(sizes)):
        segment = values[edges[s] : edges[s + 1]]
        if len(segment) <= SHORT_SEGMENT:
            _sort_short(segment)
        start, stop = 0, len(segment)
        while stop and not segment[stop - 1] < np.inf:
            stop -= 1
        while start < stop and segment[start] <= floor:
            start += 1
        segment = segment[start:stop]
        ranks[0], distinct, previous = 0.0, np.uint64(0), np.nan
        for i in range(len(segment)):
            value = segment[i] + 0.0  # one zero, whatever its sign
            distinct += np.uint64(value != previous)
            segment[distinct - np.uint64(1)], ranks[distinct], previous = value, i + 1, value
        count = np.int64(distinct)
        to = _thin(segment[:count], ranks[:count], ranks[1 : count + 1], sizes[s], pins, out, to)
        ends[s] = to


@inline
def _ranks(points: Floats, start: int, stop: int, at: int, value: float) -> tuple[float, float]:
    """Return the counts below and up to `value`, given the first point that is not below it."""
    if at < stop and points[VALUE, at] == value:
        return points[BELOW, at], points[UPTO, at]
    rank = points[UPTO, at - 1] if at > start else 0.0
    if start < at < stop and points[BELOW, at] > rank:
        share = jit.share_between(value, points[VALUE, at - 1], points[VALUE, at])
        rank += share * (points[BELOW, at] - rank)
    return rank, rank


@kernel
def merge(
    a: Floats,
    a_starts: Ints,
    b: Floats,
    b_starts: Ints,
    sizes: Ints,
    pins: Floats,
    out: Floats,
    ends: Ints,
) -> None:
    """Add two sketches series by series, and thin the sums."""
    to = 0
    for s in range(len(sizes)):
        i, j, a_stop, b_stop = a_starts[s], b_starts[s], a_starts[s + 1], b_starts[s + 1]
        union = np.empty((3, a_stop - i + b_stop - j))
        count = 0
        while i < a_stop or j < b_stop:
            from_a = a[VALUE, i] if i < a_stop else np.inf
            from_b = b[VALUE, j] if j < b_stop else np.inf
            value = min(from_a, from_b)
            a_below, a_upto = _ranks(a, a_starts[s], a_stop, i, value)
            b_below, b_upto = _ranks(b, b_starts[s], b_stop, j, value)
            union[VALUE, count] = value
            union[BELOW, count], union[UPTO, count] = a_below + b_below, a_upto + b_upto
            i, j, count = i + (from_a == value), j + (from_b == value), count + 1
        value_row, below, upto = union[VALUE][:count], union[BELOW][:count], union[UPTO][:count]
        to = _thin(value_row, below, upto, sizes[s], pins, out, to)
        ends[s] = to


@kernel
def quantiles(points: Floats, starts: Ints, probability: float) -> Floats:
    """Return each series' quantile, interpolated between order statistics as NumPy does."""
    out = np.empty(len(starts) - 1)
    for s in range(len(out)):
        start, stop = starts[s], starts[s + 1]
        if start == stop:
            out[s] = np.nan
            continue
        place = (points[UPTO, stop - 1] - 1) * probability
        at = start + jit.last_at_most(points[BELOW][start:stop], place)
        out[s], last = points[VALUE, at], points[UPTO, at] - 1
        if place > last and at + 1 < stop:
            share, after = (place - last) / (points[BELOW, at + 1] - last), points[VALUE, at + 1]
            out[s] = min(out[s] + 2 * share * (after / 2 - out[s] / 2), after)
    return out
