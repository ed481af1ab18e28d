"""The piecewise-linear map: straight lines between knots, and smooth tails beyond them."""

from typing import Any, Self

import numpy as np

from ducknorm.transforms.kernels.jit import Floats, Ints
from ducknorm.transforms.maps.base import Map
from ducknorm.transforms.maps.lookup import interpolate
from ducknorm.transforms.maps.piecewise_sql import piecewise_sql
from ducknorm.transforms.sql.expressions import Steps


class Piecewise(Map):
    """Interpolates series `s` between the knots `starts[s]:starts[s + 1]` of `x` and `y`.

    `d` past an end knot, the curve has gone on by `rise * ln(1 + d / width)`. Where the limit is
    finite it has instead closed all but `1 / (1 + d / width)` of the distance to the limit.
    """

    kind = "piecewise"
    fields = ("low_width", "low_rise", "low_limit", "high_width", "high_rise", "high_limit")

    def __init__(self, starts: Ints, x: Floats, y: Floats, *tails: Any) -> None:
        super().__init__(*tails)
        self.starts = np.ascontiguousarray(starts, np.int64)
        self.x, self.y = np.array(x, float), np.array(y, float)

    @classmethod
    def through(
        cls, starts: Ints, x: Floats, y: Floats, limits: tuple[float, float] = (-np.inf, np.inf)
    ) -> Self:
        """Build a map whose tails start at the slope of the outer sixteenth of the knots."""
        sizes = np.diff(starts)
        curved = sizes > 1
        inward = np.maximum(sizes[curved] // 16, 1)
        tails: list[Any] = []
        for ends, sign, limit in zip((starts[:-1], starts[1:] - 1), (-1, 1), limits, strict=True):
            outer = ends[curved]
            for knots in (x, y):
                reach = np.ones(len(sizes))
                with np.errstate(over="ignore"):
                    reach[curved] = np.abs(knots[outer] - knots[outer - sign * inward])
                tails.append(sign * np.clip(reach, 5e-324, 1e308))
            tails.append(limit)
        return cls(starts, x, y, *tails)

    def check(self, used: np.ndarray) -> None:
        sizes = np.diff(self.starts)
        fits = len(sizes) == len(used) and self.x.shape == self.y.shape == (self.starts[-1],)
        if not fits or self.starts[0] or (sizes < used).any():
            raise ValueError("a piecewise map's knots do not match its series")
        inner = np.ones(len(self.x) + 1, bool)
        inner[self.starts] = False
        ordered = (self.x[1:] > self.x[:-1]) & (self.y[1:] >= self.y[:-1])
        finite = np.isfinite(self.x).all() and np.isfinite(self.y).all()
        if not finite or not ordered[inner[1:-1]].all() or np.isnan(self.table).any():
            raise ValueError("a piecewise map's knots must be finite and increasing")

    def apply(self, values: Floats, segments: Ints, inverse: bool) -> None:
        x, y = (self.y, self.x) if inverse else (self.x, self.y)
        interpolate(values, segments, self.starts, x, y, self.table, inverse)

    def sql(self, x: str, steps: Steps, inverse: bool) -> str:
        xs, ys = (self.y, self.x) if inverse else (self.x, self.y)
        return piecewise_sql(x, steps, self.starts, xs, ys, self.table, inverse)

    def describe(self, series: int) -> dict[str, float]:
        return {"knots": int(self.starts[series + 1] - self.starts[series])}

    def to_json(self) -> dict[str, Any]:
        knots = {"starts": self.starts.tolist(), "x": self.x.tolist(), "y": self.y.tolist()}
        return super().to_json() | knots

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        tails = (np.array(data[field], float) for field in cls.fields)
        return cls(np.array(data["starts"]), data["x"], data["y"], *tails)
