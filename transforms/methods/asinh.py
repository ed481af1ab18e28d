"""The `asinh` method, for long tails on both sides of zero."""

from typing import Literal

import numpy as np

from ducknorm.transforms.maps import Affine, Asinh, Map
from ducknorm.transforms.methods.base import Method, Stage
from ducknorm.transforms.methods.zscore import unskewing
from ducknorm.transforms.summaries.summary import Needs, Summary


def asinh(scale: float | Literal["auto"] = 1, standardize: bool = True) -> Method:
    """asinh(x / scale): straight near zero, logarithmic far from it."""
    if scale != "auto" and not 0 < scale < np.inf:
        raise ValueError("scale must be a positive number, or auto")

    def fit(summary: Summary) -> list[Map]:
        if scale != "auto":
            return [Affine(scale=scale), Asinh()]
        typical = np.maximum(np.abs(summary.quantile(0.25)), np.abs(summary.quantile(0.75))) / 2
        typical = np.where(typical > 0, typical, summary.sd())
        return [Affine(scale=np.maximum(typical, summary.largest * 1e-300)), Asinh()]

    needs = Needs(spread=True, ranks=True, pins=(0.25, 0.75)) if scale == "auto" else Needs()
    return unskewing(Stage(fit, needs), standardize)
