"""The `zscore` method, which is also the last stage of the unskewing methods."""

from typing import Literal

import numpy as np

from ducknorm.transforms.maps import Affine
from ducknorm.transforms.methods.base import Method, Promise, Stage
from ducknorm.transforms.summaries.summary import Needs, Summary


def zscore(ddof: Literal[0, 1] = 0) -> Method:
    """(x - mean) / sd."""

    def fit(summary: Summary) -> Affine:
        # A sample sd can exceed the largest float; the population sd cannot.
        sd = summary.sd()
        gain = np.sqrt(np.maximum(summary.count - ddof, 1) / np.maximum(summary.count, 1))
        shift = -summary.mean_rest / np.where(sd > 0, sd, np.inf) * gain
        return Affine(summary.mean, sd, gain, shift)

    stage = Stage(fit, Needs(spread=True))
    return Method((stage,), Promise(ddof=ddof), linear=True, shiftable=True)


def unskewing(stage: Stage, standardize: bool, shiftable: bool = False) -> Method:
    """Build a method from a curve that aims at normality, followed by `zscore` if asked."""
    stages = (stage, *zscore().stages) if standardize else (stage,)
    promise = Promise(ddof=0 if standardize else None, near_normal=True)
    return Method(stages, promise, shiftable=shiftable)
