"""The counts, moments and sketch that a method fits from, built batch by batch and merged."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ducknorm.transforms.kernels.jit import Floats, Ints
from ducknorm.transforms.kernels.segments import over_segments
from ducknorm.transforms.summaries import moments
from ducknorm.transforms.summaries.merging import merge_all
from ducknorm.transforms.summaries.sketch import Sketch, sketch_layers

KNOTS = 2048  # more knots follow a CDF more closely, and enlarge the saved fit and its SQL
GROUP_KNOTS = 160_000  # the same trade, for all the groups of one column together
FEWEST_KNOTS = 16  # of one group: very many groups exceed the budget to keep a usable curve
# Points that a sketch holds beyond its knots: more lose less in merging, and merge more slowly.
_SHARED_SLACK, _LEAST_SLACK = 50_000, 512


@dataclass(frozen=True)
class Needs:
    """What to gather beyond counts and extremes."""

    spread: bool = False
    """The mean and standard deviation."""
    smallest: bool = False
    """The smallest positive value."""
    ranks: bool = False
    """The sketch, for quantiles."""
    pins: tuple[float, ...] = ()
    """Quantiles whose neighbouring values the sketch always keeps."""
    positive: bool = False
    """Treat zeros and negatives as invalid."""
    points: int = 4 * KNOTS
    """How large a series' sketch may be."""

    @property
    def floor(self) -> float:
        return 0.0 if self.positive else -np.inf


@dataclass(frozen=True)
class Summary:
    """Facts about several series at once: every attribute has one entry for each series.

    Missing and invalid values are counted, and enter nothing else. Statistics of an empty series
    are NaN.
    """

    table: Floats
    needs: Needs
    groups: int = 1
    """How many consecutive series belong to one column."""
    cdf: Sketch | None = None

    @classmethod
    def of(cls, values: Floats, segments: Ints, size: int, needs: Needs, groups: int = 1) -> Self:
        """Summarize `size` series, of which each has at most one of the segments."""
        wanted = needs.floor, needs.spread, needs.smallest
        rows, origin = over_segments(lambda part: moments.measure(values, part, *wanted), segments)
        summary = cls(moments.combine(rows, segments[origin, 2], size), needs, groups)
        if not needs.ranks:
            return summary
        sizes, pins = summary._sketch_sizes(), np.array(needs.pins, float)
        layers = sketch_layers(values, segments, needs.floor, sizes, pins)
        cdf = merge_all(_Layer(layer, sizes, pins) for layer in layers).sketch
        return cls(summary.table, needs, groups, cdf)

    def merge(self, other: Self) -> Self:
        series = np.tile(np.arange(len(self)), 2)
        table = moments.combine(np.concatenate([self.table, other.table]), series, len(self))
        merged = type(self)(table, self.needs, self.groups)
        if not self.needs.ranks:
            return merged
        pins = np.array(self.needs.pins, float)
        cdf = self.sketch.merge(other.sketch, merged._sketch_sizes(), pins)
        return type(self)(table, self.needs, self.groups, cdf)

    def take(self, columns: list[int]) -> Self:
        """Return the moments of some of the columns."""
        table = self.table.reshape(-1, self.groups, self.table.shape[1])[columns]
        return type(self)(table.reshape(-1, self.table.shape[1]), self.needs, self.groups)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def count(self) -> Floats:
        return self.table[:, moments.COUNT]

    @property
    def missing(self) -> Floats:
        return self.table[:, moments.MISSING]

    @property
    def invalid(self) -> Floats:
        return self.table[:, moments.INVALID]

    @property
    def invalid_example(self) -> Floats:
        return self.table[:, moments.EXAMPLE]

    @property
    def low(self) -> Floats:
        return self.table[:, moments.LOW]

    @property
    def high(self) -> Floats:
        return self.table[:, moments.HIGH]

    @property
    def largest(self) -> Floats:
        """The largest absolute value."""
        return np.maximum(np.abs(self.low), np.abs(self.high))

    @property
    def smallest_positive(self) -> Floats:
        return self.table[:, moments.SMALLEST]

    @property
    def mean(self) -> Floats:
        span = self.table[:, moments.SPAN]
        return (self.low / span + self.table[:, moments.MEAN]) * span

    @property
    def mean_rest(self) -> Floats:
        """What rounding took from `mean`. It matters when the offset dwarfs the spread."""
        span = self.table[:, moments.SPAN]
        return (self.table[:, moments.MEAN] - (self.mean / span - self.low / span)) * span

    def sd(self, ddof: int = 0) -> Floats:
        correction = self.count / np.maximum(self.count - ddof, 1)
        relative = np.sqrt(self.table[:, moments.VARIANCE] * correction)
        return np.where(self.count > 0, relative * self.table[:, moments.SPAN], np.nan)

    @property
    def sketch(self) -> Sketch:
        if self.cdf is None:
            raise RuntimeError("this summary was gathered without Needs(ranks=True)")
        return self.cdf

    def quantile(self, probability: float) -> Floats:
        return self.sketch.quantile(probability)

    def knot_budget(self) -> Ints:
        """Return the knots that each series may store. Groups share by the root of their rows."""
        if self.groups == 1:
            return np.full(len(self), KNOTS)
        roots = np.sqrt(self.count).reshape(-1, self.groups)
        spare = max(GROUP_KNOTS - FEWEST_KNOTS * self.groups, 0)
        shares = spare * roots / np.maximum(roots.sum(axis=1, keepdims=True), 1)
        return np.minimum(FEWEST_KNOTS + shares, KNOTS).astype(np.int64).ravel()

    def _sketch_sizes(self) -> Ints:
        knots = self.knot_budget()
        # A batch has few rows of each of many groups, so roomy sketches would be merged unthinned,
        # at many times the cost of sorting the rows.
        slack = max(_SHARED_SLACK // self.groups, _LEAST_SLACK)
        return np.minimum(np.minimum(4 * knots, knots + slack), self.needs.points)


@dataclass(frozen=True)
class _Layer:
    sketch: Sketch
    sizes: Ints
    pins: Floats

    def merge(self, other: Self) -> Self:
        merged = self.sketch.merge(other.sketch, self.sizes, self.pins)
        return type(self)(merged, self.sizes, self.pins)
