"""The `robust` method, which centers and scales by quartiles."""

import numpy as np

from ducknorm.transforms.maps import Affine
from ducknorm.transforms.methods.base import Method, Stage
from ducknorm.transforms.summaries.summary import Needs, Summary


def robust() -> Method:
    """(x - median) / IQR. Where ties leave no IQR, the sd stands in."""
    return Method((by_quartiles(),), linear=True, shiftable=True)


def by_quartiles(gain: float = 1) -> Stage:
    def fit(summary: Summary) -> Affine:
        lower, upper = summary.quantile(0.25), summary.quantile(0.75)
        tied = lower == upper
        lower, upper = np.where(tied, 0, lower), np.where(tied, summary.sd(), upper)
        return Affine.spanning(summary.quantile(0.5), lower, upper, gain)

    return Stage(fit, Needs(spread=True, ranks=True, pins=(0.25, 0.5, 0.75)))
