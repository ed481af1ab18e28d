"""The `minmax` method, which scales into a given range."""

import math

from ducknorm.transforms.maps import Affine
from ducknorm.transforms.methods.base import Method, Promise, Stage
from ducknorm.transforms.summaries.summary import Summary


def minmax(range: tuple[float, float] = (0, 1)) -> Method:
    """(x - min) / (max - min), stretched to `range`."""
    start, stop = range
    width = float(stop - start)
    if not 0 < width < math.inf:
        raise ValueError("range needs a finite lower and upper end, in that order, like [-1, 1]")
    while start + width > stop:  # rounding must not carry the maximum out of the range
        width = math.nextafter(width, 0)

    def fit(summary: Summary) -> Affine:
        return Affine.spanning(summary.low, summary.low, summary.high, width, start)

    return Method((Stage(fit),), Promise(bounds=(start, stop)), linear=True, shiftable=True)
