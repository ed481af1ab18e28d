"""A linear model solved in every fold at once, in which one input can be swapped cheaply."""

import numpy as np

from ducknorm.transforms.evaluation.folds import Folds
from ducknorm.transforms.evaluation.models import ALPHA
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.selection.objective import Objective


class SortedFolds:
    """Folds over rows that are sorted by `order`, which makes each block a slice."""

    def __init__(self, folds: Folds) -> None:
        self.order = np.argsort(folds.blocks, kind="stable")
        edges = np.searchsorted(folds.blocks[self.order], np.arange(folds.trains.shape[1] + 1))
        self._blocks = [slice(a, b) for a, b in zip(edges, edges[1:], strict=False)]
        self._trains = folds.trains.astype(float)
        self.tests = [self._blocks[test] for test in folds.tests]
        self.trains = [np.flatnonzero(train[folds.blocks[self.order]]) for train in folds.trains]
        self.tested = slice(self.tests[0].start, None)

    def products(self, left: Floats, right: Floats, and_all: bool = False) -> Floats:
        """Return products by (fold, row of `left`, row of `right`), over the training rows.

        `and_all` adds one more fold, which trains on every row.
        """
        parts = np.stack([left[:, block] @ right[:, block].T for block in self._blocks])
        trains = np.vstack([self._trains, np.ones(len(parts))]) if and_all else self._trains
        return np.tensordot(trains, parts, 1)

    def sums(self, left: Floats, right: Floats) -> Floats:
        """Return only the products of each row with its counterpart, by (fold, row)."""
        parts = [np.einsum("ij,ij->i", left[:, block], right[:, block]) for block in self._blocks]
        return self._trains @ np.stack(parts)


class FoldedModel:
    """Of the standardized `inputs`, those at `free` are solved for, and the rest held as fitted."""

    def __init__(
        self,
        inputs: Floats,
        objective: Objective,
        folds: SortedFolds,
        free: list[int] | None = None,
    ) -> None:
        working = objective.near(inputs)
        free = list(range(len(inputs))) if free is None else free
        held = working.coefficients.copy()
        held[:, free] = 0
        self._offsets = held @ inputs
        self._folds, self._weights = folds, working.weights
        self._objective = objective.take(folds.tested)
        self._design = np.vstack([inputs[free], np.ones(inputs.shape[1])])
        self._aims = (working.responses - self._offsets) * working.weights
        scaled = (self._design * np.sqrt(weights) for weights in working.weights)
        self._grams = np.stack([folds.products(each, each) for each in scaled])
        self._grams += np.diag([ALPHA] * len(free) + [1e-9])
        self._pulls = np.moveaxis(folds.products(self._design, self._aims), 2, 0)[..., None]

    def losses(self) -> Floats:
        """Return each tested row's held-out loss."""
        return self._losses(
            self._scores(np.asarray(np.linalg.solve(self._grams, self._pulls), float))
        )[0]

    def losses_with(self, slot: int, candidates: Floats) -> Floats:
        """Return held-out losses with each of the candidates in place of the free input `slot`."""
        folds = self._folds
        rest = np.delete(np.arange(len(self._design)), slot)
        weighted = candidates * self._weights[:, None]
        across = np.stack([folds.products(self._design, each)[:, rest] for each in weighted])
        squares = np.stack([folds.sums(candidates, each) for each in weighted])
        pulls = np.moveaxis(folds.products(candidates, self._aims), 2, 0)
        both = np.concatenate([across, self._pulls[:, :, rest]], axis=3)
        solved = np.linalg.solve(self._grams[:, :, rest[:, None], rest], both)
        # By the Schur complement: each candidate's coefficient, given the other inputs.
        left = squares + ALPHA - (across * solved[..., :-1]).sum(axis=2)
        own = (pulls - (across * solved[..., -1:]).sum(axis=2)) / left
        others = np.insert(solved[..., -1:] - solved[..., :-1] * own[:, :, None], slot, 0, axis=2)
        scores = self._scores(others)
        for fold, test in enumerate(folds.tests):
            scores[..., test] += own[:, fold, :, None] * candidates[:, test]
        return self._losses(scores)

    def swap(self, slot: int, values: Floats) -> None:
        self._design[slot] = values
        products = np.moveaxis(self._folds.products(self._design, values * self._weights), 2, 0)
        products[..., slot] += ALPHA
        self._grams[:, :, slot] = self._grams[:, :, :, slot] = products
        self._pulls[:, :, slot, 0] = self._folds.products(values[None], self._aims)[:, 0].T

    def _scores(self, coefficients: Floats) -> Floats:
        """Score each fold's test rows, given coefficients by (response, fold, input, candidate)."""
        scores = np.empty((len(coefficients), coefficients.shape[3], self._design.shape[1]))
        for fold, test in enumerate(self._folds.tests):
            scores[..., test] = coefficients[:, fold].transpose(0, 2, 1) @ self._design[:, test]
            scores[..., test] += self._offsets[:, None, test]
        return scores

    def _losses(self, scores: Floats) -> Floats:
        return self._objective.losses(scores[..., self._folds.tested])
