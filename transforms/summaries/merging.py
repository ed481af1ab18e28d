"""Merging the results of many batches into one."""

from collections.abc import Iterable
from typing import Generic, Protocol, Self, TypeVar


class Mergeable(Protocol):
    def merge(self, other: Self) -> Self: ...


M = TypeVar("M", bound=Mergeable)


class Merger(Generic[M]):
    """Merges in a shallow tree, so that neither sketch error nor memory grows with the count."""

    _FAN_IN = 16  # higher holds fewer partial results, and thins each sketch more often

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
