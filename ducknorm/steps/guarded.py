"""What the guard steps return, and how `--accept` changes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ducknorm.expectations.gates import FactGate
from ducknorm.expectations.gx_runner import Validator
from ducknorm.request import Request
from ducknorm.result import Check


@dataclass(frozen=True)
class Guarded:
    checks: list[Check] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)
    """Great Expectations' suites and results."""
    notes: list[str] = field(default_factory=list)
    drift: list[Check] = field(default_factory=list)
    """These matter only if the earlier fit is reused, or might be."""
    accepted: bool = False
    """Whether a guard would have blocked but for `--accept`."""
    memory: dict[str, Any] | None = None
    """What the guards are to know from now on, if this run publishes."""
    statistics: list[dict[str, Any]] = field(default_factory=list)
    """Of a batch's new rows, by column."""

    @property
    def passed(self) -> bool:
        return not any(check.blocks for check in self.checks)

    @property
    def remarks(self) -> list[str]:
        accepted = "--accept overrode the guards. Once published, this data counts as normal."
        return [*self.notes, accepted] if self.accepted else self.notes

    def __add__(self, other: "Guarded") -> "Guarded":
        return Guarded(
            checks=self.checks + other.checks,
            records=self.records + other.records,
            notes=self.notes + other.notes,
            drift=self.drift + other.drift,
            accepted=self.accepted or other.accepted,
            memory=other.memory or self.memory,
            statistics=self.statistics + other.statistics,
        )


def judge_guards(request: Request, title: str, gates: Sequence[FactGate]) -> Guarded:
    """Run the gates through Great Expectations. Under `--accept`, what would block only warns."""
    if not gates:
        return Guarded()
    with Validator(request.config.name) as validator:
        checks = validator.judge_facts(title, gates)
        record = validator.record()
    accepted = request.accept and any(check.blocks for check in checks)
    if accepted:
        checks = [replace(check, severity="warning") if check.blocks else check for check in checks]
    return Guarded(checks, [record], accepted=accepted)
