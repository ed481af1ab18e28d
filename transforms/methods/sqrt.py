"""The `sqrt` method, for mild skew."""

from ducknorm.transforms.maps import SignedRoot
from ducknorm.transforms.methods.base import Method, Stage
from ducknorm.transforms.methods.zscore import unskewing


def sqrt(standardize: bool = True) -> Method:
    """The square root, mirrored for negative values."""
    return unskewing(Stage(lambda summary: SignedRoot()), standardize)
