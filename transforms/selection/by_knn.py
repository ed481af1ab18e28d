"""Choosing for nearest neighbours: one method for all, since distances mix the columns' scales."""

from collections.abc import Mapping

import numpy as np

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.evaluation.logistic import entropy, log_losses
from ducknorm.transforms.evaluation.models import predict, predict_chances, prepared
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.selection import choice
from ducknorm.transforms.selection.choice import Choice
from ducknorm.transforms.selection.objective import objective_for, standardized
from ducknorm.transforms.spec import Spec

CHOOSING_ROWS = 2_000  # more rows steady the choice, at a cost that grows with their square
_MEASURE = "points of held-out knn R² against the first candidate"


class NeighborSearch:
    def __init__(self, sample: Sample, options: Mapping[int, list[Spec]]) -> None:
        self.sample, self.options = sample, options
        self.splits = sample.folds(choice.INNER_FOLDS).splits()
        offered = (spec for specs in options.values() if len(specs) > 1 for spec in specs)
        self.candidates = list(dict.fromkeys(offered))
        columns = list(options)
        tables = map(self._fitted_specs, self.candidates)
        self.tables = [choice.normalized(sample, columns, specs) for specs in tables]

    def _specs(self, candidate: Spec) -> list[Spec]:
        """Return the candidate for each column that allows it, and the default for the others."""
        return [candidate if candidate in specs else specs[0] for specs in self.options.values()]

    def _fitted_specs(self, candidate: Spec) -> list[Spec]:
        pairs = zip(self._specs(candidate), self.options.values(), strict=True)
        return [spec.on_one_scale() if len(specs) > 1 else spec for spec, specs in pairs]

    def run(self, target: Floats) -> dict[int, Choice]:
        if not self.candidates:
            return {p: Choice(specs[0], choice.ONLY) for p, specs in self.options.items()}
        losses = np.stack([self._losses(values, target) for values, _ in self.tables])
        losses[[not usable.all() for _, usable in self.tables]] = np.nan
        first = int(np.isfinite(losses[:, 0]).argmax())
        best = choice.best_clear_gain(losses, first, objective_for(self.sample, target))
        gains = choice.paired_gains(losses, first)[0]
        reason = "no other method for the whole table raised held-out R² by more than noise"
        if best != first:
            reason = f"{choice.gain_text(gains[best], self.candidates[first])}, for the whole table"
        scores = choice.scored(self.candidates, gains)
        picks = zip(self.options, self._specs(self.candidates[best]), strict=True)
        return {position: Choice(spec, reason, scores, _MEASURE) for position, spec in picks}

    def _losses(self, features: Floats, y: Floats) -> Floats:
        inputs = self.sample.with_context(features)
        x, classes = prepared(inputs, inputs[:, :0], "knn")[0], self.sample.classes
        y = y if classes else standardized(y[None])[0]
        losses = []
        for train, test in self.splits:
            if classes:
                chances = predict_chances("knn", x[:, train], y[train], classes, x[:, test])
                losses.append(log_losses(y[test], chances) / entropy(y))
            else:
                losses.append((y[test] - predict("knn", x[:, train], y[train], x[:, test])) ** 2)
        return np.concatenate(losses)
