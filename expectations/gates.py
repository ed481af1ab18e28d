"""Gates: checks that are ready to be judged, on exact numbers or on rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ducknorm.result import Cause, figure


@dataclass(frozen=True)
class Fact:
    """A number that was measured exactly, outside GX, and the bounds that it must keep."""

    label: str
    value: float | None
    low: float | None = None
    high: float | None = None

    @property
    def holds(self) -> bool:
        if self.value is None:
            return False
        above = self.low is None or self.value >= self.low
        return above and (self.high is None or self.value <= self.high)

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.label} is {self._shown(self.value)}, expected {self._shown(self.low)}"
        ends = {"at least": self.low, "at most": self.high}
        bounds = [f"{word} {self._shown(end)}" for word, end in ends.items() if end is not None]
        return f"{self.label} is {self._shown(self.value)}, expected {' and '.join(bounds)}"

    def _shown(self, value: float | None) -> str:
        if value is not None and float(value).is_integer() and abs(value) < 1e15:
            return f"{int(value):,}"
        rounded = {figure(each) for each in (self.value, self.low, self.high) if each is not None}
        return f"{value:.10g}" if value is not None and len(rounded) == 1 else figure(value)


@dataclass(frozen=True)
class FactGate:
    """Passes if every fact keeps its bounds."""

    column: str | None
    name: str
    facts: Sequence[Fact]
    severity: str = "error"
    advice: str = ""
    """For a warning. What to do about a check that blocks is in `steps/next_steps.py`."""
    wording: str = ""
    """The check's detail in prose, in place of the facts and their bounds."""
    examples: str = ""
    """Values from the table, to show on the terminal if the check fails."""
    cause: Cause = ""

    @property
    def holds(self) -> bool:
        """What GX will find, for choosing which of many alike gates to put to it."""
        return all(fact.holds for fact in self.facts)


@dataclass(frozen=True)
class SampleGate:
    """Passes if rows meet a GX expectation."""

    column: str | None
    name: str
    expectation: Any
    form: str
    """A sentence with a place for the observed value."""
    severity: str = "error"
