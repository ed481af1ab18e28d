"""From a config and the source's real columns to what will be read, fitted and written."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from ducknorm.config.config import Config
from ducknorm.engines.local import Engine
from ducknorm.errors import InputError, listed, raise_all
from ducknorm.transforms.evaluation.folds import sample_size
from ducknorm.transforms.fit_table import numeric_text_warning
from ducknorm.transforms.frames.apply import match_columns, match_groups
from ducknorm.transforms.frames.numbers import EXACT
from ducknorm.transforms.groups import MAX_GROUPS, Grouping
from ducknorm.transforms.recipe import Names, Recipe, assign_methods, shifted, target_output
from ducknorm.transforms.sql.quoting import as_double, name
from ducknorm.transforms.summaries.reservoir import Draw
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse import precision
from ducknorm.warehouse.batches import Layout
from ducknorm.warehouse.connection import Connection
from ducknorm.warehouse.source import Snapshot

_SCORED_GROUPS = 200
_ISO_TIME = r"^\d{4}(-(\d\d|Q\d|W\d\d)\b|-\d\d-\d\dT|Q\d$|$)"


@dataclass(frozen=True)
class Draws:
    """The samples to take: of the rows that are learned from, the others, and those with a
    target."""

    learned: Draw
    other: Draw
    scored: Draw | None = None


@dataclass(frozen=True)
class Blueprint:
    layout: Layout
    names: list[str]
    """What a fit calls each row of a batch. Rows that it does not know are only read."""
    computed: dict[str, str]
    """From the fit's name for each normalized column to the output's."""
    offsets: dict[str, int]
    draws: Draws
    recipe: Recipe | None = None
    """Unless an existing fit is to be applied."""
    fold_key: str | None = None
    warnings: list[str] = field(default_factory=list)
    group_stride: int = 1
    """R² uses every so-manyth group, where a plain sample would hold too few rows of each."""

    @property
    def positions(self) -> list[int]:
        return [i for i, column in enumerate(self.names) if column in self.computed]


def for_fitting(config: Config, snapshot: Snapshot, engine: Engine) -> Blueprint:
    recipe, fold_key = resolve_recipe(config, snapshot)
    recipe, warnings = _without_classes(config, snapshot, engine, recipe)
    ordered_by_text = config.settings.evaluate.order_by and snapshot.kinds[fold_key or ""] == "text"
    if (
        fold_key
        and ordered_by_text
        and not engine.call(_sorts_as_time, snapshot.relation, fold_key)
    ):
        message = (
            f"{fold_key!r} is text that does not sort in time order. Make it a date or a number."
        )
        raise InputError(config.problem(message, "evaluate", "order_by"))
    extents = _extents(snapshot, engine, recipe.names)
    recipe, offsets = shifted(
        recipe, {c: e.offset for c, e in extents.items() if c in recipe.specs}
    )
    computed = {column: column for column, spec in recipe.specs.items() if spec.label != "none"}
    readers = _readers(
        snapshot, engine, recipe.names, offsets, {c: e for c, e in extents.items() if c in computed}
    )
    names = recipe.names
    if recipe.target is not None and recipe.target_spec:
        names[-1] = computed[target_output(recipe.target)] = target_output(recipe.target)
    grouping = None
    if recipe.by:
        keys = engine.call(_distinct_keys, snapshot.relation, recipe.by, snapshot.learn_where)
        grouping = Grouping.learn(recipe.by, keys.columns)
    layout = Layout(readers, recipe.by, grouping, snapshot.learn_where)
    warnings += _numeric_text(config, snapshot, engine, {*recipe.names, *recipe.by, fold_key})
    size, has_target = sample_size(len(names)), recipe.target is not None
    learned, scored = engine.call(
        _populations, snapshot.relation, snapshot.learn_where, readers[-1] if has_target else None
    )
    stride = max(min(len(grouping or ()) // _SCORED_GROUPS, scored // size), 1)
    # Halved with a stride, since the chosen groups may be the smaller ones.
    targets = Draw(size, scored if stride == 1 else scored // stride // 2) if has_target else None
    draws = Draws(Draw(size, learned), Draw(size, snapshot.rows - learned), targets)
    return Blueprint(layout, names, computed, offsets, draws, recipe, fold_key, warnings, stride)


def for_applying(
    config: Config, snapshot: Snapshot, engine: Engine, fit: TableFit, inverse: bool
) -> Blueprint:
    present = Names(snapshot.types)
    try:
        matched = match_columns(fit, present, inverse)
        keys = match_groups(fit, present, matched)
    except InputError as error:
        raise InputError(f"{snapshot.label}: {error}") from None
    raise_all([
        f"{snapshot.label}: column {source!r} was numeric at fit, but now holds "
        f"{snapshot.types[source]}. Convert it back, or refit."
        for source in matched.values()
        if snapshot.kinds[source] in ("time", "other")
    ])  # fmt: skip
    offsets = {
        source: fit.offsets[column] for column, source in matched.items() if column in fit.offsets
    }
    extents = _extents(snapshot, engine, list(matched.values()))
    readers = _readers(
        snapshot, engine, list(matched.values()), {} if inverse else offsets, extents
    )
    computed = dict(matched)
    if not inverse and fit.target_column in matched:
        computed[fit.target_column] = present.find(fit.target_column) or fit.target_column
    known = Names([*fit.inputs, *fit.columns])
    added = [
        c
        for c, kind in snapshot.kinds.items()
        if kind in ("number", "integer") and known.find(c) is None
    ]
    warnings = (
        [f"{listed(added)}: not in the fit, so left as it is. Refit to normalize it."]
        if added
        else []
    )
    draw = Draw(sample_size(len(matched)), snapshot.rows)
    layout = Layout(readers, tuple(keys), fit.grouping if keys else None)
    return Blueprint(layout, list(matched), computed, offsets, Draws(draw, draw), warnings=warnings)


def resolve_recipe(config: Config, snapshot: Snapshot) -> tuple[Recipe, str | None]:
    """Also the column that orders or groups the folds."""
    settings, kinds = config.settings, snapshot.kinds
    names = Names(snapshot.types, config.origin.locate)
    target = names.one(settings.target, "target") if settings.target else None
    by = tuple(
        dict.fromkeys(found for word in settings.by if (found := names.one(word, "by")) is not None)
    )
    key, word = (
        ("order_by", settings.evaluate.order_by)
        if settings.evaluate.order_by
        else ("group_by", settings.evaluate.group_by)
    )
    fold_key = names.one(word, "evaluate", key) if word else None
    if target is not None and kinds[target] in ("time", "other"):
        names.complain(
            ["target"],
            f"{target!r} holds {snapshot.types[target]}. R² needs a numeric target; choose "
            "another, or remove this key.",
        )
    if target is not None and settings.target_spec and names.find(target_output(target)):
        names.complain(
            ["normalize_target"],
            f"the source already has a column {target_output(target)!r}. Rename it.",
        )
    passive = [*snapshot.keys, *by, *filter(None, [fold_key])]
    specs = assign_methods(
        names, kinds, settings.normalize, settings.columns, settings.keep, passive, target
    )
    if not settings.target_spec and all(spec.label == "none" for spec in specs.values()):
        message = (
            f"no column of {snapshot.label} would be normalized: each is kept, or is not numeric. "
            "Name one under columns."
        )
        raise InputError(config.problem(message, "normalize"))
    return Recipe(specs, by, target, settings.target_spec, settings.policy), fold_key


def _without_classes(
    config: Config, snapshot: Snapshot, engine: Engine, recipe: Recipe
) -> tuple[Recipe, list[str]]:
    """A target of labels passes through like any target, but is not scored."""
    target = recipe.target
    if target is None or snapshot.kinds[target] in ("number", "integer"):
        return recipe, []
    if snapshot.kinds[target] == "text" and engine.call(
        precision.numeric_texts, snapshot.relation, [target]
    ):
        return recipe, []
    cause = f"the target {target!r} holds {snapshot.kinds[target]} values, not numbers"
    if need := recipe.needs_target() or (
        any(entry.r2 for entry in config.settings.checks) and "the r2 check"
    ):
        raise InputError(
            config.problem(f"{cause}, and {need} needs numbers. Choose another target.", "target")
        )
    return replace(recipe, target=None), [
        f"There is no R², since {cause}; classes are not scored. auto goes by normality."
    ]


def _sorts_as_time(connection: Connection, relation: str, column: str) -> bool:
    iso = f"bool_and(regexp_matches({name(column)}::VARCHAR, '{_ISO_TIME}'))"
    return bool(connection.execute(f"SELECT {iso} FROM {relation}").fetchall()[0][0])


def _extents(snapshot: Snapshot, engine: Engine, columns: list[str]) -> dict[str, precision.Extent]:
    texts = [column for column in columns if snapshot.kinds[column] == "text"]
    return engine.call(
        precision.extents, snapshot.relation, {c: snapshot.types[c] for c in columns}, texts
    )


def _readers(
    snapshot: Snapshot,
    engine: Engine,
    columns: list[str],
    offsets: Mapping[str, int],
    extents: Mapping[str, precision.Extent],
) -> tuple[str, ...]:
    """SQL that reads each column as a DOUBLE, and is known to merge no two values."""
    texts = [column for column in columns if snapshot.kinds[column] == "text"]
    readers = {
        column: as_double(column, offsets.get(column, 0), column in texts) for column in columns
    }
    doubtful = {
        column: readers[column]
        for column, extent in extents.items()
        if extent.reach + abs(extent.offset - offsets.get(column, 0)) > EXACT
    }
    if doubtful:
        engine.call(precision.require_distinct, snapshot.relation, doubtful, texts)
    return tuple(readers.values())


def _populations(
    connection: Connection, relation: str, where: str | None, target: str | None
) -> tuple[int, ...]:
    """How many rows are learned from, and how many of those have a target."""
    query = (
        f"SELECT count(*), count(*) FILTER (isfinite({target or 'NULL::DOUBLE'})) FROM {relation}"
    )
    return connection.execute(f"{query} WHERE {where or 'true'}").fetchall()[0]


def _distinct_keys(
    connection: Connection, relation: str, by: tuple[str, ...], where: str | None
) -> pa.Table:
    query = f"SELECT DISTINCT {', '.join(map(name, by))} FROM {relation} WHERE {where or 'true'}"
    return connection.sql(f"{query} LIMIT {MAX_GROUPS + 1}").to_arrow_table()


def _numeric_text(
    config: Config, snapshot: Snapshot, engine: Engine, used: set[str | None]
) -> list[str]:
    names = Names(snapshot.types)
    used = used | {column for word in config.settings.keep for column in names.select(word, "keep")}
    texts = [
        column for column, kind in snapshot.kinds.items() if kind == "text" and column not in used
    ]
    return numeric_text_warning(
        engine.call(precision.numeric_texts, snapshot.relation, texts) if texts else []
    )
