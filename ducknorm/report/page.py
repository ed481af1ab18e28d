"""One self-contained HTML page for a run. It has no scripts, and loads nothing."""

from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from ducknorm import result
from ducknorm.errors import counted
from ducknorm.report import plots
from ducknorm.report.past import Past, since_last
from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.selection.choice import standings

if TYPE_CHECKING:
    from ducknorm.expectations.evidence import Evidence, Side


def page(summary: result.ResultJson, evidence: "Evidence | None", past: Past | None) -> str:
    """Render the page. A run that the guards stopped has no evidence about its columns."""
    failed = result.failed_checks(summary)
    return _template().render(
        run=summary,
        headline=result.headline(summary),
        checks_line=result.checks_line(summary),
        failed=failed,
        blocking=[check for check in failed if check.blocks],
        facts=_facts(summary),
        ui_command=result.command_on(summary, "ui"),
        serve_command=result.command_on(summary, "serve"),
        past=past and since_last(summary, past),
        folds=summary["r2"] and _folds(summary["r2"]),
        columns=_columns(summary, evidence) if evidence else [],
        sampled=evidence and evidence.after.sample.shape[1],
        grouped=evidence and evidence.fit.grouping is not None,
        size=(plots.WIDTH, plots.HEIGHT),
    )


def _facts(summary: result.ResultJson) -> dict[str, str]:
    """Return what the run was, under the labels that the page gives."""
    is_registered = (summary["model_uri"] or "").startswith(f"models:/{summary['name']}/")
    version = summary["model_uri"].rpartition("/")[2] if is_registered else "none"
    if is_registered and (summary["batch"] or summary["status"] != "published"):
        version += ", whose fit was reused"
    facts = {
        "date": result.moment(datetime.fromisoformat(summary["started"])),
        "version": version,
        "source": summary["source"],
        "output": summary["output"],
        "target": summary["target"] or "none",
        "overrides": ", ".join(summary["overrides"]) or "none",
    }
    if batch := summary["batch"]:
        counts = f"{counted(batch['rows_added'], 'new row')}, {batch['rows_removed']:,} gone"
        facts["batch"] = f"{batch['column']} {batch['range']}: {counts}"
    return facts


def _columns(summary: result.ResultJson, evidence: "Evidence") -> list[dict[str, Any]]:
    failed: dict[str, list[result.Check]] = {}
    for check in result.failed_checks(summary):
        subject = check.column or ""
        # A check of several columns lists them.
        for name in [subject] if subject in summary["columns"] else subject.split(", "):
            failed.setdefault(name, []).append(check)
    columns = []
    for i, name in enumerate(evidence.columns):
        checks = failed.get(name, [])
        blocks = any(check.blocks for check in checks)
        choice = evidence.fit.choices.get(name, {})
        shown = {
            "name": name,
            "failed": checks,
            "blocks": blocks,
            "plots": _plots(evidence, i, name, blocks),
            "choice": choice,
            "candidates": standings(choice),
        }
        columns.append(shown | summary["columns"][name])
    return columns


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"figure": result.figure, "change": result.shape_change}
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))


def _plots(evidence: "Evidence", i: int, column: str, failed: bool) -> list[plots.Plot]:
    before, after = _with_extremes(evidence.before, i), _with_extremes(evidence.after, i)
    if not len(before) or not len(after):
        return []
    block, series = evidence.fit.places[column]
    inverse = evidence.inverse
    offset = evidence.fit.offsets.get(column, 0)
    target = None if inverse else block.spec.promise.distribution
    return [
        plots.histogram("before", "before", before, 0 if inverse else offset, failed),
        plots.histogram("after", "after", after, offset if inverse else 0, failed),
        plots.qq(after, Distribution(*target or ("norm", {})), standard=target is not None),
        plots.curve(block.overall, series, before, inverse, 0 if inverse else offset),
    ]


def _with_extremes(side: "Side", i: int) -> Floats:
    """Return a column's sample, with the minimum and maximum of all rows if it missed them."""
    sample = side.sample[i]
    missed = [end for end in (side.summary.low[i], side.summary.high[i]) if end not in sample]
    values = np.concatenate([sample, missed])
    return values[np.isfinite(values)]


def _folds(r2: dict[str, Any]) -> list[dict[str, Any]]:
    """Each side's mean and folds, as positions from 0 to 100 along one axis."""
    scores = [*r2["before_folds"], *r2["after_folds"]]
    low, width = min(scores), max(max(scores) - min(scores), 0.02)
    return [
        {
            "side": side,
            "mean": r2[side],
            "sd": r2[f"{side}_std"],
            "auc": r2.get(f"auc_{side}"),
            "at": 100 * (r2[side] - low) / width,
            "folds": [(score, 100 * (score - low) / width) for score in r2[f"{side}_folds"]],
        }
        for side in ("before", "after")
    ]
