"""The `boxcox` method, for skewed positive columns."""

import numpy as np

from ducknorm.transforms.maps import Affine, Log, Map, Power
from ducknorm.transforms.methods.base import Method, Stage
from ducknorm.transforms.methods.log import pivot_for
from ducknorm.transforms.methods.power_fit import best_lambdas
from ducknorm.transforms.methods.power_robust import robust_method, robust_power
from ducknorm.transforms.methods.zscore import unskewing
from ducknorm.transforms.summaries.summary import Needs, Summary

_POINTS = 512  # sketch points in the likelihood: more refine lambda, and slow its search


def boxcox(standardize: bool = True, robust: bool = False) -> Method:
    """The Box-Cox power of a positive column, by maximum likelihood."""

    def fit(summary: Summary) -> list[Map]:
        sample = summary.sketch.thinned(_POINTS)
        pivot = pivot_for(summary, summary.quantile(0.5))
        logs = np.log(sample.values / np.repeat(pivot, sample.sizes))
        if robust:
            power = robust_power(logs, sample, 0.0)
        else:
            lambdas = best_lambdas(logs, sample.weights(), sample.starts, 0.0)
            low, high = np.log(summary.low / pivot), np.log(summary.high / pivot)
            power = Power.over(lambdas, lambdas, low, high)
        maps = [Affine(scale=pivot), Log(5e-324), power]
        return maps if standardize else [*maps, _textbook_units(power["lambda"], np.log(pivot))]

    stage = Stage(fit, Needs(ranks=True, positive=True, pins=(0.5,), points=4 * _POINTS))
    return robust_method(stage, standardize) if robust else unskewing(stage, standardize)


def _textbook_units(k: np.ndarray, log_pivot: np.ndarray) -> Affine:
    """Undo the rescaling, unless (x^k - 1) / k would then overflow or lose its digits."""
    log_pivot = np.where((k * log_pivot > -14) & (k * log_pivot < 300), log_pivot, 0)
    shift = np.where(k == 0, log_pivot, np.expm1(k * log_pivot) / np.where(k == 0, 1, k))
    return Affine(gain=np.exp(k * log_pivot), shift=shift)
