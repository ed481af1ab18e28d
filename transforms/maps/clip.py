"""Clipping, hard or soft."""

from numpy.typing import ArrayLike

from ducknorm.transforms.kernels.jit import Floats, Ints, kernel
from ducknorm.transforms.maps.base import Map
from ducknorm.transforms.sql.expressions import Steps
from ducknorm.transforms.sql.quoting import clipped


class Clip(Map):
    """Clips at `lower` and `upper`, leaving a value past them the share `slope` of its distance.

    With a slope of 0 nothing is left to undo, so the inverse leaves values as they are.
    """

    kind = "clip"
    fields = ("lower", "upper", "slope")

    def __init__(self, lower: ArrayLike, upper: ArrayLike, slope: ArrayLike = 0) -> None:
        super().__init__(lower, upper, slope)

    def apply(self, values: Floats, segments: Ints, inverse: bool) -> None:
        _clip(values, segments, self.table, inverse)

    def sql(self, x: str, steps: Steps, inverse: bool) -> str:
        lower, upper, slope = (steps.parameter(self[field]) for field in self.fields)
        factor = f"coalesce(1 / nullif({slope}, 0), 1)" if inverse else slope
        held = steps.let(clipped(x, lower, upper))
        moved = f"({held} / 2 + ({x} / 2 - {held} / 2) * {factor}) * 2"
        return f"CASE WHEN {held} = {x} THEN {x} ELSE {moved} END"


@kernel
def _clip(values: Floats, segments: Ints, table: Floats, inverse: bool) -> None:
    for r in range(len(segments)):
        segment, row = values[segments[r, 0] : segments[r, 1]], table[segments[r, 2]]
        lower, upper, slope = row[0], row[1], row[2]
        if inverse and slope == 0:
            continue
        factor = 1 / slope if inverse else slope
        for i in range(len(segment)):
            x = segment[i]
            held = lower if x < lower else upper if x > upper else x
            moved = (held / 2 + (x / 2 - held / 2) * factor) * 2  # in halves, against overflow
            segment[i] = held if held == x or slope == 0 else moved
