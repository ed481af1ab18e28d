"""Choosing for nearest neighbours: one method for all, since distances mix the columns' scales."""

from collections.abc import Mapping

import numpy as np

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.evaluation.models import predict, prepared
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.selection import choice
from ducknorm.transforms.selection.by_ridge import standardized
from ducknorm.transforms.selection.choice import Choice
from ducknorm.transforms.spec import Spec

CHOOSING_ROWS = 2_000


class NeighborSearch:
    def __init__(self, sample: Sample, options: Mapping[int, list[Spec]]) -> None:
        self.options, self.splits = options, sample.folds(choice.INNER_FOLDS).splits()
        self.candidates = list(
            dict.fromkeys(s for specs in options.values() if len(specs) > 1 for s in specs)
        )
        self.tables = [
            choice.normalized(
                sample, list(options), [self._pick(specs, candidate) for specs in options.values()]
            )
            for candidate in self.candidates
        ]

    @staticmethod
    def _pick(specs: list[Spec], candidate: Spec) -> Spec:
        return candidate if candidate in specs else specs[0]

    def run(self, target: Floats) -> dict[int, Choice]:
        if not self.candidates:
            return {p: Choice(specs[0], "the only candidate") for p, specs in self.options.items()}
        y = standardized(target[None])[0]
        errors = np.stack(
            [
                self._errors(values, y) if usable.all() else self._errors(values, y) * np.nan
                for values, usable in self.tables
            ]
        )
        first = int(np.isfinite(errors[:, 0]).argmax())
        best, gains = choice.best_clear_gain(errors, first), choice.paired_gains(errors, first)[0]
        reason = "no other method for the whole table raised held-out R² by more than noise"
        if best != first:
            reason = (
                f"{gains[best]:+.2f} points of held-out R² against {self.candidates[first]}, for "
                "the whole table"
            )
        scores, measure = (
            choice.scored(self.candidates, gains),
            "points of held-out knn R² against the first candidate",
        )
        return {
            position: Choice(self._pick(specs, self.candidates[best]), reason, scores, measure)
            for position, specs in self.options.items()
        }

    def _errors(self, values: Floats, y: Floats) -> Floats:
        x = prepared(values, values[:, :0], "knn")[0]
        misses = [
            y[test] - predict("knn", x[:, train], y[train], x[:, test])
            for train, test in self.splits
        ]
        return np.concatenate(misses) ** 2
