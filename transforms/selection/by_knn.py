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

CHOOSING_ROWS = 2_000  # more rows steady the choice, at a cost that grows with their square
_MEASURE = "points of held-out knn R² against the first candidate"


class NeighborSearch:
    def __init__(self, sample: Sample, options: Mapping[int, list[Spec]]) -> None:
        self.options = options
        self.splits = sample.folds(choice.INNER_FOLDS).splits()
        offered = (spec for specs in options.values() if len(specs) > 1 for spec in specs)
        self.candidates = list(dict.fromkeys(offered))
        columns = list(options)
        self.tables = [choice.normalized(sample, columns, self._specs(c)) for c in self.candidates]

    def _specs(self, candidate: Spec) -> list[Spec]:
        """Return the candidate for each column that allows it, and the default for the others."""
        return [candidate if candidate in specs else specs[0] for specs in self.options.values()]

    def run(self, target: Floats) -> dict[int, Choice]:
        if not self.candidates:
            return {p: Choice(specs[0], choice.ONLY) for p, specs in self.options.items()}
        y = standardized(target[None])[0]
        errors = np.stack([self._errors(values, y) for values, _ in self.tables])
        errors[[not usable.all() for _, usable in self.tables]] = np.nan
        first = int(np.isfinite(errors[:, 0]).argmax())
        best = choice.best_clear_gain(errors, first)
        gains = choice.paired_gains(errors, first)[0]
        reason = "no other method for the whole table raised held-out R² by more than noise"
        if best != first:
            reason = f"{choice.gain_text(gains[best], self.candidates[first])}, for the whole table"
        scores = choice.scored(self.candidates, gains)
        picks = zip(self.options, self._specs(self.candidates[best]), strict=True)
        return {position: Choice(spec, reason, scores, _MEASURE) for position, spec in picks}

    def _errors(self, values: Floats, y: Floats) -> Floats:
        x = prepared(values, values[:, :0], "knn")[0]
        misses = [
            y[test] - predict("knn", x[:, train], y[train], x[:, test])
            for train, test in self.splits
        ]
        return np.concatenate(misses) ** 2
