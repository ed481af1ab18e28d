"""Maps in sequence, behind the rules for invalid and out-of-range values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ducknorm.transforms.kernels.jit import Floats, Ints, kernel
from ducknorm.transforms.kernels.segments import column_segments, over_segments
from ducknorm.transforms.maps import KINDS, Map
from ducknorm.transforms.maps.base import to_list
from ducknorm.transforms.recipe import OutOfRange

INVALID, OUTSIDE, INVALID_EXAMPLE, OUTSIDE_EXAMPLE, _MISSING = range(5)
_EXTEND, _CLIP, _BLANK = range(3)
_ACTIONS = {"extend": _EXTEND, "error": _EXTEND, "clip": _CLIP, "missing": _BLANK}


@dataclass(frozen=True)
class Chain:
    """The fit of several series that share a method."""

    maps: tuple[Map, ...]
    count: Floats
    low: Floats
    high: Floats
    floor: Floats
    """Values at or below this are outside the method's domain."""

    def through(self, values: Floats, inverse: bool = False) -> Floats:
        """Apply the maps alone, unscreened, to one row of values (or one value) per series."""
        out = np.array(values, float, order="C")
        segments = column_segments(np.arange(len(out)), out.size // max(len(out), 1))
        self.map_segments(out.reshape(-1), segments, inverse)
        return out

    def map_segments(self, values: Floats, segments: Ints, inverse: bool = False) -> None:
        for step in reversed(self.maps) if inverse else self.maps:
            step.apply(values, segments, inverse)

    def apply(
        self,
        source: Floats,
        out: Floats,
        segments: Ints,
        inverse: bool,
        out_of_range: OutOfRange | None,
    ) -> tuple[Floats, Ints]:
        """Map the segments of `source` into `out`, which may be the same. Invalid ones become NaN.

        Returns counts and examples for each piece of the segments, and the segment of each.
        `out_of_range` is None for values that are known to be valid and in range.
        """

        def work(part: Ints) -> Floats:
            if source is not out:
                _copy(source, out, part)
            if out_of_range is None:
                self.map_segments(out, part, inverse)
                return np.zeros((len(part), 5))
            tally = _screen(out, part, self.limits(inverse), _ACTIONS[out_of_range])
            self.map_segments(out, part, inverse)
            if _ACTIONS[out_of_range] == _EXTEND:
                _settle(out, part, tally)
            return tally

        return over_segments(work, segments)

    def limits(self, inverse: bool) -> Floats:
        """Return a row for each series: the fitted low and high, and the floor of the domain."""
        return self._inverse_limits if inverse else self._forward_limits

    @cached_property
    def _forward_limits(self) -> Floats:
        limits = np.empty((len(self.count), 3))
        limits[:, 0], limits[:, 1] = self.low, self.high
        limits[:, 2] = np.where(self.count > 0, self.floor, np.inf)
        return limits

    @cached_property
    def _inverse_limits(self) -> Floats:
        ends = self.through(self._forward_limits[:, :2])
        return np.column_stack([ends, np.where(self.count > 0, -np.inf, np.inf)])

    def to_json(self) -> dict[str, Any]:
        facts = {key: to_list(getattr(self, key)) for key in ("count", "low", "high", "floor")}
        return {**facts, "maps": [step.to_json() for step in self.maps]}

    @classmethod
    def from_json(cls, data: dict[str, Any], size: int) -> Self:
        facts = [np.array(data[key], float) for key in ("count", "low", "high", "floor")]
        if any(fact.shape != (size,) for fact in facts):
            raise ValueError("its ranges do not match its columns")
        count, low, high, floor = facts
        used = count > 0
        if not (count >= 0).all() or not (low <= high)[used].all() or np.isnan(floor[used]).any():
            raise ValueError("a fitted range is not a range")
        maps = tuple(KINDS[step["kind"]].from_json(step).sized(size) for step in data["maps"])
        for step in maps:
            step.check(used)
        return cls(maps, count, low, high, floor)


@kernel
def _copy(source: Floats, out: Floats, segments: Ints) -> None:
    for r in range(len(segments)):
        segment = source[segments[r, 0] : segments[r, 1]]
        into = out[segments[r, 0] : segments[r, 1]]
        for i in range(len(segment)):
            into[i] = segment[i]


@kernel
def _screen(values: Floats, segments: Ints, limits: Floats, action: int) -> Floats:
    """Count each segment's invalid and out-of-range values, and replace them in place."""
    tally = np.zeros((len(segments), 5))
    for r in range(len(segments)):
        segment = values[segments[r, 0] : segments[r, 1]]
        row, series = tally[r], segments[r, 2]
        low, high, floor = limits[series, 0], limits[series, 1], limits[series, 2]
        strays = 0
        for i in range(len(segment)):
            strays += (segment[i] < low) | (segment[i] > high) | (segment[i] <= floor)
        for i in range(len(segment) if strays else 0):
            value = segment[i]
            if value <= floor or value == np.inf:
                row[INVALID] += 1
                row[INVALID_EXAMPLE] = value
                segment[i] = np.nan
            elif value < low or value > high:
                row[OUTSIDE] += 1
                if abs(value) >= abs(row[OUTSIDE_EXAMPLE]):
                    row[OUTSIDE_EXAMPLE] = value
                if action == _BLANK:
                    segment[i] = np.nan
                elif action == _CLIP or low == high:  # a column that was constant stays constant
                    segment[i] = min(max(value, low), high)
            row[_MISSING] += segment[i] != segment[i]
    return tally


@kernel
def _settle(values: Floats, segments: Ints, tally: Floats) -> None:
    """Recount as invalid the out-of-range values whose result is not finite, and blank them."""
    for r in range(len(segments)):
        segment, row = values[segments[r, 0] : segments[r, 1]], tally[r]
        lost = -row[_MISSING]
        for i in range(len(segment) if row[OUTSIDE] else 0):
            if not abs(segment[i]) < np.inf:
                segment[i], lost = np.nan, lost + 1
        if lost > 0:
            row[INVALID], row[OUTSIDE] = row[INVALID] + lost, row[OUTSIDE] - lost
            row[INVALID_EXAMPLE] = row[OUTSIDE_EXAMPLE]
