"""Which column gets which method. Selectors are resolved once, against the real columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Literal, get_args

from ducknorm.errors import InputError, listed, raise_all, suggest
from ducknorm.transforms.evaluation.classes import Task
from ducknorm.transforms.evaluation.context import MOST_CONTEXT
from ducknorm.transforms.evaluation.models import Model
from ducknorm.transforms.missing_values import Codes, resolve_codes
from ducknorm.transforms.names import Locate, Names
from ducknorm.transforms.spec import Spec

MAX_COLUMNS = 5_000

Kind = Literal["number", "integer", "boolean", "text", "time", "other"]
OutOfRange = Literal["extend", "clip", "missing", "error"]
OnInvalid = Literal["error", "missing"]
FillMissing = Literal["median"]
FoldScheme = Literal["random", "ordered", "grouped"]
NUMERIC = ("number", "integer")


@dataclass(frozen=True)
class Policy:
    out_of_range: OutOfRange = "extend"
    on_invalid: OnInvalid = "error"

    def __post_init__(self) -> None:
        for key, valid in (("out_of_range", _OUT_OF_RANGE), ("on_invalid", _ON_INVALID)):
            if (value := getattr(self, key)) not in valid:
                raise InputError(f"{key}: {value!r} is not valid. {suggest(value, valid)}")


_OUT_OF_RANGE, _ON_INVALID = get_args(OutOfRange), get_args(OnInvalid)


def parse_fill(written: object) -> FillMissing | None:
    """Check a value of `fill_missing`."""
    if written is None:
        return None
    if not isinstance(written, str) or written != "median":
        raise InputError(
            f"fill_missing: {written!r} is not valid. Use 'median', or leave it unset."
        )
    return "median"


@dataclass(frozen=True)
class FitOptions:
    """What the user asked of a fit, in YAML or as `TableNormalizer`'s parameters."""

    normalize: Spec
    columns: Mapping[str, Spec]
    keep: Sequence[str]
    by: Sequence[str]
    target: str | None
    target_spec: Spec | None
    policy: Policy
    model: Model
    missing_values: Codes
    fill_missing: FillMissing | None = None
    order_by: str | None = None
    group_by: str | None = None
    task: Task | None = None
    context: Sequence[str] = ()
    grows_by: str | None = None
    """The column of `incremental`, which always passes through."""

    @property
    def uses_target(self) -> bool:
        specs = [self.normalize, *self.columns.values()]
        return self.target_spec is not None or any(spec.planner for spec in specs)


@dataclass(frozen=True)
class Recipe:
    """Everything that a fit needs besides the rows. Batches hold `names` in this order."""

    specs: dict[str, Spec]
    """By feature column. Those with `none` are not changed, but do count in evaluation."""
    by: tuple[str, ...] = ()
    target: str | None = None
    target_spec: Spec | None = None
    policy: Policy = field(default_factory=Policy)
    model: Model = "ridge"
    """What `auto` chooses for."""
    fold_scheme: FoldScheme = "random"
    task: Task | None = None
    """Unset, the target's values decide."""
    target_is_text: bool = False
    context: dict[str, bool] = field(default_factory=dict)
    """The other columns that the model sees, and whether each holds categories."""
    fold_key: str | None = None
    """The column that orders or groups the folds."""
    missing_values: Codes = field(default_factory=dict)
    fill_missing: FillMissing | None = None

    @property
    def names(self) -> list[str]:
        return [*self.specs, self.target] if self.target is not None else list(self.specs)

    @property
    def outputs(self) -> list[str]:
        """Like `names`, but with a target that gets a normalized copy under the copy's name."""
        if self.target is None or self.target_spec is None:
            return self.names
        return [*self.specs, target_output(self.target)]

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
        """Return the setting, if any, that cannot work without a target."""
        if self.target_spec is not None:
            return "normalize_target"
        return "monotone" if any(spec.planner == "monotone" for spec in self.positions) else None


