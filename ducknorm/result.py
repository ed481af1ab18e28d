"""What a run found, in a form that the terminal, the report and MLflow all read."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ducknorm.transforms.evaluation.scores import Scores

Status = Literal["published", "rejected", "trial", "unchanged"]
Summary = dict[str, Any]
"""The JSON form of an outcome: what `--json` prints and `ducknorm.run` returns."""


@dataclass(frozen=True)
class Check:
    column: str | None
    name: str
    passed: bool
    severity: str
    detail: str

    @property
    def blocks(self) -> bool:
        return not self.passed and self.severity == "error"

    def __str__(self) -> str:
        return f"{self.name}{f' of {self.column}' if self.column else ''}: {self.detail}"


@dataclass
class Outcome:
    name: str
    status: Status = "trial"
    rows: int = 0
    source: str = ""
    output: str = ""
    run_id: str = ""
    tracking_uri: str = ""
    model_uri: str | None = None
    report: str | None = None
    scores: "Scores | None" = None
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def summary(self) -> Summary:
        r2 = self.scores and self.scores.to_json()
        plain = {key: value for key, value in vars(self).items() if key != "scores"}
        return (
            {"status": self.status}
            | plain
            | {"r2": r2, "checks": [asdict(check) for check in self.checks]}
        )


def failed_checks(summary: Summary) -> list[Check]:
    """Those that block come first."""
    failed = [Check(**check) for check in summary["checks"] if not check["passed"]]
    return sorted(failed, key=lambda check: not check.blocks)


def headline(summary: Summary) -> str:
    rows, output = f"{summary['rows']:,} rows", summary["output"]
    return {
        "published": f"Published {rows} to {output}.",
        "rejected": f"Rejected: a check failed, so {output} was left as it was.",
        "trial": f"Trial on {rows}: nothing was published. Add --publish to write {output}.",
        "unchanged": (
            f"Unchanged: the data, the config and {output} are as they were. --force runs anyway."
        ),
    }[summary["status"]]


def checks_line(summary: Summary) -> str:
    failed = failed_checks(summary)
    blocking = sum(check.blocks for check in failed)
    counts = {
        "passed": len(summary["checks"]) - len(failed),
        "failed": blocking,
        "warned": len(failed) - blocking,
    }
    return (
        "Checks: " + ", ".join(f"{count:,} {word}" for word, count in counts.items() if count) + "."
    )


def figure(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def shape_change(column: dict[str, Any], statistic: str) -> str:
    """As in `3.27 → -0.15`."""
    values = (column[side].get(statistic) for side in ("before", "after"))
    return " → ".join("–" if value is None else f"{round(value, 2) + 0:.2f}" for value in values)
