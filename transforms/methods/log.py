"""The `log` method, for long right tails."""

import numpy as np

from ducknorm.transforms.kernels.jit import HUGE, Floats
from ducknorm.transforms.maps import Affine, Log, Map
from ducknorm.transforms.methods.base import Method, Stage
from ducknorm.transforms.methods.zscore import unskewing
from ducknorm.transforms.summaries.summary import Needs, Summary

_MARGIN = 100  # how far below a positive column's minimum later values still get a true logarithm


def log(standardize: bool = True) -> Method:
    """ln(x). Below a floor the curve follows its tangent, so zeros and negatives stay finite."""

    def fit(summary: Summary) -> list[Map]:
        floor = np.where(summary.low > 0, summary.low / _MARGIN, _least_size(summary))
        pivot = pivot_for(summary, summary.largest) if standardize else np.ones(len(summary))
        return [Affine(scale=pivot), Log(np.maximum(floor / pivot, 5e-324))]

    return unskewing(Stage(fit, Needs(smallest=True)), standardize)


def pivot_for(summary: Summary, typical: Floats) -> Floats:
    """Return a divisor that brings a positive column near 1, where its log keeps most digits."""
    return np.where(summary.low > summary.high * 1e-100, typical, 1)


def _least_size(summary: Summary) -> Floats:
    """Return the smallest positive value; failing that, the largest magnitude; failing that, 1."""
    fallback = np.where(summary.largest > 0, np.minimum(summary.largest, HUGE), 1)
    return np.where(summary.high > 0, np.minimum(summary.smallest_positive, HUGE), fallback)
