"""Fitting in passes.

A pass summarizes batches, anywhere and in any order, and merges the results.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ducknorm.errors import InputError, counted, listed, raise_all
from ducknorm.transforms.chain import Chain
from ducknorm.transforms.groups import MIN_GROUP_VALUES, Grouping
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Bools, Ints
from ducknorm.transforms.kernels.segments import column_segments
from ducknorm.transforms.maps import Clip, Map
from ducknorm.transforms.methods.base import Stage
from ducknorm.transforms.recipe import Recipe, target_output
from ducknorm.transforms.spec import Spec
from ducknorm.transforms.summaries.summary import Needs, Summary
from ducknorm.transforms.table_fit import Block, TableFit
from ducknorm.transforms.tally import invalid_message

# Sketch points shared by a table's columns: more make quantiles finer, and cost memory.
_SKETCH_POINTS = 1 << 21
_FEWEST_POINTS = 3072  # of one column: a very wide table exceeds the budget to stay accurate
_SWAMPING = 0.9  # of the variance: a lower share would warn of ordinary long tails
_FEWEST_SWAMPED = 30  # among fewer values, one that stands out is no surprise


@dataclass(frozen=True)
class Summaries:
    """A summary for each chain that is still being fitted."""

    items: list[Summary]

    def merge(self, other: Self) -> Self:
        return type(self)([a.merge(b) for a, b in zip(self.items, other.items, strict=True)])


def sketch_points(columns: int) -> int:
    """Return how large one column's sketch may be, in a table of this width."""
    return max(_SKETCH_POINTS // max(columns, 1), _FEWEST_POINTS)


def summarize_through(
    chain: Chain | None, positions: Ints, groups: int | None, batch: Batch, needs: Needs
) -> Summary:
    """Summarize the columns at `positions`, or each of their `groups`, as the chain maps them."""
    if groups is None:
        values = batch.values
        segments = column_segments(positions, batch.rows)
    else:
        values = batch.by_group.values
        segments, _ = batch.by_group.segments(positions, groups)
        segments = segments[segments[:, 2] >= 0]
    flat = values.reshape(-1)
    if chain is not None:
        mapped = np.empty_like(flat)
        chain.apply(flat, mapped, segments, False, "extend")
        flat = mapped
    return Summary.of(flat, segments, len(positions) * (groups or 1), needs, groups or 1)


@dataclass
class _Job:
    """The state of one chain's fit, over whole columns or over their groups."""

    columns: tuple[str, ...]
    positions: Ints
    spec: Spec
    groups: int | None
    chain: Chain | None = None
    done: int = 0

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.spec.method.stages or (Stage(lambda summary: []),)

    def summarize(self, batch: Batch, points: int) -> Summary:
        needs: Needs = self.stages[self.done].needs
        if needs.ranks and needs.points > points:
            needs = replace(needs, points=points)
        return summarize_through(self.chain, self.positions, self.groups, batch, needs)

    def advance(self, summary: Summary) -> None:
        stage = self.stages[self.done]
        with np.errstate(over="ignore", invalid="ignore"):  # empty series are NaN throughout
            made = stage.fit(summary)
        maps = self._accepted([made] if isinstance(made, Map) else made, summary.count > 0)
        if self.chain is None:
            floor = np.full(len(summary), stage.needs.floor)
            self.chain = Chain(maps, summary.count, summary.low, summary.high, floor)
        else:
            floor = self.chain.floor
            if stage.needs.positive:
                edge = self.chain.through(np.zeros(len(summary)), inverse=True)
                below_fitted = np.minimum(edge, np.nextafter(self.chain.low, -np.inf))
                floor = np.fmax(floor, np.where(summary.invalid > 0, edge, below_fitted))
            self.chain = replace(self.chain, maps=self.chain.maps + maps, floor=floor)
        self.done += 1

    def invalid_messages(self, summary: Summary) -> Iterator[str]:
        if self.groups is not None and not self.done:  # the overall job reports the same values
            return
        for i in np.flatnonzero(summary.invalid):
            name = self.columns[i // (self.groups or 1)]
            example = summary.invalid_example[i]
            yield invalid_message(name, summary.invalid[i], example, str(self.spec))

    def _accepted(self, maps: Sequence[Map], used: Bools) -> tuple[Map, ...]:
        try:
            for step in maps:
                step.sized(len(used)).check(used)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self.spec} gave no usable map for {listed(self.columns)} ({error}). A method "
                "returns a map, or a list of maps, with finite parameters for each series."
            ) from None
        return tuple(maps)


