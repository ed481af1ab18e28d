"""An increasing curve for each column, all fitted together against the target.

A curve is a sum of ramps between quantiles. Their slopes share a sign, which non-negative least
squares enforces, and a penalty on changes of slope, set by cross-validation, keeps it smooth. The
penalty is heavier on columns that matter little, whose shape the data cannot show.
"""

import numpy as np

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.evaluation.models import ALPHA
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.selection import choice
from ducknorm.transforms.selection.candidates import MOST_SEARCHED
from ducknorm.transforms.selection.choice import Choice
from ducknorm.transforms.selection.folded import SortedFolds
from ducknorm.transforms.selection.objective import Objective, Working, objective_for, standardized
from ducknorm.transforms.spec import Spec

_KNOTS = np.r_[0, 0.005, 0.02, np.arange(1, 20) / 20, 0.98, 0.995, 1]
_MOST_CURVED = 32  # more curves can gain more, but a solve takes time with the cube of this
_PENALTIES = (3000.0, 1000.0, 200.0, 50.0, 12.0, 3.0, 0.7)  # a finer grid costs a solve a fold
_BLENDED_ROWS = 10  # a penalty that is worse by this many rows' error gets 1/e of the best's weight
_STRAIGHT = 1e9  # a penalty heavy enough to leave no bend, yet light enough to solve accurately
_LEAST_SLOPE = 0.01  # of the mean slope: lower follows plateaus better, and inverts worse


def fit_curves(
    sample: Sample, target: Floats, specs: list[Spec], curved: list[int]
) -> dict[int, Choice]:
    """Add a curve to the `specs` of the columns at `curved`, unless the target is only noise."""
    folds = SortedFolds(sample.folds(choice.INNER_FOLDS))
    objective = objective_for(sample, target).take(folds.order)
    sample = sample.take(folds.order)
    base = choice.normalized(sample, list(range(len(specs))), specs)[0]
    knots = {p: _knots(base[p]) for p in curved}
    inputs = standardized(sample.with_context(base))
    working = objective.near(inputs)
    strengths = np.linalg.norm(working.coefficients, axis=0)
    bendable = [p for p in curved if len(knots[p]) > 2]
    chosen = sorted(bendable, key=lambda p: -strengths[p])[:_MOST_CURVED]
    if not chosen:
        return {}
    ramps = {p: _ramps(base[p], knots[p]) for p in chosen}
    problem = _Problem(ramps, inputs, *objective.for_curves(working, inputs), folds)
    penalties = (None, *_PENALTIES)
    losses = np.stack([problem.held_out(penalty) for penalty in penalties])
    totals = losses.sum(axis=1)
    best = int(totals.argmin())
    if not choice.has_skill(losses[best] / problem.objective.baseline, objective):
        return {}
    # Which penalty wins is largely luck on a small table, so near misses are blended in.
    luck = _BLENDED_ROWS * objective.chance(losses[best])
    shares = np.exp((totals[best] - totals) / (luck + 1e-300))
    gain = f"{choice.paired_gains(losses, 0)[0][best]:.2f} points of held-out R²"
    reason = f"a curve fitted against the target; all curves together gain {gain}"
    curves = zip(chosen, *map(problem.slopes, penalties), strict=True)
    return {
        p: Choice(_with_curve(specs[p], knots[p], np.array(slopes), shares), reason)
        for p, *slopes in curves
        if slopes[best].any()
    }


def _knots(values: Floats) -> Floats:
    present = values[np.isfinite(values)]
    if not len(present):
        return present
    knots = np.unique(np.quantile(present, _KNOTS, method="nearest"))
    return knots[np.diff(knots, prepend=-np.inf) > 1e-6 * (knots[-1] - knots[0])]


def _ramps(values: Floats, knots: Floats) -> Floats:
    filled = np.where(np.isfinite(values), values, np.nanmedian(values))
    ramps = np.clip(filled, knots[:-1, None], knots[1:, None]) / filled.std()
    return ramps - ramps.mean(axis=1, keepdims=True)


def _with_curve(spec: Spec, knots: Floats, slopes: Floats, shares: Floats) -> Spec:
    """Append a curve that blends the rows of `slopes`, each at a mean of 1. Flat means straight."""
    widths = np.diff(knots)
    slopes[~slopes.any(axis=1)] = 1
    slopes /= np.average(slopes, axis=1, weights=widths)[:, None]
    blended = np.maximum(np.average(slopes, axis=0, weights=shares), _LEAST_SLOPE)
    heights = np.concatenate([[0], np.cumsum(blended * widths)])
    return spec.then({"curve": {"x": knots.tolist(), "y": heights.tolist()}}, "zscore")


