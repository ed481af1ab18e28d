"""Scoring whether normalizing helped."""

from dataclasses import dataclass, replace

from ducknorm.errors import InputError, listed
from ducknorm.runtime.progress import say
from ducknorm.steps.fit_or_reuse import Fitted
from ducknorm.steps.profile_rows import Profile
from ducknorm.transforms.evaluation import scores
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.selection.planner import kept_choices
from ducknorm.transforms.table_fit import TableFit


@dataclass(frozen=True)
class Evaluation:
    scores: scores.Scores | None
    notes: tuple[str, ...] = ()


def evaluate(profile: Profile, fitted: Fitted) -> Evaluation:
    """Cross-validate R² before and after, if the run has a target, and learned or is a batch."""
    if profile.columns.scoring and not profile.columns.recipe:
        return _on_a_batch(profile, profile.columns.scoring, fitted.fit)
    if not profile.columns.recipe or not profile.recipe.specs or not profile.samples.scored:
        return Evaluation(None)
    say("cross-validating")
    config, recipe = profile.source.config, profile.recipe
    arguments = recipe, profile.samples.scored, recipe.model, config.settings.evaluate.folds
    try:
        fresh = scores.evaluate(*arguments)
    except InputError as error:
        raise InputError(config.problem(str(error), "evaluate")) from None
    if fresh is None:
        return Evaluation(None, ("The target varies in too few folds for an R².",))
    earlier = kept_choices(recipe, fitted.fit.choices)
    if not fitted.overruled and not earlier.unscaled:
        return Evaluation(fresh)
    kept = scores.evaluate(*arguments, earlier)
    if not fitted.overruled:
        return Evaluation(kept)
    if not kept or not fresh.clearly_beats(kept):
        note = f"The published methods of {listed(fitted.overruled)} were kept; see --rechoose."
        return Evaluation(kept, (note,))
    advice = (
        f"Other methods for {listed(fitted.overruled)} would now be clearly better: R² "
        f"{fresh.after:.3f} against {kept.after:.3f}. --rechoose adopts them."
    )
    return Evaluation(kept, (advice,))


def _on_a_batch(profile: Profile, recipe: Recipe, fit: TableFit) -> Evaluation:
    """Score the frozen fit on the batch's rows, which shows how it ages."""
    if not (sample := profile.samples.scored):
        return Evaluation(None)
    if recipe.target_spec and recipe.target_spec.planner:
        chosen = kept_choices(recipe, fit.choices).methods
        recipe = replace(recipe, target_spec=chosen.get(fit.target_column or ""))
    folds = profile.source.config.settings.evaluate.folds
    if not sample.can_fold(folds):
        return Evaluation(None)
    return Evaluation(scores.evaluate(recipe, sample, recipe.model, folds, frozen=fit))
