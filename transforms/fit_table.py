"""From a table in memory and the user's settings to a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ducknorm.errors import InputError, listed, raise_all
from ducknorm.transforms.evaluation.folds import Sample, sample_size
from ducknorm.transforms.evaluation.models import Model
from ducknorm.transforms.fitter import fit_batch, fit_warnings
from ducknorm.transforms.frames import Frame
from ducknorm.transforms.frames.numbers import exact_offset, holds_numbers
from ducknorm.transforms.groups import Grouping
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Bools, Floats
from ducknorm.transforms.recipe import Kind, Names, Policy, Recipe, assign_methods, shifted
from ducknorm.transforms.selection.planner import make_plan, target_problem
from ducknorm.transforms.spec import Spec
from ducknorm.transforms.table_fit import TableFit


@dataclass(frozen=True)
class Settings:
    normalize: Spec
    columns: Mapping[str, Spec]
    keep: Sequence[str]
    by: Sequence[str]
    normalize_target: Spec | None
    policy: Policy
    model: Model

    @property
    def uses_target(self) -> bool:
        specs = [self.normalize, *self.columns.values()]
        return self.normalize_target is not None or any(spec.planner for spec in specs)


@dataclass(frozen=True)
class Learned:
    fit: TableFit
    warnings: list[str]
    batch: Batch | None
    """All rows of `fit.columns`, if all were learned from and valid. Saves reading them again."""
    owned: bool


def learn(
    frame: Frame, settings: Settings, target: tuple[str, Floats] | None, rows: Bools | None
) -> Learned:
    """Fit to the `rows` of a frame. `target` is the name and values of y."""
    kinds = frame.kinds()
    recipe = _recipe(frame, kinds, settings, target[0] if target else None)
    offsets: dict[str, int] = {}
    if "integer" in kinds.values() and frame.floats() is None:
        integers = [name for name in recipe.specs if kinds[name] == "integer"]
        recipe, offsets = shifted(
            recipe, {name: exact_offset(frame.column(name)) for name in integers}
        )
    values, owned = frame.matrix(list(recipe.specs), offsets)
    keys = [frame.column(name) for name in recipe.by]
    known = keys if rows is None else [key.filter(rows) for key in keys]
    grouping = Grouping.learn(recipe.by, known) if keys else None
    everything = Batch(values, grouping.codes(keys) if grouping else None)
    batch = Batch(np.vstack([values, target[1]]), everything.groups) if target else everything
    batch = batch if rows is None else batch.take(rows)
    warnings = _text_warnings(frame, kinds, recipe, settings) if "text" in kinds.values() else []
    choices: dict[str, dict[str, Any]] = {}
    if recipe.has_planners:
        sample = Sample(batch, grouping).at_most(sample_size(len(batch.values)))
        if target and (problem := target_problem(sample, "y")):
            warnings.append(problem)
        plan = make_plan(recipe, sample, settings.model)
        recipe, choices = plan.recipe, plan.choices
    fit = replace(
        fit_batch(recipe, batch, grouping), offsets=offsets, inputs=kinds, choices=choices
    )
    valid = rows is None and recipe.policy.on_invalid == "error"
    reusable = everything if valid and fit.columns == list(recipe.specs) else None
    return Learned(fit, warnings + fit_warnings(fit), reusable, owned)


def _recipe(frame: Frame, kinds: dict[str, Kind], settings: Settings, target: str | None) -> Recipe:
    names = Names(kinds)
    by = tuple(found for name in settings.by if (found := names.one(name, "by")) is not None)
    raise_all(names.problems)
    specs = assign_methods(names, kinds, settings.normalize, settings.columns, settings.keep, by)
    if not specs:
        raise InputError(
            f"none of the columns {listed(frame.names)} would be normalized: they are kept, or not "
            "numeric. Name one under columns to normalize it anyway."
        )
    recipe = Recipe(specs, by, target, settings.normalize_target, settings.policy)
    if target is None and (need := recipe.needs_target()):
        raise InputError(f"{need} needs a numeric target: call fit(X, y).")
    return recipe


def _text_warnings(
    frame: Frame, kinds: dict[str, Kind], recipe: Recipe, settings: Settings
) -> list[str]:
    names = Names(frame.names)
    spoken_for = {
        *recipe.specs,
        *recipe.by,
        *(n for word in settings.keep for n in names.select(word, "keep")),
    }
    texts = [name for name, kind in kinds.items() if kind == "text" and name not in spoken_for]
    return numeric_text_warning([name for name in texts if holds_numbers(frame.column(name))])


def numeric_text_warning(names: Sequence[str]) -> list[str]:
    advice = "Name it under columns to normalize it, or under keep to silence this."
    return [f"{listed(names)}: text that holds numbers, left as it is. {advice}"] if names else []
