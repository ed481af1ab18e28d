"""Fixed curves that pull in a long tail. Each is defined on every real number."""

import numpy as np
from numpy.typing import ArrayLike

from ducknorm.transforms.kernels.jit import Floats, Ints, inline, kernel
from ducknorm.transforms.maps.base import Map
from ducknorm.transforms.sql.expressions import Steps

_SIGNED_LOG, _SIGNED_ROOT, _ASINH = range(3)


class Log(Map):
    """`ln(x)` down to `floor`, then its tangent down to 0, then a mirrored logarithm."""

    kind = "log"
    fields = ("floor",)

    def __init__(self, floor: ArrayLike) -> None:
        super().__init__(floor)

    def check(self, used: np.ndarray) -> None:
        super().check(used)
        if (self.table[used] <= 0).any():
            raise ValueError("a log map needs a positive floor")

    def apply(self, values: Floats, segments: Ints, inverse: bool) -> None:
        _log(values, segments, self.table, inverse)

    def sql(self, x: str, steps: Steps, inverse: bool) -> str:
        floor = steps.parameter(self["floor"])
        zero = f"(ln({floor}) - 1)"
        if inverse:
            return (
                f"CASE WHEN {x} >= ln({floor}) THEN exp({x}) "
                f"WHEN {x} >= {zero} THEN ({x} - {zero}) * {floor} "
                f"ELSE {floor} - exp({zero} - {x} + ln({floor})) END"
            )
        return (
            f"CASE WHEN {x} >= {floor} THEN ln({x}) WHEN {x} >= 0 THEN {zero} + {x} / {floor} "
            f"ELSE {zero} - (ln({floor} - {x}) - ln({floor})) END"
        )


@kernel
def _log(values: Floats, segments: Ints, table: Floats, inverse: bool) -> None:
    for r in range(len(segments)):
        segment, floor = values[segments[r, 0] : segments[r, 1]], table[segments[r, 2], 0]
        knee = np.log(floor)
        zero = knee - 1
        for i in range(len(segment)):
            x = segment[i]
            if inverse:
                if x >= knee:
                    segment[i] = np.exp(x)
                elif x >= zero:
                    segment[i] = (x - zero) * floor
                else:
                    segment[i] = floor - np.exp(zero - x + knee)
            elif x >= floor:
                segment[i] = np.log(x)
            elif x >= 0:
                segment[i] = min(zero + x / floor, knee)
            else:
                segment[i] = zero - (np.log(floor - x) - knee)


class _Odd(Map):
    """A curve without parameters that is mirrored for negative values."""

    forward_sql: str
    inverse_sql: str
    code: int

    def apply(self, values: Floats, segments: Ints, inverse: bool) -> None:
        _odd(values, segments, self.code, inverse)

    def sql(self, x: str, steps: Steps, inverse: bool) -> str:
        return (self.inverse_sql if inverse else self.forward_sql).format(x=x)


class SignedLog(_Odd):
    """`sign(x) ln(1 + |x|)`."""

    kind = "signed_log"
    code = _SIGNED_LOG
    forward_sql = "sign({x}) * ln(1 + abs({x}))"
    inverse_sql = "sign({x}) * (exp(abs({x})) - 1)"


class SignedRoot(_Odd):
    """`sign(x) sqrt(|x|)`."""

    kind = "signed_root"
    code = _SIGNED_ROOT
    forward_sql = "sign({x}) * sqrt(abs({x}))"
    inverse_sql = "{x} * abs({x})"


class Asinh(_Odd):
    kind = "asinh"
    code = _ASINH
    forward_sql = "asinh({x})"
    inverse_sql = "sinh({x})"


@inline
def signed_log(x: float) -> float:
    return np.copysign(np.log(1 + abs(x)), x)


@kernel
def _odd(values: Floats, segments: Ints, code: int, inverse: bool) -> None:
    for r in range(len(segments)):
        segment = values[segments[r, 0] : segments[r, 1]]
        for i in range(len(segment)):
            x = segment[i]
            if code == _SIGNED_LOG:
                segment[i] = np.copysign(np.exp(abs(x)) - 1, x) if inverse else signed_log(x)
            elif code == _SIGNED_ROOT:
                segment[i] = x * abs(x) if inverse else np.copysign(np.sqrt(abs(x)), x)
            else:
                segment[i] = np.sinh(x) if inverse else np.arcsinh(x)
