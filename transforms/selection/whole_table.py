"""Finding the best single method for a whole table, which is where a search may start.

Gains that are too small to see in any one column can add up over many.
"""

from dataclasses import dataclass

import numpy as np

from ducknorm.transforms.evaluation.models import prepared
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.selection import choice
from ducknorm.transforms.selection.candidates import Candidates, Table
from ducknorm.transforms.selection.folded import FoldedModel, SortedFolds
from ducknorm.transforms.selection.objective import Objective, standardized
from ducknorm.transforms.spec import Spec

_SCREENING_VALUES = 2_000_000  # of each method in a wide table: more rank them more surely
_SHORTLIST = 3  # methods that get a real trial, each at the cost of a model
# With few rows for each column, a method's fit to single rows decides how it does on new ones. So
# it is refitted in each fold, which only a small table can afford for every method.
_THIN_ROWS_A_COLUMN, _SMALL_VALUES = 20, 50_000


@dataclass(frozen=True)
class Start:
    table: Table
    losses: Floats
    """Held out, as a `Judge` finds them."""
    reason: str = ""


class Judge:
    """Scores whole tables on held-out rows."""

    def __init__(self, candidates: Candidates, objective: Objective, folds: SortedFolds) -> None:
        self.candidates, self.objective, self.folds = candidates, objective, folds
        sample = candidates.sample
        is_thin = sample.rows < _THIN_ROWS_A_COLUMN * len(candidates.options)
        self._refits = is_thin and sample.batch.values.size <= _SMALL_VALUES

    def losses(self, table: Table) -> Floats:
        if self._refits:
            return _refitted_losses(self.candidates, table, self.objective, self.folds)
        return FoldedModel(self.candidates.inputs(table), self.objective, self.folds).losses()

    def starts(self) -> tuple[Start, Start | None]:
        """Return the default methods, and the best method for all columns, if it is better."""
        candidates, options = self.candidates, self.candidates.options
        offered = list(dict.fromkeys(spec for p in candidates.searched for spec in options[p][1:]))
        tried = offered if self._refits else _shortlist(candidates, offered, self.objective)
        tables = [candidates.default, *map(candidates.all_under, tried)]
        losses = np.stack([self.losses(table) for table in tables])
        best = choice.surest_gain(losses, self.objective)
        gain = choice.gain_text(100 * (losses[0] - losses[best]).mean(), "the first candidate")
        for_all = Start(
            tables[best], losses[best], f"the best method for the whole table, with {gain}"
        )
        return Start(tables[0], losses[0]), for_all if best else None


def _shortlist(candidates: Candidates, offered: list[Spec], objective: Objective) -> list[Spec]:
    """Return the methods under which the features, one by one, go most with the target."""
    sample, targets = candidates.sample, objective.targets
    if candidates.is_wide:
        rows = np.arange(0, sample.rows, -(-sample.batch.values.size // _SCREENING_VALUES))
        candidates, targets = Candidates(sample.take(rows), candidates.options), targets[:, rows]
    targets = standardized(targets).T
    return sorted(
        offered, key=lambda spec: -np.sum((candidates.all_under(spec).features @ targets) ** 2)
    )[:_SHORTLIST]


def _refitted_losses(
    candidates: Candidates, table: Table, objective: Objective, folds: SortedFolds
) -> Floats:
    """Return held-out losses, with the methods and the model fitted anew in each fold."""
    sample = candidates.sample
    specs = [candidates.options[p][pick].on_one_scale() for p, pick in table.picks.items()]
    scores = np.empty_like(objective.targets)
    for train, test in zip(folds.trains, folds.tests, strict=True):
        features = choice.normalized(sample.take(train), list(table.picks), specs, sample)[0]
        inputs = sample.with_context(features)
        known, unknown = prepared(inputs[:, train], inputs[:, test], "ridge")
        scores[:, test] = objective.take(train).near(known).scores(unknown)
    return objective.take(folds.tested).losses(scores[:, None, folds.tested])[0]
