"""The `none` method, which leaves a column unchanged."""

from ducknorm.transforms.methods.base import Method


def none() -> Method:
    """Pass the column through."""
    return Method((), linear=True, passes_shift=True)
