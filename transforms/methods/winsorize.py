"""The `winsorize` method, which clips or flattens the tails."""

from ducknorm.transforms.maps import Clip
from ducknorm.transforms.methods.base import Method, Stage
from ducknorm.transforms.summaries.summary import Needs, Summary


def winsorize(lower: float = 0.01, upper: float = 0.99, slope: float = 0) -> Method:
    """Clip at two quantiles. With a `slope` the tails are only flattened, and can be inverted."""
    if not 0 <= slope < 1:
        raise ValueError("slope must be at least 0 and below 1")
    if not 0 <= lower < upper <= 1:
        raise ValueError("lower and upper are quantiles, so 0 <= lower < upper <= 1")

    def fit(summary: Summary) -> Clip:
        return Clip(summary.quantile(lower), summary.quantile(upper), slope)

    return Method((Stage(fit, Needs(ranks=True, pins=(lower, upper))),), passes_shift=True)
