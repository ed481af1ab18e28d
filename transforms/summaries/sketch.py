"""An empirical CDF for each series that merges, is dense in the tails and exact on heavy ties."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ducknorm.transforms.kernels.jit import Floats, Ints
from ducknorm.transforms.kernels.segments import TASK_VALUES, bundles, cut, lengths
from ducknorm.transforms.kernels.threads import in_threads
from ducknorm.transforms.summaries import sketch_kernels as kernels

_SORTED_AT_ONCE = 1 << 19  # longer sorts need fewer merges, but more memory and fewer threads
_HEAVY = 2  # times the values beside it: a lighter tie costs no more than thinning does
_SHOULDER = 1e-9  # of the way to the neighbour: few values fall closer, and the slope stays finite
_NO_PINS = np.empty(0)
_THREAD = threading.local()


@dataclass(frozen=True)
class Sketch:
    """Distinct values in order, each with how many values are below it and how many up to it.

    Series `s` owns the points `starts[s]:starts[s + 1]`. Values that were thinned out are taken
    to lie evenly between their neighbours; a series that was never thinned is exact.
    """

    points: Floats
    starts: Ints

    @property
    def values(self) -> Floats:
        return self.points[kernels.VALUE]

    @property
    def below(self) -> Floats:
        return self.points[kernels.BELOW]

    @property
    def upto(self) -> Floats:
        return self.points[kernels.UPTO]

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    def mid_ranks(self) -> Floats:
        """Return (count below + half the count equal) / n, at every point."""
        filled = self.sizes > 0
        totals = np.repeat(self.upto[self.starts[1:][filled] - 1], self.sizes[filled])
        return (self.below + self.upto) / (2 * totals)

    def weights(self) -> Floats:
        """Return how many values each point stands for: its own, and half of those beside it."""
        between = np.zeros(len(self.values) + 1)
        between[1:-1] = self.below[1:] - self.upto[:-1]
        between[self.starts] = 0
        return self.upto - self.below + (between[:-1] + between[1:]) / 2

    def quantile(self, probability: float) -> Floats:
        return kernels.quantiles(self.points, self.starts, float(probability))

    def merge(self, other: Self, sizes: Ints, pins: Floats = _NO_PINS) -> "Sketch":
        """Add two sketches, keeping at most `sizes` points a series and those near `pins`."""
        both = self.sizes + other.sizes

        def add(part: slice) -> Sketch:
            edges = slice(part.start, part.stop + 1)
            inputs = self.points, self.starts[edges], other.points, other.starts[edges]
            return _filled(kernels.merge, inputs, both[part], sizes[part], pins)

        return _joined(in_threads(add, bundles(both, TASK_VALUES // 8)))

    def thinned(self, sizes: Ints | int) -> "Sketch":
        sizes = np.zeros_like(self.sizes) + sizes
        if (self.sizes <= sizes).all():
            return self
        return self.merge(type(self)(np.empty((3, 0)), np.zeros_like(self.starts)), sizes)

    def with_shoulders(self) -> "Sketch":
        """Add a point close on each side of every heavy tie that has thinned-out values beside it.

        A line from a distant neighbour to the tie's mid-rank would lend those values half its mass.
        """
        heavy = np.flatnonzero(self.upto - self.below > 1)
        series = np.searchsorted(self.starts, heavy, "right") - 1
        places, shoulders = [], []
        for step, edge, other_edge in ((1, self.upto, self.below), (-1, self.below, self.upto)):
            ties = heavy[
                (self.starts[series] <= heavy + step) & (heavy + step < self.starts[series + 1])
            ]
            value, neighbour = self.values[ties], self.values[ties + step]
            between = np.abs(other_edge[ties + step] - edge[ties])
            close = value + (neighbour / 2 - value / 2) * _SHOULDER
            close = np.where(close == value, np.nextafter(value, neighbour), close)
            outweighs = self.upto[ties] - self.below[ties] > _HEAVY * between
            needed = (
                (between >= 1)
                & outweighs
                & (np.abs(close - value) < np.abs(neighbour / 4 - value / 4))
            )
            rank = edge[ties] + step / 2
            places.append((ties + (step > 0))[needed])
            shoulders.append(np.stack([close, rank, rank])[:, needed])
        if not len(at := np.concatenate(places)):
            return self
        points = np.insert(self.points, at, np.concatenate(shoulders, axis=1), axis=1)
        return Sketch(points, self.starts + np.searchsorted(np.sort(at), self.starts))


def sketch_layers(
    values: Floats, segments: Ints, floor: float, sizes: Ints, pins: Floats
) -> list[Sketch]:
    """Return sketches that add up to the segments: one, unless a segment is too long to sort."""
    pieces, origin = cut(segments, _SORTED_AT_ONCE)
    depth = np.arange(len(origin)) - np.searchsorted(origin, origin)
    layers = [pieces[depth == level] for level in range(depth.max(initial=0) + 1)]
    tasks = [(n, layer[part]) for n, layer in enumerate(layers) for part in _sort_bundles(layer)]
    done = in_threads(lambda task: _sketch(values, task[1], floor, sizes, pins), tasks)
    sketches = []
    for n, layer in enumerate(layers):
        joined = _joined([part for task, part in zip(tasks, done, strict=True) if task[0] == n])
        counts = np.zeros(len(sizes) + 1, np.int64)
        counts[layer[:, 2] + 1] = joined.sizes
        sketches.append(Sketch(joined.points, np.cumsum(counts)))
    return sketches


def _sort_bundles(segments: Ints) -> list[slice]:
    return bundles(lengths(segments), TASK_VALUES // 4)


def _sketch(values: Floats, segments: Ints, floor: float, sizes: Ints, pins: Floats) -> Sketch:
    counts = lengths(segments)
    edges = np.concatenate([[0], np.cumsum(counts)])
    scratch, ranks = _workspace(edges[-1] + 1)
    if len(segments) and (segments[1:, 0] == segments[:-1, 1]).all():
        scratch[: edges[-1]] = values[segments[0, 0] : segments[-1, 1]]
    else:
        pieces = [values[:0], *(values[a:b] for a, b, _ in segments.tolist())]
        np.concatenate(pieces, out=scratch[: edges[-1]])
    bounds = edges.tolist()
    for segment in np.flatnonzero(counts > kernels.SHORT_SEGMENT).tolist():
        scratch[bounds[segment] : bounds[segment + 1]].sort()
    inputs = scratch, ranks, edges, floor
    return _filled(kernels.from_sorted, inputs, counts, sizes[segments[:, 2]], pins)


def _workspace(size: int) -> Floats:
    """Return this thread's two buffers. Fresh pages would cost a third as much as the sort."""
    if getattr(_THREAD, "buffers", _NO_PINS).shape[-1] < size:
        _THREAD.buffers = np.empty((2, size))
    return _THREAD.buffers


def _filled(
    kernel: Callable[..., None], inputs: tuple[object, ...], counts: Ints, sizes: Ints, pins: Floats
) -> Sketch:
    points = np.empty((3, int(np.minimum(counts, sizes + 2 * len(pins)).sum())))
    starts = np.zeros(len(sizes) + 1, np.int64)
    kernel(*inputs, sizes, pins, points, starts[1:])
    return Sketch(points[:, : starts[-1]], starts)


def _joined(parts: Sequence[Sketch]) -> Sketch:
    sizes = np.concatenate([[0], *(part.sizes for part in parts)])
    return Sketch(np.concatenate([part.points for part in parts], axis=1), np.cumsum(sizes))
