"""What a run found, in a form that the terminal, the report and MLflow all read."""

import shlex
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from ducknorm.errors import counted

Status = Literal["published", "rejected", "trial", "unchanged", "checked"]
"""`checked` is only ever stored: the run had passed its checks, and had not yet published."""
ResultJson = dict[str, Any]
"""A `Result` as `--json` prints it and `ducknorm.run` returns it. Stored ones may lack keys."""
Cause = Literal["", "expiry", "unjudged"]
"""Why a check failed, where its name does not tell: a rebuild would drop expired rows, or the check
could not be evaluated."""


@dataclass(frozen=True)
class Check:
    column: str | None
    name: str
    passed: bool
    severity: str
    detail: str
    examples: str = ""
    """Text that may quote the table's values. It is for the terminal, and is never logged."""
    cause: Cause = ""

    @property
    def blocks(self) -> bool:
        return not self.passed and self.severity == "error"

    @property
    def subject(self) -> str:
        return f"{self.name} of {self.column}" if self.column else self.name

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}"


@dataclass(frozen=True)
class NextStep:
    """Something to do about a rejected run."""

    text: str
    command: str = ""


@dataclass(frozen=True)
class Result:
    """What a run found. `steps/addresses.py` adds the keys that say where its records are."""

    status: Status
    name: str
    rows: int
    source: str
    output: str
    columns: dict[str, dict[str, Any]]
    checks: list[Check]
    warnings: list[str]
    notes: list[str]
    r2: dict[str, Any] | None
    target: str | None
    trial: bool
    overrides: list[str]
    left_alone: dict[str, str]
    """Why each column that was not normalized passed through."""
    next_steps: list[NextStep]
    batch: dict[str, Any] | None = None
    """The range and the counts of rows, if only a batch was processed."""
    model_uri: str | None = None
    report: str | None = None
    examples: list[str] = field(default_factory=list)
    """Lines that quote the table's values. Like a check's, they are never logged."""


def without_examples(summary: ResultJson) -> ResultJson:
    """Return the result as it may be stored."""
    checks = [check | {"examples": ""} for check in summary["checks"]]
    return summary | {"checks": checks, "examples": []}


def failed_checks(summary: ResultJson) -> list[Check]:
    """Return the checks that failed, with those that block first."""
    failed = [Check(**check) for check in summary["checks"] if not check["passed"]]
    return sorted(failed, key=lambda check: not check.blocks)


def headline(summary: ResultJson) -> str:
    rows, output = f"{summary['rows']:,} rows", summary["output"]
    if summary["status"] == "published" and (batch := summary.get("batch")):
        removed = f" and removed {batch['rows_removed']:,}" if batch["rows_removed"] else ""
        added = (
            f"{counted(batch['rows_added'], 'row')}{removed} ({batch['column']} {batch['range']})"
        )
        return f"Published a batch: added {added}. {output} now has {rows}."
    if summary["status"] == "rejected":
        return _rejection(summary)
    return {
        "published": f"Published {rows} to {output}.",
        "trial": f"Trial on {rows}: nothing was published. A plain run writes {output}.",
        "unchanged": f"Unchanged: nothing new to publish to {output}. --force runs anyway.",
    }[summary["status"]]


def _rejection(summary: ResultJson) -> str:
    first, *others = (check for check in failed_checks(summary) if check.blocks)
    more = f" and {counted(len(others), 'other check')}" if others else ""
    cause = f"{first.subject}{more} failed"
    if summary.get("trial"):
        return f"Trial rejected: {cause}. It was only a trial, and would have published nothing."
    batch = summary.get("batch")
    what = f" a batch ({batch['column']} {batch['range']})" if batch else ""
    return f"Rejected{what}: {cause}, so {summary['output']} was left as it was."


def command_on(summary: ResultJson, name: str) -> str:
    """Return the command of this name on the run's config."""
    return f"ducknorm {name} {shlex.quote(summary['config'])}"


def checks_line(summary: ResultJson) -> str:
    failed = failed_checks(summary)
    blocking = sum(check.blocks for check in failed)
    counts = {
        "passed": len(summary["checks"]) - len(failed),
        "failed": blocking,
        "warned": len(failed) - blocking,
    }
    shown = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    return f"Checks: {shown}."


def figure(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def told_apart(a: float | None, b: float | None) -> tuple[str, str]:
    """Return two figures, with as many more digits as it takes to show that they differ.

    >>> told_apart(1_700_000_000, 1_700_086_400)
    ('1,700,000,000', '1,700,086,400')
    """
    shown = figure(a), figure(b)
    if a is None or b is None or a == b or shown[0] != shown[1]:
        return shown
    least = len(f"{abs(a):.0f}") if abs(a) < 1e15 else 0
    for digits in range(max(least, 5), 18):
        shown = f"{a:,.{digits}g}", f"{b:,.{digits}g}"
        if shown[0] != shown[1]:
            break
    return shown


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def shape_change(column: dict[str, Any], statistic: str) -> str:
    """Show a statistic before and after, as in `3.27 → -0.15`."""
    values = (column[side].get(statistic) for side in ("before", "after"))
    return " → ".join("–" if value is None else f"{round(value, 2) + 0:.2f}" for value in values)
