"""A planner's decision about one column, and the rule for when a gain is real."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.fitter import fit_batch
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.recipe import Policy, Recipe
from ducknorm.transforms.spec import Spec

INNER_FOLDS = 5  # more folds train on more of the rows, and each costs another solve
# The bars that a gain must clear. Raising one drops real gains; lowering it admits flukes.
LEAST_GAIN = 0.05  # in points of R²: below this, the simpler method is worth more than the gain
STANDARD_ERRORS = 0.6  # under 1, or no gain from taming a single wild row would pass
LUCKY_ROWS = 9  # rows' worth of error that the best of many candidates can gain by chance
LENIENT = Policy(on_invalid="missing")
ONLY = "the only candidate"
R2_MEASURE = "points of held-out R² against the first candidate"


@dataclass(frozen=True)
class Choice:
    spec: Spec
    reason: str
    scores: dict[str, float | None] = field(default_factory=dict)
    """Each candidate's score. None marks one that cannot take the column's values."""
    measure: str = ""
    base: Spec | None = None
    """The method under a fitted curve."""

    def to_json(self, planner: str) -> dict[str, Any]:
        facts = {"reason": self.reason, "measure": self.measure, "scores": self.scores}
        methods = {"method": self.spec.written(), "base": (self.base or self.spec).written()}
        return {"planner": planner, **methods, **facts}


def gain_text(gain: float, against: Spec) -> str:
    return f"{gain:+.2f} points of held-out R² against {against}"


def paired_gains(errors: Floats, current: int) -> tuple[Floats, Floats]:
    """Return each row's gain over row `current` in points of R², and the gain's standard error.

    `errors` are held-out squared errors of a target with variance 1.
    """
    differences = errors[current] - errors
    return 100 * differences.mean(axis=1), 100 * differences.std(axis=1) / np.sqrt(errors.shape[1])


def has_skill(errors: Floats) -> bool:
    """Return whether held-out errors are below those of the target's mean, by more than luck."""
    return bool(errors.sum() < len(errors) - LUCKY_ROWS)


def best_gain(errors: Floats) -> int:
    """Return the best candidate if it has skill and beats the first, or else the first.

    This is for one decision among a few candidates, where a wrong pick costs about as little as it
    seemed to gain. A search over many columns piles up such luck, and needs `best_clear_gain`.
    """
    gains = paired_gains(errors, 0)[0]
    best = int(np.where(gains > LEAST_GAIN, gains, 0).argmax())
    return best if has_skill(errors[best]) else 0


def best_clear_gain(errors: Floats, current: int) -> int:
    """Return the best candidate that clearly beats the current one, or else the current one."""
    gains, noise = paired_gains(errors, current)
    # The best of many candidates gains a few rows' worth of error by luck alone. That bar does
    # most of the work: a gain that comes from taming one wild row is never above its own
    # standard error, however large and real it is.
    luck = 100 * LUCKY_ROWS * errors[current].mean() / errors.shape[1]
    clear = np.where(gains > np.maximum(max(LEAST_GAIN, luck), STANDARD_ERRORS * noise), gains, 0)
    return int(clear.argmax()) if clear.any() else current


def scored(candidates: list[Spec], scores: Floats) -> dict[str, float | None]:
    pairs = zip(candidates, scores.tolist(), strict=True)
    return {str(spec): round(score, 4) if np.isfinite(score) else None for spec, score in pairs}


def normalized(
    train: Sample, positions: list[int], specs: list[Spec], test: Sample | None = None
) -> tuple[Floats, np.ndarray]:
    """Return columns of `test` under fits to `train`, and whether each fit took its column."""
    names = [str(i) for i in range(len(positions))]
    batch = Batch(train.batch.values[positions], train.batch.groups)
    recipe = Recipe(dict(zip(names, specs, strict=True)), policy=LENIENT)
    fit = fit_batch(recipe, batch, train.grouping)
    if test is not None:
        batch = Batch(test.batch.values[positions], test.batch.groups)
    infinite = np.isinf(batch.values).sum(axis=1)
    values, tally = fit.apply(batch, names, in_place=True)
    return values, tally.invalid <= infinite
