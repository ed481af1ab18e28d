"""The seeded samples that choosing, R² and the checks work on, drawn alike for every source."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ducknorm.transforms.evaluation.folds import Sample, sample_size
from ducknorm.transforms.groups import Grouping
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Bools
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.selection.planner import target_problem, usable_rows
from ducknorm.transforms.summaries.merging import MergesFields
from ducknorm.transforms.summaries.reservoir import Draw, Reservoir, scrambled

FOLD_KEY = "fold"
_SCORED_GROUPS = 200  # more groups vary R² less, but leave each with fewer rows to fit on


@dataclass(frozen=True)
class Rows:
    """A batch, and its place in the table."""

    batch: Batch
    start: int = 0
    learn: Bools | None = None
    """Which rows the fit learns from, where None means all."""
    extras: Mapping[str, pa.Array] = field(default_factory=dict)

    @cached_property
    def learned(self) -> Batch:
        return self.batch if self.learn is None else self.batch.take(self.learn)

    @cached_property
    def tickets(self) -> np.ndarray:
        """A hash of each row's position. Samples take the rows with the lowest."""
        return scrambled(np.arange(self.start, self.start + self.batch.rows, dtype=np.uint64))


@dataclass(frozen=True)
class Reservoirs(MergesFields):
    """Samples in the making."""

    learned: Reservoir
    other: Reservoir | None
    """Of the rows that `fit_where` leaves out."""
    scored: Reservoir | None
    """Of the learned rows that have a target."""


@dataclass(frozen=True)
class Samples:
    learned: Sample
    scored: Sample | None
    """The rows that R² is computed on, or None if the target cannot be scored."""
    warnings: list[str]


@dataclass(frozen=True)
class Sampler:
    learned: Draw
    other: Draw
    scored: Draw | None = None
    group_stride: int = 1
    """R² uses one group in this many, where a plain sample would hold too few rows of each."""

    @classmethod
    def for_recipe(cls, recipe: Recipe, groups: int, rows: int, learned: int, scored: int) -> Self:
        """Size the samples, given how many rows are learned from and how many have a target."""
        size = sample_size(len(recipe.names))
        stride = max(min(groups // _SCORED_GROUPS, scored // size), 1)
        # Halved with a stride, since the chosen groups may be the smaller ones.
        eligible = scored if stride == 1 else scored // stride // 2
        targets = None if recipe.target is None else Draw(size, eligible)
        return cls(Draw(size, learned), Draw(size, rows - learned), targets, stride)

    def draw(self, rows: Rows) -> Reservoirs:
        """Sample one batch. A target is its last column."""
        batch, learn = rows.batch, rows.learn
        other = None if learn is None else self.other.sample(batch, rows.tickets, ~learn)
        scored = None
        if self.scored:
            eligible = np.isfinite(Sample(batch).target) & (True if learn is None else learn)
            if batch.groups is not None and self.group_stride > 1:
                eligible &= batch.groups % self.group_stride == 0
            scored = self.scored.sample(batch, rows.tickets, eligible, rows.extras.get(FOLD_KEY))
        return Reservoirs(self.learned.sample(batch, rows.tickets, learn), other, scored)

    def finish(self, drawn: Reservoirs, recipe: Recipe, grouping: Grouping | None) -> Samples:
        learned = Sample(drawn.learned.batch, grouping)
        if drawn.scored is None:
            return Samples(learned, None, [])
        batch, keys = drawn.scored.batch, drawn.scored.keys
        if grouping and batch.groups is not None:
            batch = Batch(batch.values, batch.groups // self.group_stride)
            grouping = replace(grouping, keys=grouping.keys[:: self.group_stride])
        scored = Sample(batch, grouping)
        share = float(np.isfinite(learned.target).mean())
        problem = target_problem(scored, recipe.target or "", share)
        if keys is not None:
            plain = keys.dictionary_decode() if pa.types.is_dictionary(keys.type) else keys
            ranks = pc.rank(plain, tiebreaker="dense").to_numpy().astype(np.int64)
            scored = replace(scored, scheme=recipe.fold_scheme, keys=ranks)
        return Samples(
            learned, scored if usable_rows(scored) else None, [problem] if problem else []
        )
