"""The features of a sample under their candidate methods, standardized and fitted only once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.kernels.jit import Bools, Floats
from ducknorm.transforms.selection import choice
from ducknorm.transforms.selection.objective import standardized
from ducknorm.transforms.spec import Spec

MOST_SEARCHED = 48  # more columns find more gains, but a solve takes time with the cube of this

Picks = dict[int, int]
"""For each column, by position, the rank of a method among its candidates."""


@dataclass(frozen=True)
class Table:
    picks: Picks
    features: Floats


class Candidates:
    def __init__(self, sample: Sample, options: Mapping[int, list[Spec]]) -> None:
        """`options` are the candidates of every feature by position. The first is the default."""
        self.sample, self.options = sample, options
        self.searched = [position for position, specs in options.items() if len(specs) > 1]
        self.is_wide = len(options) > MOST_SEARCHED
        self._fitted: dict[int, tuple[Floats, Bools]] = {}
        if not self.is_wide:
            self.fit(list(options))

    def fit(self, positions: list[int]) -> None:
        """Fit every candidate of these columns, in one go."""
        new = [position for position in positions if position not in self._fitted]
        if pairs := [(position, spec) for position in new for spec in self.options[position]]:
            ends = np.cumsum([len(self.options[position]) for position in new])[:-1]
            parts = (np.split(each, ends) for each in self.under(pairs))
            self._fitted.update(zip(new, zip(*parts, strict=True), strict=True))

    def __getitem__(self, position: int) -> tuple[Floats, Bools]:
        """Return the column under each candidate, and whether each can take it."""
        self.fit([position])
        return self._fitted[position]

    def under(self, pairs: list[tuple[int, Spec]]) -> tuple[Floats, Bools]:
        """Return columns under methods, and whether each method can take its column."""
        positions, specs = zip(*pairs, strict=True)
        values, usable = choice.normalized(self.sample, list(positions), list(specs))
        return standardized(values), usable

    @cached_property
    def default(self) -> Table:
        """Each column under its first candidate that can take it."""
        picks = dict.fromkeys(self.options, 0)
        features, usable = self._features(picks)
        for position in set(np.flatnonzero(~usable).tolist()).intersection(self.searched):
            values, can_take = self[position]
            picks[position] = int(can_take.argmax())
            features[position] = values[picks[position]]
        return Table(picks, features)

    def all_under(self, spec: Spec) -> Table:
        """Give a method to each column that allows it, and the default to the others."""
        default = self.default
        offering = {p: own.index(spec) for p, own in self.options.items() if spec in own}
        features, usable = self._features(default.picks | offering)
        features[~usable] = default.features[~usable]
        return Table(
            default.picks | {p: pick for p, pick in offering.items() if usable[p]}, features
        )

    def inputs(self, table: Table) -> Floats:
        """Return a fresh copy of all that the model sees."""
        context = [] if self.sample.context is None else [standardized(self.sample.context)]
        return np.vstack([table.features, *context])

    def _features(self, picks: Picks) -> tuple[Floats, Bools]:
        if self.is_wide:
            return self.under([(p, self.options[p][pick]) for p, pick in picks.items()])
        values = [self[position][0][pick] for position, pick in picks.items()]
        usable = [self[position][1][pick] for position, pick in picks.items()]
        return np.array(values), np.array(usable)
