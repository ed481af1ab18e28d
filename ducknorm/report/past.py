"""A run beside the pipeline's earlier ones: what changed, and the charts of recent runs."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from ducknorm.report import plots
from ducknorm.result import ResultJson, failed_checks, moment, told_apart

Changes = list[dict[str, Any]] | None
"""Rows as `ducknorm diff` gives them, or None where either run did not record the part."""

_MOST_ROWS = 40
_LEAST_R2_SPAN = 0.05  # a narrower axis would make noise look like a collapse


@dataclass(frozen=True)
class PastRun:
    run_id: str
    started: datetime
    rows: float | None
    r2: float | None


@dataclass(frozen=True)
class Past:
    recent: list[PastRun]
    """The latest published runs, oldest first."""
    last: PastRun
    """The run that made the output that this one found."""
    settings: Changes
    methods: Changes
    statistics: Changes
    last_was_batch: bool


def since_last(summary: ResultJson, past: Past) -> dict[str, Any]:
    """Return what the page says of the earlier runs."""
    rows = _totals(summary, past.last)
    for label, key, changes in (
        ("setting", "key", past.settings),
        ("method of", "column", past.methods),
    ):
        rows += [
            (f"{label} {row[key]}", _written(row["a"]), _written(row["b"])) for row in changes or ()
        ]
    # A batch's statistics say nothing about a whole table's.
    is_comparable = past.last_was_batch == bool(summary.get("batch"))
    statistics = _statistics(summary, past.statistics) if is_comparable else {}
    parts = {"settings": past.settings, "methods": past.methods}
    return {
        "when": moment(past.last.started),
        "run_id": past.last.run_id,
        "rows": rows[:_MOST_ROWS],
        "more": max(len(rows) - _MOST_ROWS, 0),
        "same": [part for part, changes in parts.items() if changes == []],
        "statistics": dict(list(statistics.items())[:_MOST_ROWS]),
        "moved": len(statistics),
        "charts": _charts(summary, past.recent),
    }


def _totals(summary: ResultJson, last: PastRun) -> list[tuple[str, str, str]]:
    totals = []
    if last.rows is not None and summary["rows"]:
        totals.append(("rows", f"{last.rows:,.0f}", f"{summary['rows']:,}"))
    if last.r2 is not None and summary["r2"]:
        label = "R² of the rows written" if summary.get("batch") else "R²"
        totals.append((label, f"{last.r2:.3f}", f"{summary['r2']['after']:.3f}"))
    return totals


def _statistics(summary: ResultJson, changes: Changes) -> dict[str, dict[str, str]]:
    """Return each column's changed statistics, with the columns that failed a check first."""
    failed = {check.column for check in failed_checks(summary)}
    columns: dict[str, dict[str, str]] = {}
    for row in sorted(changes or (), key=lambda row: row["column"] not in failed):
        change = " → ".join(told_apart(row["a"], row["b"]))
        columns.setdefault(row["column"], {})[row["statistic"]] = change
    return columns


def _charts(summary: ResultJson, recent: list[PastRun]) -> list[plots.Plot]:
    """Chart the rows and R² of the earlier runs and this one, where two or more have them."""
    r2 = summary["r2"]["after"] if summary["r2"] else None
    rows = np.array([*(run.rows for run in recent), summary["rows"] or None], float)
    scores = np.array([*(run.r2 for run in recent), r2], float)
    style = "wrong" if summary["status"] == "rejected" else "now"
    since = f"{recent[0].started:%Y-%m-%d}"
    return [
        plots.trend(title, values, form, least_span, style, since)
        for title, values, form, least_span in (
            ("rows", rows, "{:,.0f}", 0),
            ("R²", scores, "{:.3f}", _LEAST_R2_SPAN),
        )
        if np.isfinite(values).sum() > 1
    ]


def _written(value: Any) -> str:
    if value is None:
        return "–"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