class Fitter:
    """Fits a recipe that has no `auto` left in it. Batches hold `recipe.names`."""

    def __init__(
        self, recipe: Recipe, grouping: Grouping | None = None, chosen: Container[str] = ()
    ) -> None:
        """A column with the method `none` is left out of the fit, unless that was `chosen`."""
        self.recipe = recipe
        self.grouping = grouping
        self._chosen = chosen
        self._jobs = list(self._plan())
        self._points = sketch_points(len(recipe.specs))

    def _plan(self) -> Iterator[_Job]:
        specs = self.recipe.specs
        names = list(specs)
        for spec, positions in self.recipe.positions.items():
            if spec.label == "none":
                positions = [i for i in positions if names[i] in self._chosen]
            if positions:
                columns = tuple(map(names.__getitem__, positions))
                for groups in (None, len(self.grouping)) if self.grouping else (None,):
                    yield _Job(columns, np.array(positions), spec, groups)
        if self.recipe.target is not None and self.recipe.target_spec is not None:
            column = target_output(self.recipe.target)
            yield _Job((column,), np.array([len(specs)]), self.recipe.target_spec, None)

    @property
    def _open(self) -> list[_Job]:
        return [job for job in self._jobs if job.done < len(job.stages)]

    def summarize(self, batch: Batch) -> Summaries:
        return Summaries([job.summarize(batch, self._points) for job in self._open])

    def advance(self, summaries: Summaries) -> None:
        pairs = list(zip(self._open, summaries.items, strict=True))
        if self.recipe.policy.on_invalid == "error":
            raise_all([line for job, summary in pairs for line in job.invalid_messages(summary)])
        for job, summary in pairs:
            job.advance(summary)

    def finish(self, scan: Callable[[Callable[[Batch], Summaries]], Summaries]) -> TableFit:
        """Make the passes that remain. `scan` applies a function to every batch, and merges."""
        while self._open:
            self.advance(scan(self.summarize))
        blocks: list[Block] = []
        for job in self._jobs:
            assert job.chain is not None
            if job.groups is None:
                blocks.append(Block(job.columns, job.spec, job.chain))
            else:
                blocks[-1] = replace(blocks[-1], grouped=job.chain)
        target = self.recipe.target if self.recipe.target_spec else None
        return TableFit(tuple(blocks), self.recipe.policy, self.grouping, target)


def fit_batch(recipe: Recipe, batch: Batch, grouping: Grouping | None = None) -> TableFit:
    return Fitter(recipe, grouping).finish(lambda summarize: summarize(batch))


def small_groups(fit: TableFit) -> list[str]:
    """Return the names of the groups that have too few values in a column for their own fit."""
    codes: set[int] = set()
    for block in fit.blocks:
        if block.grouped is not None:
            own = block.own[:-1].reshape(len(block.columns), -1)
            codes.update(np.flatnonzero((~own[block.overall.count > 0]).any(axis=0)).tolist())
    return [fit.grouping.label(code) for code in sorted(codes)] if fit.grouping else []


def _swamped(fit: TableFit) -> list[str]:
    """Return the columns on one scale in which a single value gives nearly all of the variance."""
    found = []
    for column in fit.choices:
        block, series = fit.places[column]
        furthest, count = (
            np.abs(block.overall.limits(inverse=True)[series, :2]).max(),
            block.overall.count[series],
        )
        if (
            block.spec.promise.ddof is not None
            and furthest**2 > _SWAMPING * count > _FEWEST_SWAMPED
        ):
            found.append(column)
    return found


def fit_warnings(fit: TableFit, name_groups: bool = False) -> list[str]:
    """Return warnings about empty or constant columns, and about constant or small groups.

    A small group's name may be a person's, so `name_groups` is for warnings that are not logged.
    """
    empty, constant, flat = list[str](), list[str](), list[str]()
    clipped: list[str] = []
    for block in fit.blocks:
        overall = block.overall
        varies = overall.low < overall.high
        for i in np.flatnonzero(~varies):
            (constant if overall.count[i] else empty).append(block.columns[i])
        if any(isinstance(step, Clip) for step in overall.maps):
            low, high, _ = overall.limits(inverse=True).T
            clipped += [block.columns[i] for i in np.flatnonzero(varies & (low == high))]
        if block.grouped is not None:
            own = block.own[:-1].reshape(len(block.columns), -1)
            level = own & (block.grouped.low == block.grouped.high).reshape(own.shape)
            flat += [block.columns[i] for i in np.flatnonzero(level.any(axis=1) & varies)]
    warnings = []
    if empty:
        warnings.append(f"{listed(empty)}: no values to learn from, so the output stays missing.")
    if constant:
        warnings.append(f"{listed(constant)}: constant, so the output is constant too.")
    if clipped:
        warnings.append(
            f"{listed(clipped)}: winsorize cut off every value but the commonest, so the output is "
            "constant. Widen its quantiles, or give it a slope."
        )
    if swamped := _swamped(fit):
        warnings.append(
            f"{listed(swamped)}: one wild value holds most of the spread, which squeezes the "
            "others. Mend it, list it under missing_values, or choose a method such as quantile."
        )
    if flat:
        cause = "constant within a group"
        warnings.append(f"{listed(flat)}: {cause}, where the output is constant too.")
    if small := small_groups(fit):
        names = f": {listed(small)}" if name_groups else ""
        warnings.append(
            f"The overall fit is used for {counted(len(small), 'group')} with fewer than "
            f"{MIN_GROUP_VALUES} values in a column{names}."
        )
    return warnings
