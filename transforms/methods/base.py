"""What a method is: stages that each turn a summary into maps, and a promise about the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ducknorm.transforms.maps import Map
from ducknorm.transforms.summaries.summary import Needs, Summary


@dataclass(frozen=True)
class Stage:
    """One pass over the data. It sees the output of the stages before it."""

    fit: Callable[[Summary], Map | Sequence[Map]]
    needs: Needs = field(default_factory=Needs)
    standardizes: bool = False
    """On the fitted rows it gives mean 0 and sd 1, so of two in a row only the second is needed."""


@dataclass(frozen=True)
class Promise:
    """What holds for the output on the rows that the fit learned from. Checks are made of this."""

    bounds: tuple[float, float] | None = None
    ddof: int | None = None
    """Set when the mean is 0 and the standard deviation, with this correction, is 1."""
    distribution: tuple[str, dict[str, Any]] | None = None
    near_normal: bool = False


@dataclass(frozen=True)
class Method:
    stages: tuple[Stage, ...]
    promise: Promise = field(default_factory=Promise)
    linear: bool = False
    shiftable: bool = False
    """Adding a constant to the column does not change the output."""
    passes_shift: bool = False
    """Adding a constant to the column adds it to the output, so the next step decides."""
