"""Which column gets which method. Selectors are resolved once, against the real columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, get_args

from ducknorm.errors import InputError, listed, raise_all, suggest
from ducknorm.transforms.spec import Spec

MAX_COLUMNS = 5_000

Kind = Literal["number", "integer", "boolean", "text", "time", "other"]
OutOfRange = Literal["extend", "clip", "missing", "error"]
OnInvalid = Literal["error", "missing"]
Locate = Callable[..., str]
"""From the path of a setting, such as ("columns", "age"), to a place for an error message."""


@dataclass(frozen=True)
class Policy:
    out_of_range: OutOfRange = "extend"
    on_invalid: OnInvalid = "error"

    def __post_init__(self) -> None:
        for key, valid in (("out_of_range", _OUT_OF_RANGE), ("on_invalid", _ON_INVALID)):
            if (value := getattr(self, key)) not in valid:
                raise InputError(f"{key}: {value!r} is not valid. {suggest(value, valid)}")


_OUT_OF_RANGE, _ON_INVALID = get_args(OutOfRange), get_args(OnInvalid)


@dataclass(frozen=True)
class Recipe:
    """Everything that a fit needs besides the rows. Batches hold `names` in this order."""

    specs: dict[str, Spec]
    """By feature column. Those with `none` are not changed, but do count in evaluation."""
    by: tuple[str, ...] = ()
    target: str | None = None
    target_spec: Spec | None = None
    policy: Policy = field(default_factory=Policy)

    @property
    def names(self) -> list[str]:
        return [*self.specs, self.target] if self.target is not None else list(self.specs)

    @cached_property
    def positions(self) -> dict[Spec, list[int]]:
        """Where the features of each distinct spec are."""
        found: dict[Spec, list[int]] = {}
        start = 0
        for spec, alike in groupby(self.specs.values()):  # hashing a spec for each column is slow
            stop = start + len(list(alike))
            found.setdefault(spec, []).extend(range(start, stop))
            start = stop
        return found

    @property
    def has_planners(self) -> bool:
        return any(spec and spec.planner for spec in (*self.positions, self.target_spec))

    def needs_target(self) -> str | None:
        """The setting, if any, that cannot work without a target."""
        if self.target_spec is not None:
            return "normalize_target"
        return "monotone" if any(spec.planner == "monotone" for spec in self.positions) else None


def shifted(recipe: Recipe, offsets: Mapping[str, int]) -> tuple[Recipe, dict[str, int]]:
    """The offsets that would not change their column's result.

    `auto` makes such a column `zscore`.
    """
    specs, used = dict(recipe.specs), {}
    for name, offset in offsets.items():
        if offset and specs[name].planner:
            specs[name] = Spec.parse({specs[name].planner: {"candidates": ["zscore"]}})
        if offset and (specs[name].planner or specs[name].method.shiftable):
            used[name] = offset
    return replace(recipe, specs=specs), used


def target_output(target: str) -> str:
    return f"{target}_normalized"


class Names:
    """Finds columns as DuckDB does, ignoring case, and collects what it could not find."""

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
        """The column of this name, or else those that it matches as a glob."""
        if self.find(selector) is not None or not any(symbol in selector for symbol in "*?["):
            return [found] if (found := self.one(selector, *path)) is not None else []
        matches = [name for name in self.names if fnmatchcase(name.lower(), selector.lower())]
        if not matches:
            self.complain(path, f"{selector!r} matches no column. {suggest(selector, self.names)}")
        return matches


def is_identifier(name: str, kind: Kind) -> bool:
    return kind == "integer" and (name.lower() == "id" or name.lower().endswith("_id"))


def assign_methods(
    names: Names,
    kinds: Mapping[str, Kind],
    normalize: Spec,
    columns: Mapping[str, Spec],
    keep: Sequence[str],
    passive: Iterable[str],
    target: str | None = None,
) -> dict[str, Spec]:
    """Each feature's method, in the table's order. `passive` columns change only when named."""
    if len(kinds) > MAX_COLUMNS:
        raise InputError(
            f"the table has {len(kinds):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Select the ones to normalize, or split the table."
        )
    kept = {name for i, word in enumerate(keep) for name in names.select(word, "keep", i)}
    kept_by_name = {names.find(word) for word in keep}
    skipped = {*kept, *passive, *([] if target is None else [target])}
    specs = dict.fromkeys(kinds, normalize)
    if set(kinds.values()) != {"number"}:
        skipped.update(
            name
            for name, kind in kinds.items()
            if kind not in ("number", "integer") or is_identifier(name, kind)
        )
    for unchanged in skipped:
        specs.pop(unchanged, None)
    exact = {names.find(selector) for selector in columns}
    chosen_by: dict[str, str] = {}
    for selector, spec in columns.items():
        path, named = ("columns", selector), names.find(selector) is not None
        matches = names.select(selector, *path)
        if matches and not named:
            if not any(name in specs for name in matches):
                names.complain(
                    path,
                    f"{selector!r} matches only columns that pass through: "
                    f"{listed(matches)}. Name one exactly to normalize it.",
                )
            matches = [name for name in matches if name in specs and name not in exact]
        for name in matches:
            if name in chosen_by:
                names.complain(
                    path,
                    f"both {chosen_by[name]!r} and {selector!r} select {name!r}. "
                    "Narrow one, or name the column once, exactly.",
                )
            elif name == target:
                names.complain(
                    path,
                    f"{name!r} is the target, which never changes. "
                    "Use normalize_target to add a normalized copy.",
                )
            elif name in kept_by_name:
                names.complain(path, f"{name!r} is also under keep. Remove it from one of them.")
            elif spec.label == "none" and name not in specs:
                continue
            elif kinds[name] in ("time", "other"):
                names.complain(
                    path, f"{name!r} does not hold numbers. Convert it first, or remove it here."
                )
            chosen_by[name], specs[name] = selector, spec
    raise_all(names.problems)
    return {name: specs[name] for name in kinds if name in specs} if columns else specs
