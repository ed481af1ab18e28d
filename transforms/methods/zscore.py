"""The `zscore` method, which is also the last stage of the unskewing methods."""

from typing import Literal

import numpy as np

from ducknorm.transforms.maps import Affine, Map, Tails
from ducknorm.transforms.methods.base import Method, Promise, Stage
from ducknorm.transforms.summaries.summary import Needs, Summary

# A knee at the fitted extreme itself would bend the next ordinary record value.
_KNEE = 2


def zscore(ddof: Literal[0, 1] = 0, soft_tails: bool = False) -> Method:
    """(x - mean) / sd. With `soft_tails`, values far outside the fitted range grow slowly."""

    def fit(summary: Summary) -> list[Map]:
        # A sample sd can exceed the largest float; the population sd cannot.
        sd = summary.sd()
        gain = np.sqrt(np.maximum(summary.count - ddof, 1) / np.maximum(summary.count, 1))
        unit = np.where(sd > 0, sd, np.inf)
        scaling = Affine(summary.mean, sd, gain, -summary.mean_rest / unit * gain)
        if not soft_tails:
            return [scaling]
        ends = np.array([summary.low, summary.high])
        low, high = (ends / 2 - summary.mean / 2 - summary.mean_rest / 2) / unit * 2
        return [scaling, Tails(_KNEE * low, _KNEE * high)]

    stage = Stage(fit, Needs(spread=True), standardizes=True)
    return Method((stage,), Promise(ddof=ddof), linear=not soft_tails, shiftable=True)


def unskewing(stage: Stage, standardize: bool, shiftable: bool = False) -> Method:
    """Build a method from a curve that aims at normality, followed by `zscore` if asked."""
    stages = (stage, *zscore().stages) if standardize else (stage,)
    promise = Promise(ddof=0 if standardize else None, near_normal=True)
    return Method(stages, promise, shiftable=shiftable)
