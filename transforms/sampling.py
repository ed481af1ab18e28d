"""The seeded samples that choosing, R² and the checks work on, drawn alike for every source."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ducknorm.transforms.evaluation.classes import as_classes, holds_classes
from ducknorm.transforms.evaluation.context import context_of
from ducknorm.transforms.evaluation.folds import Sample, sample_size
from ducknorm.transforms.groups import Grouping
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Bools
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.selection.planner import target_problem, usable_rows
from ducknorm.transforms.summaries.merging import MergesFields
from ducknorm.transforms.summaries.reservoir import Draw, Reservoir, scrambled

FOLD_KEY = "fold"
CONTEXT_KEY = "with:"
"""With a column's name after it, the key of its numbers or codes among a batch's extras."""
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
            wanted = (key for key in rows.extras if key.startswith((FOLD_KEY, CONTEXT_KEY)))
            extras = {key: rows.extras[key] for key in wanted}
            scored = self.scored.sample(batch, rows.tickets, eligible, extras)
        return Reservoirs(self.learned.sample(batch, rows.tickets, learn), other, scored)

    def finish(self, drawn: Reservoirs, recipe: Recipe, grouping: Grouping | None) -> Samples:
        learned = Sample(drawn.learned.batch, grouping)
        if drawn.scored is None:
            return Samples(learned, None, [])
        sample = self._scored_sample(drawn.scored, recipe, grouping)
        share = float(np.isfinite(learned.target).mean())
        warnings = [target_problem(sample, recipe.target or "", share)]
        scored = sample if usable_rows(sample) else None
        if scored and holds_classes(scored, recipe.task, recipe.target_is_text):
            scored, remark = as_classes(scored)
            ending = "." if scored else ". There is no R², and auto goes by normality."
            warnings.append(remark and f"The target {recipe.target!r} {remark}{ending}")
        return Samples(learned, scored, [warning for warning in warnings if warning])

    def _scored_sample(self, drawn: Reservoir, recipe: Recipe, grouping: Grouping | None) -> Sample:
        batch = drawn.batch
        if grouping and batch.groups is not None:
            batch = Batch(batch.values, batch.groups // self.group_stride)
            grouping = replace(grouping, keys=grouping.keys[:: self.group_stride])
        sample = Sample(batch, grouping)
        if (keys := drawn.extras.get(FOLD_KEY)) is not None:
            plain = keys.dictionary_decode() if pa.types.is_dictionary(keys.type) else keys
            ranks = pc.rank(plain, tiebreaker="dense").to_numpy().astype(np.int64)
            sample = replace(sample, scheme=recipe.fold_scheme, keys=ranks)
        if recipe.context and batch.rows:
            arrays = {name: drawn.extras[CONTEXT_KEY + name] for name in recipe.context}
            columns = {name: array.to_numpy(zero_copy_only=False) for name, array in arrays.items()}
            sample = replace(sample, context=context_of(columns, recipe.context))
        return sample
