"""Power fits that make the bulk of a column normal and leave its outliers outlying.

The estimator is the reweighted maximum likelihood of Raymaekers and Rousseeuw, "Transforming
variables to central normality", Machine Learning (2021).
"""

import numpy as np

from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.maps import Power
from ducknorm.transforms.methods.base import Method, Stage
from ducknorm.transforms.methods.power_fit import best_lambdas
from ducknorm.transforms.methods.robust import by_quartiles
from ducknorm.transforms.summaries.sketch import Sketch

_GRID = np.linspace(-4, 6, 101)[:, None] + 1e-9  # never exactly 0 or 2, where the formula divides
_INLIER = 2.5758  # the normal 99.5% quantile
_NORMAL_IQR = 1.349


def robust_method(stage: Stage, standardize: bool, shiftable: bool = False) -> Method:
    """Build a method that standardizes by quartiles, since outliers would set the mean and sd."""
    stages = (stage, by_quartiles(_NORMAL_IQR)) if standardize else (stage,)
    return Method(stages, shiftable=shiftable)


def robust_power(logs: Floats, sample: Sketch, gap: float) -> Power:
    weights, ranks = sample.weights(), sample.mid_ranks()
    fits = np.tile([1.0, 0.0, 0.0], (len(sample.sizes), 1))
    for s in np.flatnonzero(sample.sizes > 1):
        own = slice(sample.starts[s], sample.starts[s + 1])
        with np.errstate(all="ignore"):
            fits[s] = _reweighted(logs[own], weights[own], ranks[own], gap)
    k, low, high = fits.T
    return Power.over(k, k - gap, low, high)


def _reweighted(u: Floats, weights: Floats, ranks: Floats, gap: float) -> tuple[float, ...]:
    """Return lambda, and the range of the points that it was fitted to."""
    rectified = _rectified(u, np.interp([0.25, 0.75], ranks, u), gap)
    standardized = _standardized(rectified, weights, ranks)
    misses = (standardized - Distribution("norm", {}).ppf(ranks)) / 0.5
    bisquare = np.where(np.abs(misses) < 1, 1 - (1 - misses**2) ** 3, 1)
    residuals = standardized[np.argmin(bisquare @ weights)]
    for _ in range(2):
        inliers = np.abs(residuals) <= _INLIER
        inliers |= inliers.sum() < 3
        kept = u[inliers]
        k = best_lambdas(kept, weights[inliers], np.array([0, len(kept)]), gap)[0]
        residuals = _standardized(_bent(u, np.array([[k + 1e-9]]), gap), weights, ranks)[0]
    return k, kept[0], kept[-1]


def _bent(u: Floats, k: Floats, gap: float) -> Floats:
    exponent = np.where(u < 0, k - gap, k)
    return np.expm1(exponent * u) / exponent


def _rectified(u: Floats, quartiles: Floats, gap: float) -> Floats:
    """Return the curve for each grid lambda, straight past the quartile where it compresses."""
    edge = np.where(_GRID < 1, np.minimum(u, quartiles[1]), np.maximum(u, quartiles[0]))
    original = _bent(u, np.ones((1, 1)), gap)
    slope = np.exp((_GRID - 1) * edge)
    return _bent(edge, _GRID, gap) + (original - _bent(edge, np.ones((1, 1)), gap)) * slope


def _standardized(rows: Floats, weights: Floats, ranks: Floats) -> Floats:
    """Standardize each increasing row by its Huber location and scale."""
    lower, middle, upper = np.minimum(np.searchsorted(ranks, [0.25, 0.5, 0.75]), len(ranks) - 1)
    center = rows[:, [middle]]
    scale = (rows[:, [upper]] - rows[:, [lower]]) / _NORMAL_IQR
    share = (weights / weights.sum())[:, None]
    for _ in range(5):
        pulled = np.clip((rows - center) / scale, -1.5, 1.5)
        center = center + scale * (pulled @ share) / 0.8664  # P(|z| < 1.5)
        scale = scale * np.sqrt(pulled**2 @ share / 0.7785)  # E[clip(z, -1.5, 1.5)^2]
    return (rows - center) / scale
