"""What a run found, in a form that the terminal, the report and MLflow all read."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ducknorm.errors import counted

Status = Literal["published", "rejected", "trial", "unchanged", "checked"]
"""`checked` is only ever stored: the run had passed its checks, and had not yet published."""
ResultJson = dict[str, Any]
"""A `Result` as `--json` prints it and `ducknorm.run` returns it."""


@dataclass(frozen=True)
class Check:
    column: str | None
    name: str
    passed: bool
    severity: str
    detail: str
    examples: str = ""
    """Text that may quote the table's values. It is for the terminal, and is never logged."""

    @property
    def blocks(self) -> bool:
        return not self.passed and self.severity == "error"

    def __str__(self) -> str:
        return f"{self.name}{f' of {self.column}' if self.column else ''}: {self.detail}"


@dataclass(frozen=True)
class Result:
    status: Status
    name: str
    rows: int
    source: str
    output: str
    run_id: str
    tracking_uri: str
    columns: dict[str, dict[str, Any]]
    checks: list[Check]
    warnings: list[str]
    notes: list[str]
    r2: dict[str, Any] | None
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
    return {
        "published": f"Published {rows} to {output}.",
        "rejected": f"Rejected: a check failed, so {output} was left as it was.",
        "trial": f"Trial on {rows}: nothing was published. Add --publish to write {output}.",
        "unchanged": f"Unchanged: nothing new to publish to {output}. --force runs anyway.",
    }[summary["status"]]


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


def shape_change(column: dict[str, Any], statistic: str) -> str:
    """Show a statistic before and after, as in `3.27 → -0.15`."""
    values = (column[side].get(statistic) for side in ("before", "after"))
    return " → ".join("–" if value is None else f"{round(value, 2) + 0:.2f}" for value in values)
