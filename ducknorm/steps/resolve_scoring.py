"""Working out what R² needs of the source: the target, the fold key and `evaluate.with`."""

from dataclasses import replace

from ducknorm.engines.columns import Columns
from ducknorm.errors import InputError
from ducknorm.steps.open_source import Source
from ducknorm.transforms.evaluation.classes import Task
from ducknorm.transforms.evaluation.folds import sample_size
from ducknorm.transforms.recipe import (
    NUMERIC,
    Recipe,
    make_recipe,
    with_labels,
)
from ducknorm.transforms.sampling import CONTEXT_KEY, FOLD_KEY
from ducknorm.transforms.sql.quoting import as_code, as_double, name
from ducknorm.transforms.summaries.reservoir import Draw
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse import precision
from ducknorm.warehouse.connection import Connection

_ISO_TIME = r"^\d{4}(-(\d\d|Q\d|W\d\d)\b|-\d\d-\d\dT|Q\d$|$)"


def with_scoring(source: Source, columns: Columns, fit: TableFit, task: Task | None) -> Columns:
    """Also sample what it takes to score a frozen fit, if the rows have its target."""
    snapshot, options = source.snapshot, source.config.settings.fit_options
    try:
        recipe = make_recipe(replace(options, order_by=None), snapshot.kinds, snapshot.keys)
        recipe, labels = with_task(source, recipe, task)
    except InputError:
        return columns
    features = [column for column in columns.computed if column != fit.target_column]
    if recipe.target is None or not features:
        return columns
    layout, names = columns.layout, columns.names
    if len(names) == len(features):
        reader = as_code(recipe.target) if labels else as_double(recipe.target, from_text=True)
        layout = replace(layout, numbers=(*layout.numbers, f"TRY({reader})"))
        names = [*names, recipe.target]
    _, scored = source.engine.call(populations, snapshot.relation, None, layout.numbers[-1])
    recipe = replace(recipe, specs={column: fit.places[column][0].spec for column in features})
    sampler = replace(columns.sampler, scored=Draw(sample_size(len(names)), scored))
    scoring = replace(columns, scoring=recipe, sampled=sampled_extras(source, recipe))
    return replace(scoring, layout=layout, names=names, sampler=sampler)


def with_task(source: Source, recipe: Recipe, published: Task | None) -> tuple[Recipe, list[str]]:
    """Settle what the target is, as far as its type tells. Also returns it, if it holds labels."""
    snapshot, target = source.snapshot, recipe.target
    if target is None:
        return recipe, []
    kind = snapshot.kinds[target]
    holds_numbers = kind in NUMERIC or (kind == "boolean" and recipe.task == "regression")
    if kind == "text" and (recipe.task or published) != "classification":
        holds_numbers = bool(
            source.engine.call(precision.numeric_texts, snapshot.relation, [target])
        )
    if holds_numbers:
        return replace(recipe, task=recipe.task or published), []
    try:
        return with_labels(recipe), [target]
    except InputError as error:
        raise InputError(source.config.problem(str(error), "target")) from None


def sampled_extras(source: Source, recipe: Recipe) -> dict[str, str]:
    context = {CONTEXT_KEY + c: _context_reader(source, recipe, c) for c in recipe.context}
    return context | ({FOLD_KEY: name(recipe.fold_key)} if recipe.fold_key else {})


def _context_reader(source: Source, recipe: Recipe, column: str) -> str:
    if recipe.context[column]:
        return as_code(column)
    if source.snapshot.kinds[column] == "time":
        return f"epoch({name(column)})"
    return as_double(column)


def require_time_order(source: Source, recipe: Recipe) -> None:
    key = recipe.fold_key or ""
    is_text = recipe.fold_scheme == "ordered" and source.snapshot.kinds[key] == "text"
    if is_text and not source.engine.call(_sorts_as_time, source.snapshot.relation, key):
        message = f"{key!r} is text that does not sort in time order. Make it a date or a number."
        raise InputError(source.config.problem(message, "evaluate", "order_by"))


def _sorts_as_time(connection: Connection, relation: str, column: str) -> bool:
    iso = f"bool_and(regexp_matches({name(column)}::VARCHAR, '{_ISO_TIME}'))"
    return bool(connection.execute(f"SELECT {iso} FROM {relation}").fetchall()[0][0])


def populations(
    connection: Connection, relation: str, where: str | None, target: str | None
) -> tuple[int, ...]:
    """Count the rows that are learned from, and those of them that have a target."""
    counts = f"count(*), count(*) FILTER (isfinite({target or 'NULL::DOUBLE'}))"
    query = f"SELECT {counts} FROM {relation} WHERE {where or 'true'}"
    return connection.execute(query).fetchall()[0]
