"""The statistics behind our expectations. Each raises ValueError where it has no meaning."""

import math
import warnings

import numpy as np
from scipy import special, stats

from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.kernels.jit import Floats

P_VALUE_TESTS = ("shapiro", "anderson", "dagostino")
SHAPE_TESTS = ("skew", "kurtosis")
TESTED_VALUES = 5_000  # Shapiro-Wilk's p-value is not reliable beyond this
FEWEST_VALUES = 8  # D'Agostino's test is undefined below this


def normality(values: Floats, test: str) -> float:
    """A p-value, or the skew or excess kurtosis."""
    z = _standardized(_checked(values, FEWEST_VALUES))
    if test in SHAPE_TESTS:
        squares = z * z
        return float(np.mean(squares * z) if test == "skew" else np.mean(squares * squares) - 3)
    if len(z) > TESTED_VALUES:
        sample = np.random.default_rng(0).choice(z, TESTED_VALUES, replace=False)
        z = _standardized(_checked(sample, 2))
    if test == "anderson":
        return _anderson_darling(np.sort(z))
    with warnings.catch_warnings(action="ignore"):  # about small samples
        return float((stats.shapiro if test == "shapiro" else stats.normaltest)(z).pvalue)


def distance(values: Floats, target: Distribution, standardize: bool) -> float:
    """The largest gap between the values' mid-ranks and the target's CDF, so ties cost nothing."""
    values = _checked(values, 2)
    values = _standardized(values) if standardize else values
    distinct, counts = np.unique(values, return_counts=True)
    mid_ranks = (np.cumsum(counts) - counts / 2) / len(values)
    return float(np.abs(mid_ranks - target.cdf(distinct)).max())


def sampling_gap(count: int, risk: float) -> float:
    """A distance that a true sample exceeds with at most this risk (Dvoretzky-Kiefer-Wolfowitz)."""
    return math.sqrt(math.log(2 / risk) / (2 * max(count, 1)))


def _checked(values: Floats, fewest: int) -> Floats:
    values = values[~np.isnan(values)]
    if len(values) < fewest:
        raise ValueError(f"it has {len(values)} values, and the test needs {fewest}")
    if np.isinf(values).any():
        raise ValueError("it holds infinities")
    if values.min() == values.max():
        raise ValueError("it is constant")
    return values


def _standardized(values: Floats) -> Floats:
    scaled = np.ldexp(values, -np.frexp(np.abs(values).max())[1])
    moved = scaled - scaled[0]
    return (moved - moved.mean()) / moved.std()


def _anderson_darling(z: Floats) -> float:
    """The p-value for an estimated mean and sd, after D'Agostino and Stephens (1986)."""
    n = len(z)
    z = z * math.sqrt((n - 1) / n)
    logs = special.log_ndtr(z) + special.log_ndtr(-z[::-1])
    a = min((-n - np.mean((2 * np.arange(n) + 1) * logs)) * (1 + 0.75 / n + 2.25 / n**2), 100)
    if a >= 0.6:
        return math.exp(1.2937 - 5.709 * a + 0.0186 * a * a)
    if a >= 0.34:
        return math.exp(0.9177 - 4.279 * a - 1.38 * a * a)
    if a >= 0.2:
        return 1 - math.exp(-8.318 + 42.796 * a - 59.938 * a * a)
    return 1 - math.exp(-13.436 + 101.14 * a - 223.73 * a * a)
