"""The rows that choosing and evaluation work on, and how they are split into folds."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ducknorm.errors import InputError, counted
from ducknorm.transforms.groups import Grouping
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Bools, Floats, Ints

SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 10_000_000
FEWEST_ROWS = 10


def sample_size(columns: int) -> int:
    return min(SAMPLE_ROWS, _SAMPLE_VALUES // max(columns, 1))


@dataclass(frozen=True)
class Folds:
    """Rows fall into blocks. A fold tests on one block, and trains on those that `trains` marks."""

    blocks: Ints
    tests: Ints
    trains: Bools

    def splits(self) -> list[tuple[Ints, Ints]]:
        return [
            (np.flatnonzero(train[self.blocks]), np.flatnonzero(self.blocks == test))
            for test, train in zip(self.tests, self.trains, strict=True)
        ]


@dataclass(frozen=True)
class Sample:
    batch: Batch
    """The recipe's columns. With a target, it is the last."""
    grouping: Grouping | None = None
    scheme: Literal["random", "ordered", "grouped"] = "random"
    keys: Ints | None = None
    """Each row's rank in time, or its group. Rows with equal keys are never split up."""

    @property
    def rows(self) -> int:
        return self.batch.rows

    @property
    def target(self) -> Floats:
        return self.batch.values[-1]

    def take(self, rows: Ints | Bools) -> Self:
        keys = None if self.keys is None else self.keys[rows]
        return replace(self, batch=self.batch.take(rows), keys=keys)

    def at_most(self, rows: int) -> Self:
        if self.rows <= rows:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(self.rows, rows, replace=False)))

    def canonical(self) -> Self:
        """In an order that depends on the values alone, so that folds ignore the source's order."""
        bits = np.nan_to_num(self.batch.values[-8:], nan=0.0).view(np.uint64)
        mixed = np.zeros(self.rows, np.uint64)
        for row in bits:
            mixed = (mixed ^ row ^ (row >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
        return self.take(np.argsort(mixed, kind="stable"))

    def can_fold(self, count: int) -> bool:
        units = self.rows if self.keys is None else len(np.unique(self.keys))
        return self.rows >= max(FEWEST_ROWS, 2 * count) and units >= count + (
            self.scheme == "ordered"
        )

    def folds(self, count: int) -> Folds:
        blocks = count + (self.scheme == "ordered")
        if not self.can_fold(count):
            kind = {"ordered": "order_by", "grouped": "group_by"}.get(self.scheme)
            what = f"distinct values of {kind}" if kind else "rows"
            raise InputError(
                f"{counted(self.rows, 'row')} with a target hold too few {what} for {count} folds. "
                "Lower evaluate.folds, or provide more rows."
            )
        if self.keys is None:
            labels = np.random.default_rng(0).permutation(self.rows) % count
        else:
            _, units, sizes = np.unique(self.keys, return_inverse=True, return_counts=True)
            labels = (_by_time if self.scheme == "ordered" else _by_size)(sizes, blocks)[units]
        if self.scheme == "ordered":
            return Folds(labels, np.arange(1, blocks), np.tri(count, blocks, dtype=bool))
        return Folds(labels, np.arange(count), ~np.eye(count, dtype=bool))


def _by_time(sizes: Ints, blocks: int) -> Ints:
    """Consecutive blocks of about equal size, none of them empty."""
    edges = np.searchsorted(np.cumsum(sizes), sizes.sum() * np.arange(1, blocks) / blocks, "right")
    steps = np.arange(1, blocks)
    edges = np.clip(np.maximum.accumulate(edges - steps), 0, len(sizes) - blocks) + steps
    return np.searchsorted(edges, np.arange(len(sizes)), "right")


def _by_size(sizes: Ints, blocks: int) -> Ints:
    """Each group, largest first, goes to the emptiest block."""
    labels, loads = np.empty(len(sizes), np.int64), [0] * blocks
    for unit in np.argsort(-sizes, kind="stable").tolist():
        labels[unit] = block = loads.index(min(loads))
        loads[block] += int(sizes[unit])
    return labels
