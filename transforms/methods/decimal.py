"""The `decimal` method, which scales by a power of ten."""

import numpy as np

from ducknorm.transforms.maps import Affine
from ducknorm.transforms.methods.base import Method, Promise, Stage
from ducknorm.transforms.summaries.summary import Summary

# Parsed rather than computed, so that 0.001 in the data equals its power of ten.
_POWERS = np.array([float(f"1e{j}") for j in range(-323, 309)])


def decimal() -> Method:
    """x / 10^j, with j the smallest integer that brings every absolute value under 1."""

    def fit(summary: Summary) -> Affine:
        above = np.searchsorted(_POWERS, summary.largest, side="right")
        beyond = above == len(_POWERS)  # 10^309 is no float, so its last 10 goes into the gain
        scale = np.where(summary.largest > 0, _POWERS[above - beyond], 1)
        return Affine(scale=scale, gain=np.where(beyond, 0.1, 1))

    return Method((Stage(fit),), Promise(bounds=(-1, 1)), linear=True)
