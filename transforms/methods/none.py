from ducknorm.transforms.methods.base import Method


def none() -> Method:
    """Pass the column through."""
    return Method((), linear=True)
