"""The rows that choosing and evaluation work on, and how they are split into folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from ducknorm.errors import InputError, counted
from ducknorm.transforms.groups import Grouping
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Bools, Floats, Ints, kernel

SAMPLE_ROWS = 20_000  # more rows steady the choices and R², and slow every fold
_SAMPLE_VALUES = 10_000_000  # a wide table gives up rows to keep its sample within 80 MB
FEWEST_ROWS = 10  # lower would score smaller tables, on folds of a single row
# Rows with equal features are a common case, and not copies, if they are this share of all rows.
_COMMON, _COMMON_IF_TARGETS_DIFFER = 0.1, 0.01


def sample_size(columns: int) -> int:
    return min(SAMPLE_ROWS, _SAMPLE_VALUES // max(columns, 1))


@dataclass(frozen=True)
class Folds:
    """Each row's block, and each fold's one test block and its training blocks."""

    blocks: Ints
    tests: Ints
    trains: Bools

    def splits(self) -> list[tuple[Ints, Ints]]:
        trains = [np.flatnonzero(train[self.blocks]) for train in self.trains]
        tests = [np.flatnonzero(self.blocks == test) for test in self.tests]
        return list(zip(trains, tests, strict=True))


@dataclass(frozen=True)
class Sample:
    batch: Batch
    """The recipe's columns. With a target, it is the last."""
    grouping: Grouping | None = None
    scheme: Literal["random", "ordered", "grouped"] = "random"
    keys: Ints | None = None
    """Each row's rank in time, or its group. Rows with equal keys are never split up."""
    classes: int = 0
    """How many classes the target numbers from 0, or 0 for a target that is a quantity."""
    context: Floats | None = None
    """Further inputs of the model, which are not normalized."""

    @property
    def rows(self) -> int:
        return self.batch.rows

    @cached_property
    def features(self) -> Batch:
        """Every column but the target, of a sample that has one."""
        return Batch(self.batch.values[:-1], self.batch.groups)

    @property
    def target(self) -> Floats:
        return self.batch.values[-1]

    def take(self, rows: Ints | Bools) -> Self:
        keys = None if self.keys is None else self.keys[rows]
        context = None if self.context is None else self.context[:, rows]
        return replace(self, batch=self.batch.take(rows), keys=keys, context=context)

    def with_context(self, features: Floats) -> Floats:
        """Return all inputs of the model, given some form of the features."""
        return features if self.context is None else np.vstack([features, self.context])

    def at_most(self, rows: int) -> Self:
        if self.rows <= rows:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(self.rows, rows, replace=False)))

    def canonical(self) -> Self:
        """Reorder the rows by their values alone, so that folds ignore the source's order."""
        return self.take(np.argsort(row_hashes(self.batch.values[-8:]), kind="stable"))

    @cached_property
    def originals(self) -> Ints:
        """For each row, the first row that it repeats, or else itself.

        A model would be tested on what it was trained on, if folds parted a row from its repeats.
        """
        hashes = row_hashes(self.features.values)
        _, first, alike, sizes = np.unique(hashes, True, True, True)
        targets_differ = np.bincount(alike, self.target != self.target[first[alike]]) > 0
        limits = np.where(targets_differ, _COMMON_IF_TARGETS_DIFFER, _COMMON) * self.rows
        return np.where((sizes > limits)[alike], np.arange(self.rows), first[alike])

    @cached_property
    def copies(self) -> float:
        """How many times a row occurs, with its target, on average."""
        is_copy = self.originals != np.arange(self.rows)
        is_copy &= self.target == self.target[self.originals]
        return self.rows / (self.rows - int(is_copy.sum()))

    def can_fold(self, count: int) -> bool:
        units = self.rows if self.keys is None else len(np.unique(self.keys))
        blocks = count + (self.scheme == "ordered")
        return self.rows >= max(FEWEST_ROWS, 2 * count) and units >= blocks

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
            first, units, sizes = np.unique(self.originals, False, True, True)
            strata = self.target[first] if self.classes else np.zeros(len(first))
            labels = _dealt(sizes, strata, count)[units]
        else:
            _, units, sizes = np.unique(self.keys, return_inverse=True, return_counts=True)
            labels = (_by_time if self.scheme == "ordered" else _by_size)(sizes, blocks)[units]
        if self.scheme == "ordered":
            return Folds(labels, np.arange(1, blocks), np.tri(count, blocks, dtype=bool))
        return Folds(labels, np.arange(count), ~np.eye(count, dtype=bool))


@kernel
def row_hashes(values: Floats) -> np.ndarray:
    """Hash each row of a batch. All NaNs count as equal, and so do both zeros."""
    mixed = np.zeros(values.shape[1], np.uint64)
    for column in range(len(values)):
        for i in range(len(mixed)):
            value = values[column, i]
            bits = np.float64(value + 0.0 if value == value else np.nan).view(np.uint64)
            mixed[i] = (mixed[i] ^ bits ^ (bits >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return mixed


def _dealt(sizes: Ints, strata: Floats, blocks: int) -> Ints:
    """Shuffle the units and deal them out, so that each block has its share of each stratum."""
    shuffled = np.random.default_rng(0).permutation(len(sizes))
    labels = np.empty(len(sizes), np.int64)
    labels[np.lexsort((shuffled, -sizes, strata))] = np.arange(len(sizes)) % blocks
    return labels


def _by_time(sizes: Ints, blocks: int) -> Ints:
    """Assign units to consecutive blocks of about equal size, none of them empty."""
    edges = np.searchsorted(np.cumsum(sizes), sizes.sum() * np.arange(1, blocks) / blocks, "right")
    steps = np.arange(1, blocks)
    edges = np.clip(np.maximum.accumulate(edges - steps), 0, len(sizes) - blocks) + steps
    return np.searchsorted(edges, np.arange(len(sizes)), "right")


def _by_size(sizes: Ints, blocks: int) -> Ints:
    """Assign each group, largest first, to the emptiest block."""
    labels = np.empty(len(sizes), np.int64)
    loads = [0] * blocks
    for unit in np.argsort(-sizes, kind="stable").tolist():
        labels[unit] = block = loads.index(min(loads))
        loads[block] += int(sizes[unit])
    return labels
