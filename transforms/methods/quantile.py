"""The `quantile` method, which gives a column any target distribution."""

import numpy as np

from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.maps import Piecewise
from ducknorm.transforms.methods.base import Method, Promise, Stage
from ducknorm.transforms.summaries.summary import Needs, Summary


def quantile(distribution: str = "norm", **parameters: float) -> Method:
    """Inverse transform sampling: the target's quantile at each value's mid-rank."""
    target = Distribution(distribution, parameters)

    def fit(summary: Summary) -> Piecewise:
        knots = summary.sketch.thinned(summary.knot_budget()).with_shoulders()
        heights = target.ppf(knots.mid_ranks())
        # A numerical PPF can wobble where it is nearly flat.
        falls = np.flatnonzero(heights[1:] < heights[:-1]) + 1
        series = np.searchsorted(knots.starts, falls, side="right") - 1
        for s in np.unique(series[falls > knots.starts[series]]):
            own = heights[knots.starts[s] : knots.starts[s + 1]]
            np.maximum.accumulate(own, out=own)
        return Piecewise.through(knots.starts, knots.values, heights, target.support)

    bounds = target.support if np.isfinite(target.support).any() else None
    promise = Promise(bounds=bounds, distribution=(distribution, parameters))
    return Method((Stage(fit, Needs(ranks=True)),), promise, shiftable=True)
