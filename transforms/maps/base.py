"""The base class of maps: parameters for each series, and their checks and JSON."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ducknorm.transforms.kernels.jit import Floats, Ints
from ducknorm.transforms.sql.expressions import Steps


class Map(ABC):
    """An increasing function for each of several series, with a row of parameters for each."""

    kind: ClassVar[str]
    fields: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *parameters: ArrayLike) -> None:
        shape = np.broadcast(0.0, *parameters).shape or (1,)
        self.table = np.empty((shape[0], len(self.fields)))
        for position, parameter in enumerate(parameters):
            self.table[:, position] = parameter

    def __getitem__(self, field: str) -> Floats:
        return self.table[:, self.fields.index(field)]

    def sized(self, size: int) -> Self:
        """Spread parameters that were given as plain numbers over all `size` series."""
        if len(self.table) == 1:
            self.table = np.repeat(self.table, size, axis=0)
        if len(self.table) != size:
            raise ValueError(f"a {self.kind} map has {len(self.table)} series instead of {size}")
        return self

    def check(self, used: np.ndarray) -> None:
        """Raise ValueError unless the `used` series are well formed. Kernels rely on this."""
        if not np.isfinite(self.table[used]).all():
            raise ValueError(f"a {self.kind} map has a parameter that is not finite")

    @abstractmethod
    def apply(self, values: Floats, segments: Ints, inverse: bool) -> None:
        """Map the segments in place. NaN stays NaN."""

    @abstractmethod
    def sql(self, x: str, steps: Steps, inverse: bool) -> str:
        """Return the same function of the column named `x`, as a DuckDB expression."""

    def describe(self, series: int) -> dict[str, float]:
        return dict(zip(self.fields, self.table[series].tolist(), strict=True))

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, **{field: to_list(self[field]) for field in self.fields}}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(*(np.array(data[field], float) for field in cls.fields))


def to_list(values: Floats) -> list[Any]:
    """Return a list for strict JSON: NaN as null, infinities as text. NumPy reads both back."""
    if np.isfinite(values).all():
        return values.tolist()
    return [None if v != v else str(v) if abs(v) == np.inf else v for v in values.tolist()]
