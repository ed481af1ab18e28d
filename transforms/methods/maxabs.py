"""The `maxabs` method, which scales into [-1, 1] and keeps zeros."""

from ducknorm.transforms.maps import Affine
from ducknorm.transforms.methods.base import Method, Promise, Stage


def maxabs() -> Method:
    """x / the largest absolute value."""
    stage = Stage(lambda summary: Affine(scale=summary.largest))
    return Method((stage,), Promise(bounds=(-1, 1)), linear=True)
