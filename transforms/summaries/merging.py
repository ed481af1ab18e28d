"""Merging the results of many batches into one."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any, Generic, Protocol, Self, TypeVar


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


class MergesFields:
    """Makes a dataclass merge field by field. Numbers add up, and fields that are None stay so."""

    def merge(self, other: Self) -> Self:
        def merged(a: Any, b: Any) -> Any:
            return None if a is None else a + b if isinstance(a, int) else a.merge(b)

        names = [field.name for field in fields(self)]  # type: ignore[arg-type]
        return type(self)(*(merged(getattr(self, key), getattr(other, key)) for key in names))
