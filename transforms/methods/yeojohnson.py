"""The `yeojohnson` method, for skewed columns of any sign."""

import numpy as np

from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.kernels.segments import bundles
from ducknorm.transforms.kernels.threads import in_threads
from ducknorm.transforms.maps import Affine, Map, Power, SignedLog
from ducknorm.transforms.methods.base import Method, Stage
from ducknorm.transforms.methods.power_fit import best_rescalings
from ducknorm.transforms.methods.power_robust import robust_method, robust_power
from ducknorm.transforms.methods.zscore import unskewing
from ducknorm.transforms.summaries.summary import Needs, Summary

_POINTS = 128  # sketch points in the search: more refine the fit, and slow each of its trials
_ROBUST_POINTS = 512  # telling outliers from the bulk needs finer tails


def yeojohnson(standardize: bool = True, robust: bool = False) -> Method:
    """The Yeo-Johnson power of a column that is first moved and rescaled to suit it."""
    needs = Needs(ranks=True, pins=(0.25, 0.5, 0.75), points=4 * _ROBUST_POINTS)
    if robust:
        return robust_method(Stage(_fit_robust, needs), standardize, shiftable=True)
    return unskewing(Stage(_fit, needs), standardize, shiftable=True)


def _quartiles(summary: Summary) -> Floats:
    return np.stack([summary.quantile(p) for p in (0.25, 0.5, 0.75)], axis=1)


def _logs(values: Floats, center: Floats, scale: Floats) -> Floats:
    rescaled = (values / 2 - center / 2) / scale * 2
    return np.sign(rescaled) * np.log1p(np.abs(rescaled))


def _fit(summary: Summary) -> list[Map]:
    sample = summary.sketch.thinned(_POINTS)
    quartiles = _quartiles(summary)
    scores = Distribution("norm", {}).ppf(sample.mid_ranks())
    inputs = sample.values, sample.weights(), scores

    def search(part: slice) -> Floats:
        return best_rescalings(*inputs, sample.starts[part.start : part.stop + 1], quartiles[part])

    center, scale, k = np.concatenate(in_threads(search, bundles(sample.sizes, 2048))).T
    low, high = _logs(summary.low, center, scale), _logs(summary.high, center, scale)
    return [Affine(center, scale), SignedLog(), Power.over(k, k - 2, low, high)]


def _fit_robust(summary: Summary) -> list[Map]:
    sample = summary.sketch.thinned(_ROBUST_POINTS)
    lower, center, upper = _quartiles(summary).T
    half_range = summary.high / 2 - summary.low / 2
    scale = np.where(upper > lower, (upper / 2 - lower / 2) / 1.349 * 2, half_range)
    scale = np.clip(scale, np.maximum(half_range * 1e-12, 1e-300), 1e308)
    logs = _logs(sample.values, np.repeat(center, sample.sizes), np.repeat(scale, sample.sizes))
    return [Affine(center, scale), SignedLog(), robust_power(logs, sample, 2.0)]
