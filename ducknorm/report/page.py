"""One self-contained HTML page for a run. It has no scripts, and loads nothing."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from ducknorm import result
from ducknorm.report import plots
from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.selection.choice import standings

if TYPE_CHECKING:
    from ducknorm.expectations.evidence import Evidence


def page(summary: result.ResultJson, evidence: "Evidence | None") -> str:
    """Render the page. A run that the guards stopped has no evidence about its columns."""
    return _template().render(
        run=summary,
        headline=result.headline(summary),
        checks_line=result.checks_line(summary),
        failed=result.failed_checks(summary),
        folds=summary["r2"] and _folds(summary["r2"]),
        columns=_columns(summary, evidence) if evidence else [],
        sampled=evidence and evidence.after.sample.shape[1],
        grouped=evidence and evidence.fit.grouping is not None,
        size=(plots.WIDTH, plots.HEIGHT),
    )


def _columns(summary: result.ResultJson, evidence: "Evidence") -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "plots": _plots(evidence, i, name),
            "choice": evidence.fit.choices.get(name, {}),
            "candidates": standings(evidence.fit.choices.get(name, {})),
            **summary["columns"][name],
        }
        for i, name in enumerate(evidence.columns)
    ]


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"figure": result.figure, "change": result.shape_change}
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))


def _plots(evidence: "Evidence", i: int, column: str) -> list[plots.Plot]:
    samples = evidence.before.sample[i], evidence.after.sample[i]
    before, after = (values[np.isfinite(values)] for values in samples)
    if not len(before) or not len(after):
        return []
    block, series = evidence.fit.places[column]
    inverse = evidence.inverse
    offset = evidence.fit.offsets.get(column, 0)
    target = None if inverse else block.spec.promise.distribution
    return [
        plots.histogram("before", "before", before, 0 if inverse else offset),
        plots.histogram("after", "after", after, offset if inverse else 0),
        plots.qq(after, Distribution(*target or ("norm", {})), standard=target is not None),
        plots.curve(block.overall, series, before, inverse, 0 if inverse else offset),
    ]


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
