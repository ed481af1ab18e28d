"""Choosing each column's method by the held-out R² of a ridge or logistic model.

The search changes one column at a time. It starts from the default methods, and again from the best
method for the whole table if that might end higher.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.selection import choice
from ducknorm.transforms.selection.candidates import MOST_SEARCHED, Candidates, Table
from ducknorm.transforms.selection.choice import Choice
from ducknorm.transforms.selection.folded import FoldedModel, SortedFolds
from ducknorm.transforms.selection.objective import Objective, Working, objective_for
from ducknorm.transforms.selection.whole_table import Judge, Start
from ducknorm.transforms.spec import Spec

SWEEPS = 3  # more rounds over the columns let choices adapt to each other, and take longer
_SCREENED = 5  # screening tries every fifth candidate: more would miss fewer bends, more slowly
_SKIPPED = f"not among the {MOST_SEARCHED} columns where another method showed most promise"


class RidgeSearch:
    """A search over candidates that are fitted once, to run against any form of the target."""

    def __init__(self, sample: Sample, options: Mapping[int, list[Spec]]) -> None:
        """`options` are the candidates of every feature by position. The first is the default."""
        self.sample, self.options = sample, options
        self.folds = SortedFolds(sample.folds(choice.INNER_FOLDS))
        self.candidates = Candidates(sample.take(self.folds.order), options)

    def run(self, target: Floats) -> dict[int, Choice]:
        only = {p: Choice(specs[0], choice.ONLY) for p, specs in self.options.items()}
        if not self.candidates.searched:
            return only
        objective = objective_for(self.sample, target).take(self.folds.order)
        judge = Judge(self.candidates, objective, self.folds)
        default, for_all = judge.starts()
        chosen, table = self._search(objective, default)
        if for_all is None:
            return only | chosen
        luck = choice.luck(default.losses, objective) / 100

        def fair_loss(start: Start, result: Table) -> float:
            """Each change was picked for its score on these same rows, which flatters it."""
            changes = sum(result.picks[p] != pick for p, pick in start.table.picks.items())
            return float(judge.losses(result).mean()) + changes * luck

        to_beat = fair_loss(default, table)
        if for_all.losses.mean() > to_beat:
            return only | chosen
        other, other_table = self._search(objective, for_all)
        return only | (other if fair_loss(for_all, other_table) + luck < to_beat else chosen)

    def _search(self, objective: Objective, start: Start) -> tuple[dict[int, Choice], Table]:
        inputs = self.candidates.inputs(start.table)
        working = objective.near(inputs)
        # A model that overfits makes any change look more telling than it is.
        own_loss = objective.losses(working.scores(inputs)[:, None]).mean()
        optimism = max(start.losses.mean() / max(own_loss, 1e-12), 1)
        objective = replace(objective, doubt=objective.doubt * optimism)
        started = {p: start.table.picks[p] for p in self.candidates.searched}
        left = {
            p: Choice(self.options[p][pick], start.reason if pick else _SKIPPED)
            for p, pick in started.items()
        }
        chosen, table = self._sweep(objective, start, self._promising(start, inputs, working))
        return left | chosen, table

    def _promising(self, start: Start, inputs: Floats, working: Working) -> list[int]:
        """Return the columns to search: in a wide table, those that may best explain its errors."""
        searched = self.candidates.searched
        if len(searched) <= MOST_SEARCHED:
            return searched
        errors = (working.responses - working.scores(inputs)) * working.weights
        promise = []
        for first in range(0, len(searched), MOST_SEARCHED):
            chunk = searched[first : first + MOST_SEARCHED]
            pairs = [(p, spec) for p in chunk for spec in self._screened(p, start)]
            positions = [position for position, _ in pairs]
            design = self.candidates.under(pairs)[0]
            novel = np.maximum(1 - np.mean(design * inputs[positions], axis=1) ** 2, 1e-3)
            gains = np.sum((design @ errors.T) ** 2, axis=1) / novel
            promise += [gains[np.equal(positions, position)].max() for position in chunk]
        return sorted(searched[i] for i in np.argsort(promise)[::-1][:MOST_SEARCHED])

    def _screened(self, position: int, start: Start) -> list[Spec]:
        specs = self.options[position]
        return specs[1::_SCREENED] + (specs[:1] if start.table.picks[position] else [])

    def _sweep(
        self, objective: Objective, start: Start, members: list[int]
    ) -> tuple[dict[int, Choice], Table]:
        """Change the members' picks one at a time, until none changes."""
        self.candidates.fit(members)
        picks, inputs = dict(start.table.picks), self.candidates.inputs(start.table)
        features = members if self.candidates.is_wide else list(self.options)
        free = [*features, *range(len(self.options), len(inputs))]
        chosen = {}
        unchanged = 0
        for position in members * SWEEPS:
            if position == members[0]:
                model = FoldedModel(inputs, objective, self.folds, free)
            values, usable = self.candidates[position]
            losses = model.losses_with(free.index(position), values)
            losses[~usable] = np.nan
            gains = 100 * (losses[0].mean() - losses.mean(axis=1))
            pick = choice.best_clear_gain(losses, picks[position], objective)
            for_all = start.reason if pick == start.table.picks[position] else None
            if gains[pick] <= 0 and not for_all:
                pick = 0  # other columns have taken over what it once gained
            chosen[position] = _explained(self.options[position], pick, gains, for_all)
            unchanged += 1
            if pick != picks[position]:
                picks[position], inputs[position], unchanged = pick, values[pick], 1
                model.swap(free.index(position), values[pick])
            if unchanged == len(members):
                break
        return chosen, Table(picks, inputs[: len(picks)])


def _explained(candidates: list[Spec], pick: int, gains: Floats, for_all: str | None) -> Choice:
    """Give a pick its reason. `for_all` is the whole table's, if that is where the pick is from."""
    if pick and np.isnan(gains[0]):
        reason = f"{candidates[0]} cannot take this column's values"
    elif pick and gains[pick] < choice.LEAST_GAIN and for_all:
        reason = for_all
    elif pick:
        reason = choice.gain_text(gains[pick], candidates[0])
    else:
        reason = "no other method raised held-out R² by more than noise"
    return Choice(candidates[pick], reason, choice.scored(candidates, gains), choice.R2_MEASURE)
