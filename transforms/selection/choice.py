"""A planner's decision about one column, and the rule for when a gain is real."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.fitter import fit_batch
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.recipe import Policy, Recipe
from ducknorm.transforms.selection.objective import Objective
from ducknorm.transforms.spec import Spec

INNER_FOLDS = 5  # more folds train on more of the rows, and each costs another solve
# The bars that a gain must clear. Raising one drops real gains; lowering it admits flukes.
LEAST_GAIN = 0.05  # in points of R²: below this, the simpler method is worth more than the gain
STANDARD_ERRORS = 0.6  # under 1, or no gain from taming a single wild row would pass
LUCKY_ROWS = 7  # rows' worth of error that the best of many candidates can gain by chance
_LOWER_BOUND = 1.5  # standard errors: about what the best of ten is ahead by luck
LENIENT = Policy(on_invalid="missing")
ONE_SCALE = "one_scale"  # a key of a saved choice, which those of format 1 lack
ONLY = "the only candidate"
KEPT = "kept from the published fit, so that the column keeps its meaning"
_LUCK = "higher, but by too little to tell from luck"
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

    def to_json(self, planner: str, method: Spec, one_scale: bool) -> dict[str, Any]:
        """Describe the choice, where `method` is the column's steps as they are fitted."""
        facts = {"reason": self.reason, "measure": self.measure, "scores": self.scores}
        methods = {"method": method.written(), "base": (self.base or self.spec).written()}
        return {"planner": planner, **methods, ONE_SCALE: one_scale, **facts}


def standings(made: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return a saved choice's candidates, each with why it is or is not the one."""
    scores = made.get("scores", {})
    chosen = str(Spec.unchecked(made["base"])) if scores else ""
    to_beat = scores.get(chosen)
    rows = []
    for method, score in scores.items():
        remark = "cannot take these values" if score is None else ""
        if method == chosen:
            remark = "chosen"
        elif score is not None and to_beat is not None and score > to_beat:
            is_kept = made["reason"] == KEPT
            remark = "higher, but the published method stays until --rechoose" if is_kept else _LUCK
        rows.append(
            {"method": method, "score": score, "is_chosen": method == chosen, "remark": remark}
        )
    return rows


def gain_text(gain: float, against: Spec | str) -> str:
    return f"{gain:+.2f} points of held-out R² against {against}"


def paired_gains(losses: Floats, current: int) -> tuple[Floats, Floats]:
    """Return each row's gain over row `current` in points of R², and the gain's standard error.

    `losses` are held out, and scaled as an `Objective` scales them.
    """
    differences = losses[current] - losses
    means = differences.mean(axis=1)
    squares = np.einsum("ij,ij->i", differences, differences) / losses.shape[1]
    return 100 * means, 100 * np.sqrt(np.maximum(squares - means**2, 0) / losses.shape[1])


def has_skill(losses: Floats, objective: Objective) -> bool:
    """Return whether held-out losses are below those of no features, by more than luck."""
    return bool(losses.sum() < len(losses) - LUCKY_ROWS * objective.chance(np.ones(1)))


def best_gain(losses: Floats, objective: Objective) -> int:
    """Return the best candidate if it has skill and beats the first, or else the first.

    This is for one decision among a few candidates, where a wrong pick costs about as little as it
    seemed to gain. A search over many columns piles up such luck, and needs `best_clear_gain`.
    """
    gains = paired_gains(losses, 0)[0]
    best = int(np.where(gains > LEAST_GAIN, gains, 0).argmax())
    return best if has_skill(losses[best], objective) else 0


def best_clear_gain(losses: Floats, current: int, objective: Objective) -> int:
    """Return the best candidate that clearly beats the current one, or else the current one."""
    gains, noise = paired_gains(losses, current)
    # The best of many candidates gains a few rows' worth of error by luck alone. That bar does
    # most of the work: a gain that comes from taming one wild row is never above its own
    # standard error, however large and real it is.
    noise *= STANDARD_ERRORS * objective.doubt**0.5
    clear = np.where(gains > np.maximum(luck(losses[current], objective), noise), gains, 0)
    return int(clear.argmax()) if clear.any() else current


def surest_gain(losses: Floats, objective: Objective) -> int:
    """Return the candidate whose gain over the first has the highest lower bound.

    This is for changing many columns at once, where a bold method is often ahead by luck. The
    first wins only if no other gains more than luck.
    """
    gains, noise = paired_gains(losses, 0)
    bounds = gains - _LOWER_BOUND * noise * objective.doubt**0.5
    hopeful = gains > luck(losses[0], objective)
    return int(np.where(hopeful, bounds, -np.inf).argmax())


def luck(losses: Floats, objective: Objective) -> float:
    """Return the gain, in points, that the best of many candidates can have by chance."""
    return max(LEAST_GAIN, 100 * LUCKY_ROWS * objective.chance(losses) / len(losses))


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
