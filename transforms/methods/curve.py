"""The `curve` method, which applies a given increasing curve."""

import numpy as np

from ducknorm.transforms.maps import Piecewise
from ducknorm.transforms.methods.base import Method, Stage
from ducknorm.transforms.summaries.summary import Summary


def curve(x: list[float], y: list[float]) -> Method:
    """Straight lines through given points. This is how `monotone` pins what it learned."""
    increasing = all(np.isfinite(v).all() and (np.diff(v) > 0).all() for v in (x, y))
    if len(x) < 2 or len(x) != len(y) or not increasing:
        raise ValueError("x and y must be increasing lists of the same length, at least 2")

    def fit(summary: Summary) -> Piecewise:
        size = len(summary)
        return Piecewise.through(np.arange(size + 1) * len(x), np.tile(x, size), np.tile(y, size))

    return Method((Stage(fit),))
