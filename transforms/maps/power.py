"""The bend that Box-Cox and Yeo-Johnson put on a logarithm."""

from typing import Self

import numpy as np

from ducknorm.transforms.kernels.jit import Floats, Ints, inline, kernel
from ducknorm.transforms.maps.base import Map
from ducknorm.transforms.sql.expressions import Steps
from ducknorm.transforms.sql.quoting import clipped


class Power(Map):
    """`(exp(k u) - 1) / k`, where `k` is `lambda` for positive `u` and `left_lambda` otherwise.

    Outside `start` and `stop` it follows its tangent. That replaces the textbook curve's
    asymptote, so that every output has an inverse.
    """

    kind = "power"
    fields = ("lambda", "left_lambda", "start", "stop")

    @classmethod
    def over(cls, right: Floats, left: Floats, low: Floats, high: Floats) -> Self:
        """Build a map for `low` to `high`, whose tangent takes over half way to an asymptote."""
        # An exponent too small to bend the data would only cost digits in `exp(k u) - 1`.
        right, left = (np.where(np.abs(k) * (high - low) < 1e-5, 0.0, k) for k in (right, left))
        with np.errstate(divide="ignore"):
            start = np.minimum(low, 0) - np.where(left > 0, np.log(2), 50) / np.abs(left)
            stop = np.maximum(high, 0) + np.where(right < 0, np.log(2), 50) / np.abs(right)
        return cls(right, left, np.maximum(start, -1e4), np.minimum(stop, 1e4))

    def apply(self, values: Floats, segments: Ints, inverse: bool) -> None:
        _power(values, segments, self.table, inverse)

    def sql(self, x: str, steps: Steps, inverse: bool) -> str:
        right, left, start, stop = (steps.parameter(self[field]) for field in self.fields)
        k = steps.let(f"CASE WHEN {x} < 0 THEN {left} ELSE {right} END")

        def bend(u: str) -> str:
            return f"(CASE WHEN {k} = 0 THEN {u} ELSE (exp({k} * {u}) - 1) / {k} END)"

        if not inverse:
            u = steps.let(clipped(x, start, stop))
            return f"{bend(u)} + ({x} - {u}) * exp({k} * {u})"
        edge = steps.let(f"CASE WHEN {x} < 0 THEN {start} ELSE {stop} END")
        return (
            f"CASE WHEN abs({x}) > abs({bend(edge)}) "
            f"THEN {edge} + ({x} - {bend(edge)}) / exp({k} * {edge}) "
            f"WHEN {k} = 0 THEN {x} ELSE ln(1 + {k} * {x}) / {k} END"
        )

    def describe(self, series: int) -> dict[str, float]:
        return {"lambda": float(self["lambda"][series])}


@inline
def bend(u: float, k: float) -> float:
    return u if k == 0 else (np.exp(k * u) - 1) / k


@kernel
def _power(values: Floats, segments: Ints, table: Floats, inverse: bool) -> None:
    for r in range(len(segments)):
        segment, row = values[segments[r, 0] : segments[r, 1]], table[segments[r, 2]]
        right, left, start, stop = row[0], row[1], row[2], row[3]
        first, last = bend(start, left), bend(stop, right)
        for i in range(len(segment)):
            x = segment[i]
            k = row[np.uint64(x < 0)]  # a branch here would be mispredicted half the time
            if inverse:
                if x < first or x > last:
                    edge, reached = (start, first) if x < 0 else (stop, last)
                    segment[i] = edge + (x - reached) / np.exp(k * edge)
                else:
                    segment[i] = x if k == 0 else np.log(1 + k * x) / k
            elif x < start or x > stop:
                edge, reached = (start, first) if x < 0 else (stop, last)
                segment[i] = reached + (x - edge) * np.exp(k * edge)
            else:
                segment[i] = bend(x, k)
