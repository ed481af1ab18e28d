"""A table in memory as the source of a fit."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.fit_table import Summarize
from ducknorm.transforms.fitter import Summaries
from ducknorm.transforms.frames.base import Frame
from ducknorm.transforms.frames.numbers import category_codes, exact_offset
from ducknorm.transforms.groups import Grouping
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Bools, Floats, Ints
from ducknorm.transforms.missing_values import without_codes
from ducknorm.transforms.recipe import Kind, Recipe, with_offsets
from ducknorm.transforms.sampling import CONTEXT_KEY, Rows, Sampler, Samples

# A larger sample would show smaller drifts, but copying it would cost as much as a z-score fit.
_DRIFT_ROWS, _DRIFT_VALUES, _FEWEST_DRIFT_ROWS = 1024, 1 << 15, 64


class FrameSource:
    """All rows as one batch. `recipe` is the one given, adapted to the columns' offsets."""

    summaries: Summaries | None = None

    def __init__(
        self,
        frame: Frame,
        kinds: Mapping[str, Kind],
        recipe: Recipe,
        target: Floats | None,
        learn: Bools | None,
    ) -> None:
        self.kinds = kinds
        self.recipe = recipe
        self.offsets: dict[str, int] = {}
        if "integer" in kinds.values() and frame.floats() is None:
            integers = [name for name in recipe.specs if kinds[name] == "integer"]
            offsets = {name: exact_offset(frame.column(name)) for name in integers}
            self.recipe, self.offsets = with_offsets(recipe, offsets)
        values, self.is_copy = frame.matrix(list(recipe.specs), self.offsets)
        if codes := recipe.missing_values:
            values = without_codes(values, list(recipe.specs), codes, self.offsets)
            self.is_copy = True
            if target is not None:
                target = without_codes(target[None], [recipe.target or ""], codes, {})[0]
        keys = [frame.column(name) for name in recipe.by]
        learned_keys = keys if learn is None else [key.filter(learn) for key in keys]
        self.grouping = Grouping.learn(recipe.by, learned_keys) if keys else None
        groups = self.grouping.codes(keys) if self.grouping else None
        self.features = Batch(values, groups)
        batch = self.features if target is None else Batch(np.vstack([values, target]), groups)
        self._rows = Rows(batch, learn=learn, extras=_context(frame, kinds, recipe))
        self._samples: Samples | None = None

    def scan(self, summarize: Summarize) -> Summaries:
        return summarize(self._rows.learned)

    def samples(self) -> Samples:
        if self._samples is None:
            learned = self._rows.learned
            scored = int(np.isfinite(Sample(learned).target).sum())
            sizes = len(self.grouping or ()), self.features.rows, learned.rows, scored
            sampler = Sampler.for_recipe(self.recipe, *sizes)
            self._samples = sampler.finish(sampler.draw(self._rows), self.recipe, self.grouping)
        return self._samples

    def drift_sample(self) -> Floats:
        learned = self._rows.learned
        size = min(max(_DRIFT_VALUES // len(learned.values), _FEWEST_DRIFT_ROWS), _DRIFT_ROWS)
        if learned.rows <= size:
            return learned.values.copy()
        return learned.values.take(_drift_rows(learned.rows, size), axis=1)


def _context(frame: Frame, kinds: Mapping[str, Kind], recipe: Recipe) -> dict[str, pa.Array]:
    """Return the columns of `evaluate.with`, as numbers or as codes of categories."""
    arrays = {}
    for name, is_categorical in recipe.context.items():
        column = frame.column(name)
        if is_categorical:
            values = category_codes(column)
        elif kinds[name] == "time":
            ticks = pa.int32() if column.type.bit_width == 32 else pa.int64()
            values = column.cast(ticks).to_numpy().astype(float)
        else:
            values = frame.matrix([name], {})[0][0]
        arrays[CONTEXT_KEY + name] = pa.array(values)
    return arrays


@lru_cache(maxsize=16)
def _drift_rows(rows: int, size: int) -> Ints:
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
