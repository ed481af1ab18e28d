"""The affine map, which centers and scales."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ducknorm.transforms.kernels.jit import HUGE, Floats, Ints, kernel, safe_unit
from ducknorm.transforms.maps.base import Map
from ducknorm.transforms.sql.expressions import Steps


class Affine(Map):
    """`(x - center) / scale * gain + shift`. A scale of 0 is taken as 1.

    Dividing, rather than multiplying by a reciprocal, is what makes `minmax` end on exactly 1.
    """

    kind = "affine"
    fields = ("center", "scale", "gain", "shift")

    def __init__(
        self, center: ArrayLike = 0, scale: ArrayLike = 1, gain: ArrayLike = 1, shift: ArrayLike = 0
    ) -> None:
        super().__init__(center, np.where(np.equal(scale, 0), 1, scale), gain, shift)

    @classmethod
    def spanning(
        cls, center: Floats, low: Floats, high: Floats, gain: float = 1, shift: float = 0
    ) -> Self:
        """Build a map with `high - low` as its scale, even where that difference overflows."""
        unit = np.where(high / 2 - low / 2 > HUGE, 0.5, 1.0)
        return cls(center, high * unit - low * unit, gain * unit, shift)

    def check(self, used: np.ndarray) -> None:
        super().check(used)
        if (self.table[used, 1:3] <= 0).any():
            raise ValueError("an affine map needs a positive scale and gain")

    def apply(self, values: Floats, segments: Ints, inverse: bool) -> None:
        _affine(values, segments, self.table, inverse)

    def sql(self, x: str, steps: Steps, inverse: bool) -> str:
        center, scale, gain, shift = (steps.parameter(self[field]) for field in self.fields)
        if (np.abs(self["center"]) > HUGE).any():
            if inverse:
                return f"(({x} - {shift}) / {gain} * ({scale} / 2) + {center} / 2) * 2"
            return f"({x} / 2 - {center} / 2) / ({scale} / 2) * {gain} + {shift}"
        if inverse:
            return f"({x} - {shift}) / {gain} * {scale} + {center}"
        return f"({x} - {center}) / {scale} * {gain} + {shift}"

    def describe(self, series: int) -> dict[str, float]:
        center, scale, gain, shift = self.table[series].tolist()
        return {"center": center - shift / gain * scale, "scale": scale / gain}


@kernel
def _affine(values: Floats, segments: Ints, table: Floats, inverse: bool) -> None:
    for r in range(len(segments)):
        segment, row = values[segments[r, 0] : segments[r, 1]], table[segments[r, 2]]
        unit = safe_unit(row[0])
        center, scale, gain, shift = row[0] * unit, row[1] * unit, row[2], row[3]
        if inverse:
            for i in range(len(segment)):
                segment[i] = ((segment[i] - shift) / gain * scale + center) * (1 / unit)
        else:
            for i in range(len(segment)):
                segment[i] = (segment[i] * unit - center) / scale * gain + shift
