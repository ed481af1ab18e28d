"""Runs: how work is laid out for kernels, and shared among threads.

A *series* is one thing to fit: a column, or one group of a column. A batch is a C-ordered matrix
with one row per column, seen as a flat array. A *run* is a row `(start, stop, series)` that names a
stretch of that array. Every kernel takes many runs, so 2,000 columns or 10,000 groups cost one
call.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from ducknorm.transforms.jit import Ints

T = TypeVar("T")
R = TypeVar("R")

TASK_VALUES = 1 << 18  # stays in cache while a chain of maps passes over it


def column_runs(positions: Ints, rows: int) -> Ints:
    """One run for each of the matrix's rows at `positions`, as series 0, 1, 2..."""
    runs = np.empty((len(positions), 3), np.int64)
    runs[:, 0] = positions * rows
    runs[:, 1] = runs[:, 0] + rows
    runs[:, 2] = np.arange(len(positions))
    return runs


def lengths(runs: Ints) -> Ints:
    return runs[:, 1] - runs[:, 0]


def cut(runs: Ints, longest: int) -> tuple[Ints, Ints]:
    """Runs cut into even pieces of at most `longest` values, and the run that each came from."""
    sizes = lengths(runs)
    pieces = np.maximum(-(-sizes // longest), 1)
    origin = np.repeat(np.arange(len(runs)), pieces)
    nth = np.arange(len(origin)) - (np.cumsum(pieces) - pieces)[origin]
    out = runs[origin]
    out[:, 1] = out[:, 0] + sizes[origin] * (nth + 1) // pieces[origin]
    out[:, 0] += sizes[origin] * nth // pieces[origin]
    return out, origin


def bundles(sizes: Ints, most: int = TASK_VALUES) -> list[slice]:
    """Consecutive items in bundles whose sizes add up to about `most`."""
    bundle = (np.cumsum(sizes) - sizes // 2) // most
    edges = [0, *(np.flatnonzero(np.diff(bundle)) + 1).tolist(), len(sizes)]
    return [slice(start, stop) for start, stop in zip(edges, edges[1:], strict=False)]


def over_runs(work: Callable[[Ints], np.ndarray], runs: Ints) -> tuple[np.ndarray, Ints]:
    """`work`'s row of results for each piece of the runs, and the run that each belongs to."""
    if not len(runs) or runs[-1, 1] - runs[0, 0] <= TASK_VALUES:
        return work(runs), np.arange(len(runs))
    pieces, origin = cut(runs, TASK_VALUES)
    results = in_threads(lambda bundle: work(pieces[bundle]), bundles(lengths(pieces)))
    return np.concatenate(results), origin


@cache
def thread_count() -> int:
    """The cores that this process may use, or `DUCKNORM_THREADS`."""
    if asked := os.environ.get("DUCKNORM_THREADS"):
        return max(int(asked), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="ducknorm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` on each item, in order. The caller works too, so nested calls cannot starve."""
    results: dict[int, R] = {}
    queue = iter(range(len(items)))

    def drain() -> None:
        for index in queue:
            results[index] = work(items[index])

    helpers = [_pool().submit(drain) for _ in range(min(thread_count(), len(items)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(items))]


class Mergeable(Protocol):
    def merge(self, other: Self) -> Self: ...


M = TypeVar("M", bound=Mergeable)


class Merger(Generic[M]):
    """Merges in a shallow tree, so that neither sketch error nor memory grows with the count."""

    _FAN_IN = 16

    def __init__(self) -> None:
        self._levels: list[tuple[M, int]] = []

    def add(self, item: M) -> None:
        levels = self._levels
        levels.append((item, 1))
        while len(levels) > 1 and levels[-2][1] < self._FAN_IN * levels[-1][1]:
            (newer, few), (older, many) = levels.pop(), levels.pop()
            levels.append((older.merge(newer), many + few))

    def result(self) -> M:
        merged = self._levels[-1][0]
        for older, _ in reversed(self._levels[:-1]):
            merged = older.merge(merged)
        return merged


def merge_all(items: Iterable[M]) -> M:
    merger = Merger[M]()
    for item in items:
        merger.add(item)
    return merger.result()
