"""A table's fitted normalizers, and how they are applied. Applying never learns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ducknorm.transforms import chain as screening
from ducknorm.transforms.chain import Chain
from ducknorm.transforms.groups import MIN_GROUP_VALUES, Grouping
from ducknorm.transforms.kernels.batch import Batch, reordered
from ducknorm.transforms.kernels.jit import Bools, Floats, Ints
from ducknorm.transforms.kernels.segments import column_segments, lengths
from ducknorm.transforms.missing_values import Codes, resolve_codes
from ducknorm.transforms.names import Names
from ducknorm.transforms.recipe import FillMissing, Kind, Policy, target_output
from ducknorm.transforms.spec import Spec
from ducknorm.transforms.tally import Tally


@dataclass(frozen=True)
class Block:
    """Columns that share a method."""

    columns: tuple[str, ...]
    spec: Spec
    overall: Chain
    grouped: Chain | None = None

    @property
    def groups(self) -> int:
        return len(self.grouped.count) // len(self.columns) if self.grouped else 1

    @cached_property
    def own(self) -> Bools:
        """Which groups have enough values for a fit of their own, and False for unseen ones."""
        assert self.grouped is not None
        return np.append(self.grouped.count >= MIN_GROUP_VALUES, False)


@dataclass(frozen=True)
class TableFit:
    blocks: tuple[Block, ...]
    policy: Policy = field(default_factory=Policy)
    grouping: Grouping | None = None
    target: str | None = None
    """Set if one of the columns is a normalized copy of this target."""
    offsets: dict[str, int] = field(default_factory=dict)
    """Subtracted exactly from whole numbers that float64 could not tell apart."""
    inputs: Mapping[str, Kind] = field(default_factory=dict)
    """The kind of every column that the fit saw, in order."""
    choices: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What `auto` and `monotone` decided, and why."""
    reference: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """A small CDF of each column, to measure drift against."""
    missing_values: Codes = field(default_factory=dict)
    """The numbers that are read as missing in each source column. Inverses ignore them."""
    fill_missing: FillMissing | None = None
    fills: Mapping[str, Floats] = field(default_factory=dict)
    """What a missing value becomes in each filled column: in each group, and last in any other."""

    @cached_property
    def places(self) -> dict[str, tuple[Block, int]]:
        """For each normalized column, its block and its series in the block's overall chain."""
        return {name: (block, i) for block in self.blocks for i, name in enumerate(block.columns)}

    @cached_property
    def columns(self) -> list[str]:
        """The normalized columns, in the table's order and with the target's copy last."""
        if len(self.blocks) == 1:
            return list(self.blocks[0].columns)
        ordered = [name for name in self.inputs if name in self.places]
        return list(dict.fromkeys([*ordered, *self.places]))

    @cached_property
    def target_column(self) -> str | None:
        return None if self.target is None else target_output(self.target)

    def with_codes(self, asked: Codes) -> "TableFit":
        """Return the fit with other `missing_values`. Names that it does not read are ignored."""
        read = [self.source_of(column) for column in self.columns]
        codes = resolve_codes(asked, Names(read), read)
        return replace(self, missing_values={c: own for c, own in codes.items() if own})

    def source_of(self, column: str) -> str:
        return self.target if self.target is not None and column == self.target_column else column

    def method_of(self, column: str) -> str:
        fitted_curve = self.choices.get(column, {}).get("planner") == "monotone"
        return "monotone" if fitted_curve else self._named_spec(column).label

    def description_of(self, column: str) -> str:
        """Return the method with its options, and without the scaling that planners add."""
        spec, named = self.places[column][0].spec, self._named_spec(column)
        has_curve = spec.label.count("curve") > named.label.count("curve")
        return f"{named} + curve" if has_curve else str(named)

    def _named_spec(self, column: str) -> Spec:
        if column in self.choices:
            return Spec.unchecked(self.choices[column]["base"])
        return self.places[column][0].spec

    def apply(
        self,
        batch: Batch,
        names: Sequence[str],
        inverse: bool = False,
        in_place: bool = False,
        trusted: bool = False,
    ) -> tuple[Floats, Tally]:
        """Normalize a batch whose rows of values are the columns `names`; others are left alone.

        Invalid values become NaN and are counted. `Tally.enforce` decides whether that is an error.
        Then missing values are filled, except by an inverse.
        A `trusted` batch is one that the fit has just learned from, and found valid.
        """
        out_of_range = None if trusted else self.policy.out_of_range
        tally = Tally.empty(len(names))
        source = batch.values if batch.groups is None else batch.by_group.values
        out = source if in_place and batch.groups is None else np.empty_like(source)
        flat_source = source.reshape(-1)
        flat_out = flat_source if out is source else out.reshape(-1)
        untouched = np.ones(len(names), bool)
        for chain, segments, positions in self.segments(batch, names):
            counts, origin = chain.apply(flat_source, flat_out, segments, inverse, out_of_range)
            untouched[positions] = False
            if counts[:, : screening.OUTSIDE + 1].any():
                constant = (chain.low == chain.high)[segments[origin, 2]]
                tally.add(positions[origin], counts, constant)
        if out is not source and untouched.any():
            out[untouched] = source[untouched]
        if batch.groups is not None:
            out = reordered(out, batch.by_group.order, True, batch.values if in_place else None)
            stretches = batch.by_group.stretches
            tally.unseen = int(lengths(stretches[stretches[:, 2] < 0]).sum())
        if self.fills and not inverse:
            self.fill(Batch(out, batch.groups), names)
        return out, tally

    def fill(self, normalized: Batch, names: Sequence[str]) -> None:
        """Replace the missing values of the filled columns, in place."""
        groups = normalized.groups
        for name, values in zip(names, normalized.values, strict=True):
            if (fills := self.fills.get(name)) is not None:
                gaps = np.flatnonzero(np.isnan(values))
                values[gaps] = fills[-1] if groups is None else fills[groups[gaps]]

    def segments(self, batch: Batch, names: Sequence[str]) -> Iterator[tuple[Chain, Ints, Ints]]:
        """Yield each chain, its segments in the batch, and each segment's column."""
        for block, positions, series in self.members(names):
            if batch.groups is None or block.grouped is None:
                segments = column_segments(positions, batch.rows)
                segments[:, 2] = series
                yield block.overall, segments, positions
                continue
            segments, column = batch.by_group.segments(positions, block.groups)
            shift = (series[column] - column) * block.groups
            segments[:, 2] += np.where(segments[:, 2] < 0, 0, shift)
            own = block.own[segments[:, 2]]
            segments[~own, 2] = series[column[~own]]
            yield block.grouped, segments[own], positions[column[own]]
            yield block.overall, segments[~own], positions[column[~own]]

    def members(self, names: Sequence[str]) -> Iterator[tuple[Block, Ints, Ints]]:
        """Yield each block among `names`, and its columns' indices in `names` and in the block."""
        if len(self.blocks) == 1 and self.blocks[0].columns == tuple(names):
            yield self.blocks[0], np.arange(len(names)), np.arange(len(names))
            return
        found: dict[int, tuple[Block, list[int], list[int]]] = {}
        for position, name in enumerate(names):
            if place := self.places.get(name):
                block, index = place
                _, positions, series = found.setdefault(id(block), (block, [], []))
                positions.append(position)
                series.append(index)
        for block, positions, series in found.values():
            yield block, np.array(positions), np.array(series)