def with_offsets(recipe: Recipe, offsets: Mapping[str, int]) -> tuple[Recipe, dict[str, int]]:
    """Return the recipe for columns of huge integers, and the offsets that it can subtract.

    An offset is used only where it does not change the result, so `auto` is held to `zscore`.
    """
    specs = dict(recipe.specs)
    used = {}
    for name, offset in offsets.items():
        if offset and specs[name].planner:
            specs[name] = Spec.parse({specs[name].planner: {"candidates": ["zscore"]}})
        if offset and (specs[name].planner or specs[name].method.shiftable):
            used[name] = offset
    return replace(recipe, specs=specs), used


def with_labels(recipe: Recipe) -> Recipe:
    """Return the recipe for a target that holds labels, and is read as their codes."""
    if recipe.task == "regression":
        need = "normalize_target" if recipe.target_spec else "the task regression"
        raise InputError(
            f"the target {recipe.target!r} holds classes, and {need} needs numbers. Remove that "
            "setting, or choose another target."
        )
    codes = {name: own for name, own in recipe.missing_values.items() if name != recipe.target}
    return replace(recipe, task="classification", missing_values=codes)


def target_output(target: str) -> str:
    return f"{target}_normalized"


def is_identifier(name: str, kind: Kind) -> bool:
    return kind == "integer" and (name.lower() == "id" or name.lower().endswith("_id"))


def make_recipe(
    options: FitOptions,
    kinds: Mapping[str, Kind],
    keys: Iterable[str] = (),
    locate: Locate | None = None,
) -> Recipe:
    """Resolve the options against a table's columns. `keys` are its declared keys."""
    if len(kinds) > MAX_COLUMNS:
        raise InputError(
            f"the table has {len(kinds):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Select the ones to normalize, or split the table."
        )
    names = Names(kinds, locate)
    target = _find_target(options, names, kinds)
    found = (names.one(word, "by") for word in options.by)
    by = tuple(dict.fromkeys(name for name in found if name is not None))
    scheme: FoldScheme = "random"
    fold_key = None
    if options.order_by:
        scheme, fold_key = "ordered", names.one(options.order_by, "evaluate", "order_by")
    elif options.group_by:
        scheme, fold_key = "grouped", names.one(options.group_by, "evaluate", "group_by")
    grows_by = options.grows_by and names.one(options.grows_by, "incremental", "column")
    specs = _default_methods(options, names, kinds, {*keys, *by, fold_key, target, grows_by})
    if options.columns:
        specs |= _named_methods(options, names, kinds, specs, target)
        specs = {name: specs[name] for name in kinds if name in specs}
    if grows_by in specs and specs[grows_by].label != "none":
        problem = f"{grows_by!r} tells which rows are new, so it passes through. Remove it here."
        names.complain(["columns"], problem)
    read = [*specs] if target is None else [*specs, target]
    codes = resolve_codes(options.missing_values, names, read)
    context = _context(options, names, kinds, read)
    raise_all(names.problems)
    if not options.target_spec and all(spec.label == "none" for spec in specs.values()):
        raise InputError(
            f"{names.locate('normalize')}: none of the columns {listed(list(kinds))} would be "
            "normalized: each is kept, or is not numeric. Name one under columns."
        )
    return Recipe(
        specs=specs,
        by=by,
        target=target,
        target_spec=options.target_spec,
        policy=options.policy,
        model=options.model,
        fold_scheme=scheme,
        task=options.task or ("regression" if options.target_spec else None),
        target_is_text=target is not None and kinds[target] == "text",
        context=context,
        fold_key=fold_key,
        missing_values=codes,
        fill_missing=options.fill_missing,
    )


def unclaimed_texts(options: FitOptions, recipe: Recipe, kinds: Mapping[str, Kind]) -> list[str]:
    """Return the text columns that no setting names."""
    names = Names(kinds)
    kept = names.select_all(options.keep, "keep")
    claimed = {*recipe.names, *recipe.by, *recipe.context, recipe.fold_key, *kept}
    return [name for name, kind in kinds.items() if kind == "text" and name not in claimed]