def _mixes(coefficients: Floats) -> Floats:
    """Return, for each response, the matrix from the unknowns to its coefficients.

    The last unknowns are the responses' intercepts.
    """
    responses, size = coefficients.shape
    lengths = np.linalg.norm(coefficients, axis=0)
    directions = np.divide(coefficients, lengths, np.ones_like(coefficients), where=lengths > 0)
    mixes = np.zeros((responses, size + 1, size + responses))
    mixes[:, np.arange(size), np.arange(size)] = directions
    mixes[:, size, size:] = np.eye(responses)
    return mixes


class _Problem:
    """With several responses, they share each curve, in the proportions of the straight fit."""

    def __init__(
        self,
        ramps: dict[int, Floats],
        inputs: Floats,
        objective: Objective,
        working: Working,
        folds: SortedFolds,
    ) -> None:
        self.objective, self.folds = objective.take(folds.tested), folds
        others = [p for p in range(len(inputs)) if p not in ramps]
        straight, held = ([], others) if len(others) > MOST_SEARCHED else (others, [])
        self.offsets = working.coefficients[:, held] @ inputs[held]
        self.design = np.vstack([*ramps.values(), inputs[straight], np.ones(inputs.shape[1])])
        self.owner = np.repeat(np.arange(len(ramps)), [len(own) for own in ramps.values()])
        self.mixes = _mixes(working.coefficients[:, [*np.array([*ramps])[self.owner], *straight]])
        size, width = len(self.owner), self.mixes.shape[2]
        self.grams = np.zeros((len(folds.tests) + 1, width, width))
        self.pulls = np.zeros(self.grams.shape[:2])
        aims = working.responses - self.offsets
        for mix, aim, weights in zip(self.mixes, aims, working.weights, strict=True):
            scaled = np.vstack([self.design, aim]) * np.sqrt(weights)
            products = folds.products(scaled, scaled, and_all=True)
            self.grams += mix.T @ products[:, :-1, :-1] @ mix
            self.pulls += products[:, -1, :-1] @ mix
        changes = (np.eye(size, k=1) - np.eye(size))[:-1][np.diff(self.owner) == 0]
        self.roughness = np.pad(changes.T @ changes, (0, width - size))
        shrink = ALPHA / np.bincount(self.owner)[self.owner]
        self.ridge = np.diag([*shrink, *[ALPHA] * len(straight), *[1e-9] * len(aims)])
        self.noise = objective.noise(working, inputs, self.held_out(None))

    def held_out(self, penalty: float | None) -> Floats:
        """Return held-out losses. A penalty of None gives the model with no curves."""
        scores = self.offsets.copy()
        for gram, pull, test in zip(self.grams, self.pulls, self.folds.tests, strict=False):
            scores[:, test] += self.mixes @ self._solve(gram, pull, penalty) @ self.design[:, test]
        return self.objective.losses(scores[:, None, self.folds.tested])[0]

    def slopes(self, penalty: float | None) -> list[Floats]:
        weights = np.abs(self._solve(self.grams[-1], self.pulls[-1], penalty)[: len(self.owner)])
        return np.split(weights, np.flatnonzero(np.diff(self.owner)) + 1)

    def _solve(self, gram: Floats, pull: Floats, penalty: float | None) -> Floats:
        from scipy.optimize import nnls

        if penalty is None:
            return np.linalg.solve(gram + self.ridge + self.roughness * _STRAIGHT, pull)
        size = len(self.owner)
        roughness = self.roughness * penalty * self.noise
        within = gram[:size, :size] * (self.owner[:, None] == self.owner)
        free = np.linalg.solve(gram + self.ridge + roughness, pull)
        power = np.bincount(self.owner, free[:size] * (within @ free[:size])) + 1e-12
        roughness[:size] *= (power / power.mean() + 0.02)[self.owner, None] ** -0.5
        system = gram + self.ridge + roughness
        free = np.linalg.solve(system, pull)
        # A curve takes the direction in which its unconstrained fit goes with its column.
        signs = np.where(np.bincount(self.owner, within @ free[:size]) < 0, -1.0, 1.0)[self.owner]
        augmented = np.column_stack([system[:, :size], pull])
        spill = np.linalg.solve(system[size:, size:], augmented[size:])
        reduced = augmented[:size] - system[:size, size:] @ spill
        root = np.linalg.cholesky(reduced[:, :-1] * signs * signs[:, None])
        goal = np.linalg.solve(root, reduced[:, -1] * signs)
        slopes = signs * nnls(root.T, goal, maxiter=50 * size)[0]
        return np.concatenate([slopes, spill[:, -1] - spill[:, :-1] @ slopes])
