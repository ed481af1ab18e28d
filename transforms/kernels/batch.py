"""A batch of rows as kernels take it, and the same rows sorted by group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ducknorm.transforms.kernels.jit import Bools, Floats, Ints, kernel
from ducknorm.transforms.kernels.segments import column_segments
from ducknorm.transforms.kernels.threads import in_threads


@dataclass(frozen=True)
class Batch:
    values: Floats
    """C-ordered, with one row for each column. NaN is missing."""
    groups: Ints | None = None
    """Each row's group, or -1 for a group that the fit has not seen."""

    @property
    def rows(self) -> int:
        return self.values.shape[1]

    def take(self, rows: Ints | Bools) -> "Batch":
        index = np.flatnonzero(rows) if rows.dtype == bool else rows
        groups = None if self.groups is None else self.groups[index]
        return Batch(self.values.take(index, axis=1), groups)

    @cached_property
    def by_group(self) -> "Grouped":
        assert self.groups is not None
        counts = np.bincount(self.groups + 1, minlength=1)
        order = _order(self.groups, counts)
        present = np.flatnonzero(counts)
        stops = np.cumsum(counts)[present]
        stretches = np.stack([stops - counts[present], stops, present - 1], axis=1)
        return Grouped(reordered(self.values, order, False), order, stretches)


@dataclass(frozen=True)
class Grouped:
    """A batch with the rows of each group brought together."""

    values: Floats
    order: Ints
    stretches: Ints
    """(start, stop, group) for the groups present."""

    def segments(self, positions: Ints, groups: int) -> tuple[Ints, Ints]:
        """Return a segment for each group of each column, and its column's index in `positions`.

        The series is `column * groups + group`, or -1 for unseen groups.
        """
        whole = column_segments(positions, self.values.shape[1])
        column = np.repeat(whole[:, 2], len(self.stretches))
        segments = np.tile(self.stretches, (len(positions), 1))
        segments[:, :2] += whole[column, :1]
        segments[:, 2] = np.where(segments[:, 2] < 0, -1, column * groups + segments[:, 2])
        return segments, column


def reordered(values: Floats, order: Ints, undo: bool, out: Floats | None = None) -> Floats:
    result = np.empty_like(values) if out is None else out
    in_threads(lambda row: _permute(values[row], order, undo, result[row]), range(len(values)))
    return result


@kernel
def _permute(values: Floats, order: Ints, undo: bool, out: Floats) -> None:
    for i in range(len(order)):
        if undo:
            out[order[i]] = values[i]
        else:
            out[i] = values[order[i]]


@kernel
def _order(groups: Ints, counts: Ints) -> Ints:
    """Return the row order that brings each group together, by a counting sort."""
    places = np.cumsum(counts) - counts
    order = np.empty(len(groups), np.int64)
    for row in range(len(groups)):
        order[places[groups[row] + 1]] = row
        places[groups[row] + 1] += 1
    return order