def numeric_text_warning(names: Sequence[str]) -> list[str]:
    advice = "Name it under columns to normalize it, or under keep to silence this."
    return [f"{listed(names)}: text that holds numbers, left as it is. {advice}"] if names else []


def _find_target(options: FitOptions, names: Names, kinds: Mapping[str, Kind]) -> str | None:
    if not options.target or (target := names.one(options.target, "target")) is None:
        return None
    if kinds[target] in ("time", "other"):
        problem = (
            f"{target!r} holds neither numbers nor classes. Choose another, or remove this key."
        )
        names.complain(["target"], problem)
    if options.target_spec and (options.task == "classification" or kinds[target] == "boolean"):
        problem = f"{target!r} holds classes, which cannot be normalized. Remove this setting."
        names.complain(["normalize_target"], problem)
    if options.target_spec and names.find(target_output(target)):
        problem = f"the source already has a column {target_output(target)!r}. Rename it."
        names.complain(["normalize_target"], problem)
    return target


def _context(
    options: FitOptions, names: Names, kinds: Mapping[str, Kind], read: list[str]
) -> dict[str, bool]:
    """Resolve `evaluate.with`. A glob passes over the target, and the features are there anyway."""
    complain = partial(names.complain, ("evaluate", "with"))
    context = {}
    for selector in options.context:
        if options.target and names.find(selector) == names.find(options.target):
            complain(f"{selector!r} is the target, which the model must not see. Remove it.")
        for name in names.select(selector, "evaluate", "with"):
            if name not in read:
                context[name] = kinds[name] in ("text", "other")
    if len(context) > MOST_CONTEXT:
        complain(f"this selects {len(context):,} columns. Narrow it to at most {MOST_CONTEXT}.")
    return context


def _default_methods(
    options: FitOptions, names: Names, kinds: Mapping[str, Kind], passive: set[str | None]
) -> dict[str, Spec]:
    """Give `normalize` to each numeric column that is not kept, passive or an identifier."""
    kept = set(names.select_all(options.keep, "keep"))
    specs = dict.fromkeys(kinds, options.normalize)
    if set(kinds.values()) != {"number"}:
        kept.update(
            name for name, kind in kinds.items() if kind not in NUMERIC or is_identifier(name, kind)
        )
    for name in kept | passive:
        if name is not None:
            specs.pop(name, None)
    return specs


def _named_methods(
    options: FitOptions,
    names: Names,
    kinds: Mapping[str, Kind],
    defaults: Mapping[str, Spec],
    target: str | None,
) -> dict[str, Spec]:
    """Resolve `columns`. A glob reaches only the columns that would be normalized anyway."""
    kept_by_name = {names.find(word) for word in options.keep}
    named_exactly = {names.find(selector) for selector in options.columns}
    chosen_by: dict[str, str] = {}
    for selector, spec in options.columns.items():
        complain = partial(names.complain, ("columns", selector))
        matches = names.select(selector, "columns", selector)
        if matches and names.find(selector) is None:
            if not any(name in defaults for name in matches):
                complain(
                    f"{selector!r} matches only columns that pass through: {listed(matches)}. "
                    "Name one exactly to normalize it."
                )
            matches = [name for name in matches if name in defaults and name not in named_exactly]
        for name in matches:
            if name in chosen_by:
                complain(
                    f"both {chosen_by[name]!r} and {selector!r} select {name!r}. "
                    "Narrow one, or name the column once, exactly."
                )
            elif name == target:
                complain(
                    f"{name!r} is the target, which never changes. "
                    "Use normalize_target to add a normalized copy."
                )
            elif name in kept_by_name:
                complain(f"{name!r} is also under keep. Remove it from one of them.")
            elif spec.label == "none" and name not in defaults:
                continue
            elif kinds[name] in ("time", "other"):
                complain(f"{name!r} does not hold numbers. Convert it first, or remove it here.")
            chosen_by[name] = selector
    return {name: options.columns[selector] for name, selector in chosen_by.items()}
