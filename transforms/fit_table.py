"""The one path from a recipe and rows to a fit, for `TableNormalizer` and every command."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from ducknorm.transforms.fills import learn_fills
from ducknorm.transforms.fitter import Fitter, Summaries
from ducknorm.transforms.groups import Grouping
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.recipe import Kind, Recipe
from ducknorm.transforms.sampling import Samples
from ducknorm.transforms.selection.choice import KEPT
from ducknorm.transforms.selection.planner import Plan, kept_choices, make_plan
from ducknorm.transforms.summaries.drift import References
from ducknorm.transforms.table_fit import TableFit

Summarize = Callable[[Batch], Summaries]


class BatchSource(Protocol):
    """The rows that a fit learns from, as batches of a recipe's columns."""

    kinds: Mapping[str, Kind]
    """Of every column of the table."""
    offsets: dict[str, int]
    grouping: Grouping | None
    summaries: Summaries | None
    """The result of `first_summaries`, if the rows have already been read for another purpose."""

    def scan(self, summarize: Summarize) -> Summaries:
        """Summarize every batch, and merge the results."""

    def samples(self) -> Samples:
        """Return the rows that methods are chosen on."""

    def drift_sample(self) -> Floats:
        """Return the rows that later data is compared with."""


@dataclass(frozen=True)
class Learned:
    fit: TableFit
    plan: Plan
    overruled: list[str]
    """The columns that kept an earlier method, where a fresh choice would differ."""


def fit_table(recipe: Recipe, source: BatchSource, previous: TableFit | None = None) -> Learned:
    """Choose the methods and fit them. What `auto` chose for `previous` is kept."""
    plan, overruled = _choose(recipe, source, previous)
    fitter = Fitter(plan.recipe, source.grouping, plan.choices)
    if source.summaries:
        fitter.advance(source.summaries)
    fit = fitter.finish(source.scan)
    if recipe.fill_missing:
        fills = learn_fills(fit, list(recipe.specs), source.scan)
        fit = replace(fit, fill_missing=recipe.fill_missing, fills=fills)
    reference = References(recipe.outputs, source.drift_sample(), fit.columns)
    fit = replace(
        fit, offsets=source.offsets, inputs=source.kinds, choices=plan.choices, reference=reference
    )
    if recipe.missing_values:
        fit = fit.with_codes(recipe.missing_values)
    return Learned(fit, plan, overruled)


def first_summaries(recipe: Recipe, grouping: Grouping | None) -> Summarize | None:
    """Return what the recipe's methods first need of each batch, unless they are yet to choose."""
    return None if recipe.has_planners else Fitter(recipe, grouping).summarize


def _choose(
    recipe: Recipe, source: BatchSource, previous: TableFit | None
) -> tuple[Plan, list[str]]:
    if not recipe.has_planners:
        return Plan(recipe, {}), []
    samples = source.samples()
    sample = samples.scored or samples.learned
    choose = partial(make_plan, recipe, sample, recipe.model, is_scored=bool(samples.scored))
    fresh = choose()
    kept = kept_choices(recipe, previous.choices if previous else {})
    overruled = [
        c for c, spec in kept.methods.items() if fresh.choices[c]["base"] != spec.written()
    ]
    if not overruled and not kept.unscaled:
        return fresh, []
    plan = choose(kept)
    for column in kept.methods:
        evidence = {key: fresh.choices[column][key] for key in ("scores", "measure", "reason")}
        if column in overruled:
            evidence["reason"] = KEPT
        plan.choices[column] |= evidence
    return plan, overruled
