"""The map that slows values far outside the fitted range."""

import numpy as np
from numpy.typing import ArrayLike

from ducknorm.transforms.kernels.jit import Floats, Ints, kernel
from ducknorm.transforms.maps.base import Map
from ducknorm.transforms.sql.expressions import Steps


class Tails(Map):
    """Changes nothing between the knees. `d` past one, a value has moved on by `ln(1 + d)`."""

    kind = "tails"
    fields = ("low_knee", "high_knee")

    def __init__(self, low_knee: ArrayLike, high_knee: ArrayLike) -> None:
        super().__init__(low_knee, high_knee)

    def check(self, used: np.ndarray) -> None:
        super().check(used)
        if (self["low_knee"] > self["high_knee"])[used].any():
            raise ValueError("a tails map's knees are out of order")

    def apply(self, values: Floats, segments: Ints, inverse: bool) -> None:
        _tails(values, segments, self.table, inverse)

    def sql(self, x: str, steps: Steps, inverse: bool) -> str:
        low, high = (steps.parameter(self[field]) for field in self.fields)
        slowed = "(exp({}) - 1)" if inverse else "ln(1 + ({}))"
        return (
            f"CASE WHEN {x} > {high} THEN {high} + {slowed.format(f'{x} - {high}')} "
            f"WHEN {x} < {low} THEN {low} - {slowed.format(f'{low} - {x}')} ELSE {x} END"
        )

    def describe(self, series: int) -> dict[str, float]:
        return {}


@kernel
def _tails(values: Floats, segments: Ints, table: Floats, inverse: bool) -> None:
    for r in range(len(segments)):
        segment, row = values[segments[r, 0] : segments[r, 1]], table[segments[r, 2]]
        low, high = row[0], row[1]
        strays = 0
        for i in range(len(segment)):
            strays += (segment[i] < low) | (segment[i] > high)
        for i in range(len(segment) if strays else 0):
            x = segment[i]
            if x < low or x > high:
                knee = low if x < low else high
                excess = np.expm1(abs(x - knee)) if inverse else np.log1p(abs(x - knee))
                segment[i] = knee + np.copysign(excess, x - knee)
