"""Turns `auto` and `monotone` into plain methods, from a sample of the rows to be fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ducknorm.errors import counted
from ducknorm.transforms.evaluation.folds import FEWEST_ROWS, Sample
from ducknorm.transforms.evaluation.models import Model, prepared
from ducknorm.transforms.evaluation.target import fit_target, predict_through
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.recipe import Recipe, target_output
from ducknorm.transforms.selection import by_knn, by_normality, choice
from ducknorm.transforms.selection.by_ridge import RidgeSearch
from ducknorm.transforms.selection.choice import Choice
from ducknorm.transforms.selection.monotone import fit_curves
from ducknorm.transforms.selection.objective import objective_for, standardized
from ducknorm.transforms.spec import Spec

_ASINH = {"asinh": {"scale": "auto"}}
_UNIFORM = {"quantile": {"distribution": "uniform"}}
_EXPON = {"quantile": {"distribution": "expon"}}

# Tails are flattened rather than cut, so that whatever `auto` picks can be inverted. The
# one-sided ones are for effects that level off, or that begin only past a threshold. The
# gentler two also flatten the last 1% of the other side, where they would leave a wild value alone.
_ONE_SIDED = [(0.01, 0.9, 0.05), (0.01, 0.75, 0.05), (0, 0.5, 0.2), (0.25, 1, 0.05), (0.5, 1, 0.2)]
_FLATTENED = [
    [{"winsorize": {"lower": lower, "upper": upper, "slope": slope}}, "zscore"]
    for lower, upper, slope in [(0.02, 0.98, 0.05), (0.1, 0.9, 0.05), *_ONE_SIDED]
]
_SATURATING = [{"winsorize": {"lower": 0, "upper": 0.9, "slope": 0.05}}, "log"]

_UNSKEWING = ["zscore", "log", "sqrt", _ASINH, "yeojohnson", "quantile"]
# Simplest first. A method has to beat the first clearly to replace it.
CANDIDATES: dict[str, list[Any]] = {
    "ridge": [*_UNSKEWING, _UNIFORM, _EXPON, *_FLATTENED, _SATURATING],
    "knn": ["zscore", _ASINH, "yeojohnson", "quantile", _UNIFORM],
    "normality": _UNSKEWING,
    "target": ["none", "sqrt", "log", "quantile"],
}


_CLASS_VALUES = 40_000  # rows times classes to choose on: the search solves for each class
_FEWEST_CLASS_ROWS = 4_000


@dataclass(frozen=True)
class Kept:
    """Earlier choices, to be made again."""

    methods: Mapping[str, Spec] = field(default_factory=dict)
    unscaled: frozenset[str] = frozenset()
    """The columns that were published before planners gave one scale."""


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    """The recipe with plain methods only."""
    choices: dict[str, dict[str, Any]]


def make_plan(
    recipe: Recipe,
    sample: Sample,
    model: Model = "ridge",
    kept: Kept | None = None,
    is_scored: bool = True,
) -> Plan:
    """Decide every planner's method. Columns in `kept` get that method instead of a new choice."""
    if not recipe.has_planners:
        return Plan(recipe, {})
    kept = kept or Kept()
    asked = dict(recipe.specs)
    scored = usable_rows(sample) if recipe.target is not None and is_scored else None
    features, target = _choose(recipe, sample, scored, model, kept)
    chosen = dict(zip(asked, features, strict=True))
    copy = target_output(recipe.target or "")
    if recipe.target_spec is not None:
        asked[copy], chosen[copy] = recipe.target_spec, target
    specs, choices = {}, {}
    for name, made in chosen.items():
        planner, one_scale = asked[name].planner, name not in kept.unscaled
        specs[name] = made.spec.on_one_scale() if planner and one_scale else made.spec
        if planner:
            choices[name] = made.to_json(planner, specs[name], one_scale)
    target_spec = recipe.target_spec and specs.pop(copy)
    return Plan(replace(recipe, specs=specs, target_spec=target_spec), choices)


