"""Finding columns by name or glob, ignoring case as DuckDB does."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from ducknorm.errors import suggest

Locate = Callable[..., str]
"""Turns the path of a setting, such as ("columns", "age"), into a place for an error message."""


class Names:
    """A table's column names. Look-ups that fail are collected in `problems`."""

    def __init__(self, names: Iterable[str], locate: Locate | None = None) -> None:
        self.names = names if isinstance(names, dict) else dict.fromkeys(names)
        self.locate: Locate = locate or (lambda *path: str(path[0]))
        self.problems: list[str] = []
        self._folded: dict[str, str] = {}

    def find(self, name: str) -> str | None:
        if name in self.names:
            return name
        self._folded = self._folded or {known.lower(): known for known in reversed(self.names)}
        return self._folded.get(name.lower())

    def complain(self, path: Sequence[Any], problem: str) -> None:
        self.problems.append(f"{self.locate(*path)}: {problem}")

    def one(self, name: str, *path: Any) -> str | None:
        if (found := self.find(name)) is None:
            self.complain(path, f"there is no column {name!r}. {suggest(name, self.names)}")
        return found

    def select(self, selector: str, *path: Any) -> list[str]:
        """Return the column of this name, or else those that it matches as a glob."""
        if self.find(selector) is not None or not any(symbol in selector for symbol in "*?["):
            return [found] if (found := self.one(selector, *path)) is not None else []
        matches = [name for name in self.names if fnmatchcase(name.lower(), selector.lower())]
        if not matches:
            self.complain(path, f"{selector!r} matches no column. {suggest(selector, self.names)}")
        return matches

    def select_all(self, selectors: Iterable[str], *path: Any) -> list[str]:
        return [name for i, word in enumerate(selectors) for name in self.select(word, *path, i)]


class AnyNames(Names):
    """Stands in where the columns are not known: every word names one."""

    def __init__(self, locate: Locate) -> None:
        super().__init__([], locate)

    def find(self, word: str) -> str:
        return word
