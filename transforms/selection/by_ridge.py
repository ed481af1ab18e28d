"""Choosing each column's method by the held-out R² of a ridge model.

Every candidate of every column goes into one Gram matrix for each fold, so trying a change costs a
small solve instead of a fit.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ducknorm.transforms.evaluation.folds import Folds, Sample
from ducknorm.transforms.evaluation.models import ALPHA, prepared, ridge_weights
from ducknorm.transforms.kernels.jit import Bools, Floats, Ints
from ducknorm.transforms.selection import choice
from ducknorm.transforms.selection.choice import Choice
from ducknorm.transforms.spec import Spec

SWEEPS = 3  # more rounds over the columns let choices adapt to each other, and take longer
MOST_SEARCHED = 48  # more columns find more gains, but a solve takes time with the cube of this
_SCREENED = 5  # screening tries every fifth candidate: more would miss fewer bends, more slowly


def standardized(values: Floats) -> Floats:
    return prepared(values, values[:, :0], "ridge")[0]


class FoldedGram:
    """Products of the rows of a design, over the training rows of each fold."""

    def __init__(self, design: Floats, folds: Folds) -> None:
        self.order = np.argsort(folds.blocks, kind="stable")
        self.design = np.vstack([design.take(self.order, axis=1), np.ones(len(self.order))])
        self.intercept = len(design)
        edges = np.searchsorted(folds.blocks[self.order], np.arange(folds.trains.shape[1] + 1))
        self._blocks = [slice(a, b) for a, b in zip(edges, edges[1:], strict=False)]
        self._trains = folds.trains.astype(float)
        self.tests = [self._blocks[test] for test in folds.tests]
        self.grams = self.products(self.design)

    def products(self, rows: Floats) -> Floats:
        """Return products by (fold, design row, one of `rows`), for rows sorted by `order`."""
        parts = np.stack([self.design[:, block] @ rows[:, block].T for block in self._blocks])
        return np.tensordot(self._trains, parts, 1)


@dataclass
class _Column:
    rows: Ints
    """Where its candidates are in the design."""
    usable: Bools


class RidgeSearch:
    """A search over candidates that are fitted once, to run against any form of the target."""

    def __init__(self, sample: Sample, options: Mapping[int, list[Spec]]) -> None:
        """Fit `options`, the candidates of every feature by position. The first is the default."""
        self.options = options
        base, _ = choice.normalized(sample, list(options), [specs[0] for specs in options.values()])
        self.base = standardized(base)
        self.members = list(options)
        if len(options) > MOST_SEARCHED:
            searched = [position for position, specs in options.items() if len(specs) > 1]
            self.members = self._promising(sample, searched)
        positions = [position for position in self.members for _ in options[position]]
        specs = [spec for position in self.members for spec in options[position]]
        design, usable = choice.normalized(sample, positions, specs)
        self.columns = {}
        for position in self.members:
            rows = np.flatnonzero(np.equal(positions, position))
            self.columns[position] = _Column(rows, usable[rows])
        self.gram = FoldedGram(standardized(design), sample.folds(choice.INNER_FOLDS))

    def _promising(self, sample: Sample, searched: list[int]) -> list[int]:
        """Return the columns of a wide table whose candidates best explain the default's errors."""
        y = standardized(sample.target[None])[0]
        errors = y - ridge_weights(self.base, y) @ self.base
        promise = []
        for start in range(0, len(searched), MOST_SEARCHED):
            chunk = searched[start : start + MOST_SEARCHED]
            screened = {position: self.options[position][1::_SCREENED] for position in chunk}
            positions = [position for position in chunk for _ in screened[position]]
            specs = [spec for position in chunk for spec in screened[position]]
            design = standardized(choice.normalized(sample, positions, specs)[0])
            novel = np.maximum(1 - np.mean(design * self.base[positions], axis=1) ** 2, 1e-3)
            gains = (design @ errors) ** 2 / novel
            promise += [gains[np.equal(positions, position)].max() for position in chunk]
        return sorted(searched[i] for i in np.argsort(promise)[::-1][:MOST_SEARCHED])

    def run(self, target: Floats) -> dict[int, Choice]:
        y = standardized(target[None])[0]
        if len(self.members) < len(self.options):  # the columns left out stay as they are
            weights = ridge_weights(self.base, y)
            weights[self.members] = 0
            y = y - weights @ self.base
        y = y[self.gram.order]
        pulls = self.gram.products(y[None])[:, :, 0]
        picks = {position: int(column.usable.argmax()) for position, column in self.columns.items()}
        searched = [position for position in picks if len(self.options[position]) > 1]
        gains: dict[int, Floats] = {}
        unchanged = 0
        for position in searched * SWEEPS:
            errors = self._errors(position, picks, y, pulls)
            pick = choice.best_clear_gain(errors, picks[position])
            unchanged = unchanged + 1 if pick == picks[position] else 1
            picks[position] = pick
            gains[position] = choice.paired_gains(errors, 0)[0]
            if unchanged == len(searched):
                break
        skipped = f"not among the {MOST_SEARCHED} columns where another method showed most promise"
        why = {p: skipped if len(specs) > 1 else choice.ONLY for p, specs in self.options.items()}
        chosen = {p: Choice(specs[0], why[p]) for p, specs in self.options.items()}
        return chosen | {p: _explained(self.options[p], picks[p], gains[p]) for p in gains}

    def _errors(self, position: int, picks: Mapping[int, int], y: Floats, pulls: Floats) -> Floats:
        """Return held-out squared errors for a column's candidates, with the others as picked."""
        gram = self.gram
        own = self.columns[position].rows
        others = [self.columns[p].rows[pick] for p, pick in picks.items() if p != position]
        rest = np.array([*others, gram.intercept])
        penalty = np.diag([ALPHA] * len(others) + [0])
        across = gram.grams[:, rest[:, None], own]
        both = np.concatenate([across, pulls[:, rest, None]], axis=2)
        solved = np.linalg.solve(gram.grams[:, rest[:, None], rest] + penalty, both)
        # By the Schur complement: each candidate's weight, given the other columns.
        left = gram.grams[:, own, own] + ALPHA - (across * solved[:, :, :-1]).sum(axis=1)
        weights = (pulls[:, own] - (across * solved[:, :, -1:]).sum(axis=1)) / left
        rest_weights = solved[:, :, -1:] - solved[:, :, :-1] * weights[:, None, :]
        rest_rows, own_rows = gram.design[rest], gram.design[own[0] : own[-1] + 1]
        misses = []
        for fold, test in enumerate(gram.tests):
            unexplained = y[test] - rest_weights[fold].T @ rest_rows[:, test]
            misses.append(unexplained - weights[fold, :, None] * own_rows[:, test])
        errors = np.hstack(misses)
        errors[~self.columns[position].usable] = np.nan
        return errors * errors


def _explained(candidates: list[Spec], pick: int, gains: Floats) -> Choice:
    if pick and np.isnan(gains[0]):
        reason = f"{candidates[0]} cannot take this column's values"
    elif pick:
        reason = choice.gain_text(gains[pick], candidates[0])
    else:
        reason = "no other method raised held-out R² by more than noise"
    return Choice(candidates[pick], reason, choice.scored(candidates, gains), choice.R2_MEASURE)
