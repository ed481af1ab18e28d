"""Measuring how far a column has moved since its fit, by the Kolmogorov-Smirnov distance."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ducknorm.transforms.kernels.jit import Floats

FALSE_ALARMS = 0.005  # for a whole table of independent rows
LEAST_DISTANCE = 0.02  # large samples show smaller changes too, which no model would notice
HEAVY_TIE = 0.2  # a value with this share of the rows would hide a change among the others
_NOISE = 0.5  # of a test's limit, what sampling alone rarely exceeds
_CLEARLY = 0.25  # a smaller margin over the usual distance warns of more changes of season
_LEAST_MARGIN = 0.05  # keeps a column quiet that always leaves its fitted range, as a trend does
_KNOTS = 200  # the distance is exact to one part in this many, and each knot is stored


@dataclass(frozen=True)
class Drift:
    distance: float
    limit: float

    @property
    def found(self) -> bool:
        return self.distance > self.limit

    @property
    def lasting(self) -> float:
        """The distance less what sampling usually adds, so that batches of any size compare."""
        return max(self.distance - _NOISE * self.limit, 0.0)


class References(Mapping[str, dict[str, Any]]):
    """Each fitted column's `reference_of`, computed when first needed, since most never are."""

    def __init__(self, names: Sequence[str], sample: Floats, columns: Sequence[str]) -> None:
        self._names, self._sample, self._columns = names, sample, columns

    @cached_property
    def _computed(self) -> dict[str, dict[str, Any]]:
        values = dict(zip(self._names, self._sample, strict=True))
        return {column: reference_of(values[column]) for column in self._columns}

    def __getitem__(self, column: str) -> dict[str, Any]:
        return self._computed[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def reference_of(values: Floats) -> dict[str, Any]:
    """Return a sample's CDF, exact on both sides of evenly ranked knots."""
    ordered = _sorted(values)
    knots = np.unique(
        ordered[np.linspace(0, len(ordered) - 1, min(_KNOTS, len(ordered))).astype(int)]
    )
    below, upto = _counts(ordered, knots)
    return {"values": knots.tolist(), "below": below.tolist(), "upto": upto.tolist()}


def measure_drift(reference: dict[str, Any], values: Floats, columns: int) -> Drift | None:
    """Return the worse of two tests: of all values, and of those besides a heavy tie.

    None if either side is empty.
    """
    tests = drift_tests(reference, values, columns)
    return max(tests, key=lambda test: test.distance / test.limit, default=None)


def drift_tests(reference: dict[str, Any], values: Floats, columns: int) -> list[Drift]:
    """Return the test of all values, and that of those besides a heavy tie if there is one."""
    knots, ordered = np.array(reference["values"], float), _sorted(values)
    if not len(knots) or not len(ordered):
        return []
    old, new = np.array([reference["below"], reference["upto"]]), np.array(_counts(ordered, knots))
    sides = [(old, int(old[1, -1])), (new, len(ordered))]
    tests = [_test(sides, columns)]
    if (old[1] - old[0]).max() >= HEAVY_TIE * old[1, -1]:
        tie = int((old[1] - old[0]).argmax())
        past = np.array([np.arange(len(knots)) > tie, np.arange(len(knots)) >= tie])
        weights = [int(counts[1, tie] - counts[0, tie]) for counts, _ in sides]
        rest = [(counts - past * w, n - w) for (counts, n), w in zip(sides, weights, strict=True)]
        tests += [_test(rest, columns)] if all(n for _, n in rest) else []
    return tests


def unusual_drift(
    reference: dict[str, Any], values: Floats, columns: int, usual: float
) -> Drift | None:
    """Like `measure_drift`, with limits that a `usual` lasting distance stays clearly within."""
    tests = []
    for test in drift_tests(reference, values, columns):
        expected = usual + _NOISE * test.limit
        margin = min(usual, _CLEARLY, max((1 - expected) / 2, _LEAST_MARGIN))
        tests.append(Drift(test.distance, max(test.limit, expected + margin)))
    return max(tests, key=lambda test: test.distance / test.limit, default=None)


def typical_values(reference: dict[str, Any], count: int) -> Floats:
    """Return `count` evenly ranked values of a reference that is not empty."""
    ranks = np.column_stack([reference["below"], reference["upto"]]).ravel()
    wanted = (np.arange(count) + 0.5) / count * ranks[-1]
    return np.interp(wanted, ranks, np.repeat(reference["values"], 2))


def outside_limit(fitted: int, rows: int, columns: int) -> float:
    """Return how many of `rows` new values may leave the range of `fitted` ones by chance."""
    from scipy import stats

    if fitted < 2:
        return rows
    # The beta-binomial is a binomial whose rate is Beta(2, n - 1). It is summed over a grid of
    # rates, since its own quantile function takes time in proportion to the rows.
    risk = FALSE_ALARMS / columns
    edges = np.geomspace(risk / 1000, 1, 2001)
    rates, weights = stats.beta.isf(np.sqrt(edges[:-1] * edges[1:]), 2, fitted - 1), np.diff(edges)
    low, high = int(0.01 * rows) - 1, rows
    while high - low > 1:
        middle = (low + high) // 2
        if stats.binom.sf(middle, rows, rates) @ weights <= risk:
            high = middle
        else:
            low = middle
    return high


def _test(sides: list[tuple[np.ndarray, int]], columns: int) -> Drift:
    (old, n_old), (new, n_new) = sides
    noise = math.sqrt(math.log(4 * columns / FALSE_ALARMS) / 2 * (1 / n_old + 1 / n_new))
    return Drift(float(np.abs(old / n_old - new / n_new).max()), max(LEAST_DISTANCE, noise))


def _sorted(values: Floats) -> Floats:
    return np.sort(values[np.isfinite(values)])


def _counts(ordered: Floats, knots: Floats) -> tuple[np.ndarray, np.ndarray]:
    return np.searchsorted(ordered, knots, "left"), np.searchsorted(ordered, knots, "right")
