"""The first half of every command: open the source, resolve the columns, and survey the rows."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ducknorm.config.config import Config
from ducknorm.engines import passes
from ducknorm.engines.local import Engine
from ducknorm.errors import InputError, raise_all
from ducknorm.pipeline.blueprint import Blueprint, for_fitting
from ducknorm.pipeline.request import progress
from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.fitter import Fitter
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.selection.planner import target_problem, usable_rows
from ducknorm.transforms.tally import invalid_message
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.source import Snapshot, open_source, require_files, with_fit_where


@dataclass(frozen=True)
class Reading:
    config: Config
    snapshot: Snapshot
    blueprint: Blueprint
    survey: passes.Survey
    fitter: Fitter | None
    """If the survey was also the fit's first pass."""

    @property
    def recipe(self) -> Recipe:
        assert self.blueprint.recipe is not None
        return self.blueprint.recipe

    @property
    def digest(self) -> str:
        text = json.dumps([self.snapshot.types, self.snapshot.rows, self.survey.digest % 2**64])
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def learned_sample(self) -> Sample:
        return Sample(self.survey.learned.batch, self.blueprint.layout.grouping)

    def scored_sample(self) -> Sample | None:
        """The rows that R² is computed on, or None if the target cannot be scored."""
        rows, evaluate = self.survey.scored, self.config.settings.evaluate
        if rows is None:
            return None
        sample, stride = Sample(rows.batch), self.blueprint.group_stride
        if (grouping := self.blueprint.layout.grouping) and rows.batch.groups is not None:
            batch = Batch(rows.batch.values, rows.batch.groups // stride)
            sample = Sample(batch, replace(grouping, keys=grouping.keys[::stride]))
        if rows.keys is not None:
            keys = (
                rows.keys.dictionary_decode()
                if pa.types.is_dictionary(rows.keys.type)
                else rows.keys
            )
            ranks = pc.rank(keys, tiebreaker="dense").to_numpy().astype(np.int64)
            sample = replace(
                sample, scheme="ordered" if evaluate.order_by else "grouped", keys=ranks
            )
        return sample if usable_rows(sample) else None

    def planning_sample(self) -> Sample:
        return self.scored_sample() or self.learned_sample()

    def warnings(self) -> list[str]:
        found = list(self.blueprint.warnings)
        if self.survey.scored is not None:
            share = float(np.isfinite(self.learned_sample().target).mean())
            problem = target_problem(
                Sample(self.survey.scored.batch), self.recipe.target or "", share
            )
            found += [problem] if problem else []
        return found


def survey(
    config: Config, snapshot: Snapshot, engine: Engine, blueprint: Blueprint, fitting: bool
) -> Reading:
    recipe, fitter = blueprint.recipe, None
    if fitting and recipe and not recipe.has_planners:
        fitter = Fitter(recipe, blueprint.layout.grouping)
    arguments = {
        "blueprint": blueprint,
        "columns": list(snapshot.types),
        "summarize": fitter and fitter.summarize,
    }
    found = engine.each("reading", passes.survey, **arguments)
    summary = found.summary
    raise_all(
        [
            invalid_message(
                blueprint.names[i], summary.invalid[i], summary.invalid_example[i], "a normalizer"
            )
            for i in blueprint.positions
            if summary.invalid[i] and config.settings.on_invalid == "error"
        ]
    )
    reading = Reading(config, snapshot, blueprint, found, fitter)
    if recipe and recipe.needs_target() == "monotone" and not reading.scored_sample():
        raise InputError(
            config.problem(
                f"monotone has nothing to fit against. {reading.warnings()[-1]}", "target"
            )
        )
    return reading


@contextmanager
def read_only(config: Config, say: Callable[[str], None] | None = None) -> Iterator[Warehouse]:
    """For commands that publish nothing, and so need no state folder and no write lock."""
    require_files(config)
    with tempfile.TemporaryDirectory() as scratch:
        timeout = config.settings.lock_timeout
        with closing(
            Warehouse(
                config.database, Path(scratch), timeout=timeout, waiting=say or progress.get()
            )
        ) as warehouse:
            yield warehouse


def look(config: Config) -> Reading:
    """Survey a pipeline's source on this machine, and let go of it."""
    with read_only(config) as warehouse:
        snapshot = with_fit_where(warehouse, config, open_source(warehouse, config))
        warehouse.bound_memory(len(snapshot.types))
        engine = Engine(warehouse.connection, snapshot, progress.get())
        return survey(
            config, snapshot, engine, for_fitting(config, snapshot, engine), fitting=False
        )
