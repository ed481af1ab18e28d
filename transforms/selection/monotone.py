"""An increasing curve for each column, all fitted together against the target.

A curve is a sum of ramps between quantiles. Their slopes share a sign, which non-negative least
squares enforces, and a penalty on changes of slope, set by cross-validation, keeps it smooth. The
penalty is heavier on columns that matter little, whose shape the data cannot show.
"""

import numpy as np

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.evaluation.models import ALPHA, ridge_weights
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.selection import choice
from ducknorm.transforms.selection.by_ridge import MOST_SEARCHED, FoldedGram, standardized
from ducknorm.transforms.selection.choice import Choice
from ducknorm.transforms.spec import Spec

_LOWER_KNOTS = np.array([0, 0.005, 0.02, 0.05, 0.1, 0.17, 0.25, 0.37])
_KNOTS = [*_LOWER_KNOTS, 0.5, *(1 - _LOWER_KNOTS[::-1])]
_MOST_CURVED = 32  # more curves can gain more, but a solve takes time with the cube of this
_OUTLYING = 4  # residual sds: lower resists wild targets better, and flattens real extremes
_PENALTIES = (3000.0, 1000.0, 200.0, 50.0, 12.0, 3.0, 0.7)  # a finer grid costs a solve a fold
_BLENDED_ROWS = 10  # a penalty that is worse by this many rows' error gets 1/e of the best's weight
_STRAIGHT = 1e9  # a penalty heavy enough to leave no bend, yet light enough to solve accurately
_LEAST_SLOPE = 0.01  # of the mean slope: lower follows plateaus better, and inverts worse


def fit_curves(
    sample: Sample, target: Floats, specs: list[Spec], curved: list[int]
) -> dict[int, Choice]:
    """Add a curve to the `specs` of the columns at `curved`, unless the target is only noise."""
    base = choice.normalized(sample, list(range(len(specs))), specs)[0]
    flat = standardized(base)
    y = standardized(target[None])[0]
    weights = ridge_weights(flat, y)
    knots = {p: _knots(base[p]) for p in curved}
    bendable = [p for p in curved if len(knots[p]) > 2]
    chosen = sorted(bendable, key=lambda p: -abs(weights[p]))[:_MOST_CURVED]
    if not chosen:
        return {}
    # A few wild targets would otherwise bend a curve's thinly populated ends.
    residuals = y - weights @ flat
    y = y - residuals + np.clip(residuals, *np.array([-1, 1]) * _OUTLYING * residuals.std())
    straight = [p for p in range(len(specs)) if p not in chosen]
    if len(straight) > MOST_SEARCHED:
        y = y - weights[straight] @ flat[straight]
        straight = []
    problem = _Problem([_ramps(base[p], knots[p]) for p in chosen], flat[straight], y, sample)
    penalties = (None, *_PENALTIES)
    errors = np.stack([problem.held_out(penalty) for penalty in penalties])
    totals = errors.sum(axis=1)
    best = int(totals.argmin())
    if not choice.has_skill(errors[best] / y.var()):
        return {}
    # Which penalty wins is largely luck on a small table, so near misses are blended in.
    shares = np.exp((totals[best] - totals) / (_BLENDED_ROWS * errors[best].mean() + 1e-300))
    gain = f"{choice.paired_gains(errors, 0)[0][best]:.2f} points of held-out R²"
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


class _Problem:
    def __init__(self, ramps: list[Floats], straight: Floats, y: Floats, sample: Sample) -> None:
        design = np.vstack([*ramps, straight])
        self.gram = FoldedGram(design, sample.folds(choice.INNER_FOLDS))
        self.y = y[self.gram.order]
        self.pulls = self.gram.products(self.y[None])[:, :, 0]
        self.owner = np.repeat(np.arange(len(ramps)), [len(own) for own in ramps])
        size = len(self.owner)
        changes = (np.eye(size, k=1) - np.eye(size))[:-1][np.diff(self.owner) == 0]
        self.roughness = np.pad(changes.T @ changes, (0, len(straight) + 1))
        shrink = ALPHA / np.bincount(self.owner)[self.owner]
        self.ridge = np.diag([*shrink, *[ALPHA] * len(straight), 0])
        self.whole = np.pad(design @ design.T, (0, 1)) + np.diag([0] * len(design) + [len(y)])
        self.whole_pull = np.append(design @ y, y.sum())
        self.noise = max(float(self.held_out(None).mean()), 1e-6)

    def held_out(self, penalty: float | None) -> Floats:
        """Return held-out squared errors. A penalty of None gives the model with no curves."""
        folds = zip(self.gram.grams, self.pulls, self.gram.tests, strict=True)
        fits = [(self._solve(gram, pull, penalty), test) for gram, pull, test in folds]
        misses = [self.y[test] - weights @ self.gram.design[:, test] for weights, test in fits]
        return np.concatenate(misses) ** 2

    def slopes(self, penalty: float | None) -> list[Floats]:
        weights = np.abs(self._solve(self.whole, self.whole_pull, penalty)[: len(self.owner)])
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
