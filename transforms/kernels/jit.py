"""How kernels are compiled, and the array types that they take."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

F = TypeVar("F", bound=Callable[..., Any])

HUGE = 1e290  # beyond this, values are halved before subtracting, against overflow
_COMMON: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER: dict[str, Any] = {**_COMMON, "no_cpython_wrapper": True}


def kernel(function: F) -> F:
    """Compile a loop that releases the GIL and is cached on disk."""
    return cast(F, numba.njit(nogil=True, cache=True, **_COMMON)(function))


def inline(function: F) -> F:
    """Compile a helper that disappears into the kernels that call it."""
    return cast(F, numba.njit(forceinline=True, fastmath=False, **_HELPER)(function))


def summing(function: F) -> F:
    """Compile a helper whose sums may be regrouped, which lets them use vector instructions."""
    return cast(F, numba.njit(fastmath={"reassoc"}, **_HELPER)(function))


@inline
def safe_unit(magnitude: float) -> float:
    """Return a factor that keeps differences of numbers this large finite, and loses no digits."""
    return 0.5 if abs(magnitude) > HUGE else 1.0


@inline
def share_between(value: float, low: float, high: float) -> float:
    """Return the share of the way from `low` to `high` at which `value` is, without overflow."""
    unit = safe_unit(high - low)
    return (value * unit - low * unit) / (high * unit - low * unit)


@inline
def last_at_most(ordered: Floats, value: float) -> int:
    """Return the index of the last element that is at most `value`, or 0."""
    at, left = 0, len(ordered)
    while left > 1:
        half = left >> 1
        if ordered[at + half] <= value:
            at += half
        left -= half
    return at