def _choose(
    recipe: Recipe, sample: Sample, scored: Sample | None, model: Model, kept: Kept
) -> tuple[list[Choice], Choice]:
    """Return the choice for each feature, and that for the target."""
    basis = "normality" if scored is None else "knn" if model == "knn" else "ridge"
    offered = (_options(spec, basis, kept.methods.get(name)) for name, spec in recipe.specs.items())
    options = dict(enumerate(offered))
    kept_target = kept.methods.get(target_output(recipe.target or ""))
    targets = _options(recipe.target_spec or Spec.parse("none"), "target", kept_target)
    if scored is None:
        chosen = _without_target(sample, options)
        return [chosen[i] for i in options], Choice(targets[0], "the target cannot be scored")
    if model == "knn":
        scored = scored.at_most(by_knn.CHOOSING_ROWS)
    elif scored.classes:
        scored = scored.at_most(max(_CLASS_VALUES // scored.classes, _FEWEST_CLASS_ROWS))
    chosen, target = _with_target(scored, options, targets, model)
    if curved := [i for i, spec in enumerate(recipe.specs.values()) if spec.planner == "monotone"]:
        normal = _normalized_target(scored, target.spec)
        curves = fit_curves(scored, normal, [chosen[i].spec for i in options], curved)
        for i, curve in curves.items():
            plain = chosen[i]
            chosen[i] = replace(plain, spec=curve.spec, reason=curve.reason, base=plain.spec)
    return [chosen[i] for i in options], target


def kept_choices(recipe: Recipe, choices: Mapping[str, dict[str, Any]]) -> Kept:
    """Return the earlier choices that the recipe still leaves to a planner.

    They come from a saved fit, so a user's method is taken only if the recipe itself names it.
    """
    specs = {**recipe.specs, target_output(recipe.target or ""): recipe.target_spec}
    kept = {}
    for column, made in choices.items():
        if (spec := specs.get(column)) and spec.planner:
            offered = [Spec.parse(each).written() for each in spec.candidates]
            if made["base"] in offered or not (offered or Spec.names_code(made["base"])):
                kept[column] = Spec.parse(made["base"])
    unscaled = (column for column in kept if not choices[column].get(choice.ONE_SCALE))
    return Kept(kept, frozenset(unscaled))


def usable_rows(sample: Sample) -> Sample | None:
    """Return the rows that have a target, or None if they are too few or it is constant."""
    scored = sample.take(np.isfinite(sample.target))
    if not scored.can_fold(choice.INNER_FOLDS):  # too few groups or times: fall back on rows
        scored = replace(scored, scheme="random", keys=None)
    usable = scored.can_fold(choice.INNER_FOLDS) and scored.target.min() < scored.target.max()
    return scored.canonical() if usable else None


def target_problem(sample: Sample, name: str, share: float = 1) -> str | None:
    """Return why R² cannot be computed or should be read with care, if there is a reason.

    `share` is the part of the table that has a target, if the sample was drawn from that part.
    """
    y = sample.target[np.isfinite(sample.target)]
    if usable_rows(sample) is None:
        cause = "is constant" if len(y) >= FEWEST_ROWS else f"has only {counted(len(y), 'value')}"
        return f"The target {name!r} {cause}, so there is no R², and auto goes by normality."
    if (share := share * len(y) / sample.rows) < 0.5:
        gaps = f"is missing in {1 - share:.0%} of rows"
        return f"The target {name!r} {gaps}. R² and auto use only the rest."
    return None


def _options(spec: Spec, basis: str, kept: Spec | None) -> list[Spec]:
    if not spec.planner or kept:
        return [kept if spec.planner and kept else spec]
    return list(dict.fromkeys(map(Spec.parse, spec.candidates or CANDIDATES[basis])))


def _normalized_target(sample: Sample, spec: Spec) -> Floats:
    return fit_target(spec, sample.target).through(sample.target[None])[0]


def _without_target(sample: Sample, options: dict[int, list[Spec]]) -> dict[int, Choice]:
    sample = replace(sample, scheme="random", keys=None)
    sample = sample.canonical().at_most(by_normality.CHOOSING_ROWS)
    chosen = {i: Choice(specs[0], choice.ONLY) for i, specs in options.items()}
    searched = {i: specs for i, specs in options.items() if len(specs) > 1}
    if searched and sample.can_fold(choice.INNER_FOLDS):
        return chosen | by_normality.choose_by_normality(sample, searched)
    return chosen | {i: Choice(options[i][0], "too few rows to compare methods") for i in searched}


def _with_target(
    sample: Sample, options: dict[int, list[Spec]], targets: list[Spec], model: Model
) -> tuple[dict[int, Choice], Choice]:
    """Choose the features for each form of the target, then the form, in the target's own units."""
    search = (by_knn.NeighborSearch if model == "knn" else RidgeSearch)(sample, options)
    found = [search.run(_normalized_target(sample, spec)) for spec in targets]
    if len(targets) == 1:
        return found[0], Choice(targets[0], choice.ONLY)
    forms = zip(found, targets, strict=True)
    errors = np.stack([_held_out(sample, chosen, spec, model) for chosen, spec in forms])
    best = choice.best_gain(errors, objective_for(sample, sample.target))
    gains = choice.paired_gains(errors, 0)[0]
    reason = "no other form of the target raised held-out R²"
    if best:
        reason = f"{choice.gain_text(gains[best], targets[0])}, in the target's own units"
    scores = choice.scored(targets, gains)
    return found[best], Choice(targets[best], reason, scores, choice.R2_MEASURE)


def _held_out(sample: Sample, chosen: dict[int, Choice], target: Spec, model: Model) -> Floats:
    values = choice.normalized(sample, list(chosen), [made.spec for made in chosen.values()])[0]
    values = sample.with_context(values)
    y = sample.target
    unit = np.ptp(y) / np.ptp(standardized(y[None]))
    misses = []
    for train, test in sample.folds(choice.INNER_FOLDS).splits():
        known, unknown = prepared(values[:, train], values[:, test], model)
        misses.append((y[test] - predict_through(target, model, known, y[train], unknown)) / unit)
    return np.concatenate(misses) ** 2
