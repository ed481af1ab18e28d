"""Finding the best single method for a whole table, which is where a search starts.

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
    reason: str
    optimism: float
    """How many times the model's loss on its own rows its held-out loss is."""


def best_for_all(candidates: Candidates, objective: Objective, folds: SortedFolds) -> Start:
    sample, options = candidates.sample, candidates.options
    offered = list(dict.fromkeys(spec for p in candidates.searched for spec in options[p][1:]))
    is_thin = sample.rows < _THIN_ROWS_A_COLUMN * len(options)
    if is_thin and sample.batch.values.size <= _SMALL_VALUES:
        tables = [candidates.default, *map(candidates.all_under, offered)]
        losses = [_refitted_losses(candidates, table, objective, folds) for table in tables]
    else:
        shortlist = _shortlist(candidates, offered, objective)
        tables = [candidates.default, *map(candidates.all_under, shortlist)]
        losses = [FoldedModel(candidates.inputs(t), objective, folds).losses() for t in tables]
    best = choice.surest_gain(np.stack(losses), objective)
    gain = choice.gain_text(100 * (losses[0] - losses[best]).mean(), "the first candidate")
    inputs = candidates.inputs(tables[best])
    own_loss = objective.losses(objective.near(inputs).scores(inputs)[:, None]).mean()
    optimism = max(losses[best].mean() / max(own_loss, 1e-12), 1)
    return Start(tables[best], f"the best method for the whole table, with {gain}", optimism)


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
