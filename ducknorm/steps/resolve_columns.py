"""Matching the config, or a fit, with the source's real columns."""

from collections.abc import Mapping

from ducknorm.engines.columns import Columns
from ducknorm.errors import InputError, listed, raise_all
from ducknorm.steps.open_source import Source, growing_column
from ducknorm.steps.resolve_scoring import (
    populations,
    require_time_order,
    sampled_extras,
    with_task,
)
from ducknorm.transforms.evaluation.classes import Task
from ducknorm.transforms.evaluation.folds import sample_size
from ducknorm.transforms.frames.apply import match_columns, match_groups
from ducknorm.transforms.frames.numbers import EXACT, MOSTLY
from ducknorm.transforms.missing_values import Codes, as_read, resolve_codes
from ducknorm.transforms.names import Names
from ducknorm.transforms.predictions import Predictions
from ducknorm.transforms.recipe import (
    NUMERIC,
    make_recipe,
    numeric_text_warning,
    unclaimed_texts,
    with_offsets,
)
from ducknorm.transforms.sampling import Sampler
from ducknorm.transforms.sql.quoting import as_code, as_double, unless_among
from ducknorm.transforms.summaries.reservoir import Draw
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse import precision
from ducknorm.warehouse.batches import Layout
from ducknorm.warehouse.group_keys import learn_grouping
from ducknorm.warehouse.writing import Shape


def resolve_columns(
    source: Source,
    fit: TableFit | None,
    inverse: bool = False,
    inverse_target: bool = False,
    task: Task | None = None,
) -> Columns:
    """Work out what to read and write: to apply `fit`, or without one to learn a new one.

    `task` is what the published pipeline takes its target for.
    """
    if (column := growing_column(source)) and fit and Names(fit.columns).find(column):
        message = f"{column!r} must pass through, but the fit normalizes it. Run with --refit."
        raise InputError(source.config.problem(message, "incremental", "column"))
    if fit and inverse_target:
        return _for_predictions(source, fit)
    return _for_applying(source, fit, inverse) if fit else _for_learning(source, task)


def _for_learning(source: Source, task: Task | None) -> Columns:
    config, snapshot, call = source.config, source.snapshot, source.engine.call
    options = config.settings.fit_options
    recipe = make_recipe(options, snapshot.kinds, snapshot.keys, config.origin.locate)
    recipe, labels = with_task(source, recipe, task)
    require_time_order(source, recipe)
    texts = unclaimed_texts(options, recipe, snapshot.kinds)
    numeric_texts = call(precision.numeric_texts, snapshot.relation, texts, MOSTLY)
    warnings = numeric_text_warning(numeric_texts)
    numbers = [column for column in recipe.names if column not in labels]
    extents = _extents(source, numbers)
    wanted = {column: extents[column].offset for column in extents if column in recipe.specs}
    recipe, offsets = with_offsets(recipe, wanted)
    computed = [column for column, spec in recipe.specs.items() if spec.label != "none"]
    at_risk = {column: extents[column] for column in computed if column in extents}
    readers = _readers(source, numbers, offsets, at_risk, recipe.missing_values)
    readers |= {column: as_code(column) for column in labels}
    computed += recipe.outputs[-1:] if recipe.target_spec else []
    where = snapshot.learn_where
    grouping = call(learn_grouping, snapshot.relation, recipe.by, where) if recipe.by else None
    learned, scored = call(populations, snapshot.relation, where, readers.get(recipe.target or ""))
    return Columns(
        layout=Layout(tuple(readers.values()), recipe.by, grouping, where),
        shape=Shape(snapshot.types, computed, {}),
        names=recipe.outputs,
        computed={column: column for column in computed},
        guarded={c: i for i, c in enumerate(numbers) if c in computed or c == recipe.target},
        scoring=recipe,
        sampled=sampled_extras(source, recipe),
        offsets=offsets,
        policy=recipe.policy,
        sampler=Sampler.for_recipe(recipe, len(grouping or ()), snapshot.rows, learned, scored),
        warnings=warnings,
        recipe=recipe,
    )


def _for_applying(source: Source, fit: TableFit, inverse: bool) -> Columns:
    snapshot = source.snapshot
    present = Names(snapshot.types)
    try:
        matched = match_columns(fit, present, inverse)
        keys = match_groups(fit, present, matched)
    except InputError as error:
        raise InputError(f"{snapshot.label}: {error}") from None
    inputs = list(matched.values())
    problems = [
        f"{snapshot.label}: column {column!r} was numeric at fit, but now holds "
        f"{snapshot.types[column]}. Convert it back, or refit."
        for column in inputs
        if snapshot.kinds[column] in ("time", "other")
    ]
    raise_all(problems)
    offsets = {matched[column]: fit.offsets[column] for column in matched if column in fit.offsets}
    extents = _extents(source, inputs)
    target = present.find(source.config.settings.target or "")
    only_guarded = (
        [target] if target and target not in inputs and snapshot.kinds[target] in NUMERIC else []
    )
    inputs += only_guarded
    codes = {} if inverse else _codes(source, fit, matched, only_guarded)
    readers = _readers(source, inputs, {} if inverse else offsets, extents, codes)
    computed = dict(matched)
    if not inverse and fit.target_column in matched:
        computed[fit.target_column] = present.find(fit.target_column) or fit.target_column
    known = Names([*fit.inputs, *fit.columns])
    added = [c for c, kind in snapshot.kinds.items() if kind in NUMERIC and known.find(c) is None]
    warning = f"{listed(added)}: not in the fit, so left as it is. Refit to normalize it."
    draw = Draw(sample_size(len(matched)), snapshot.rows)
    return Columns(
        layout=Layout(tuple(readers.values()), tuple(keys), fit.grouping if keys else None),
        shape=Shape(snapshot.types, list(computed.values()), offsets if inverse else {}),
        names=[*matched, *only_guarded],
        computed=computed,
        guarded={column: i for i, column in enumerate(inputs)},
        offsets=offsets,
        policy=fit.policy,
        sampler=Sampler(draw, draw),
        warnings=[warning] if added else [],
        inverse=inverse,
    )


def _for_predictions(source: Source, fit: TableFit) -> Columns:
    snapshot = source.snapshot
    try:
        predictions = Predictions.find(fit, snapshot.types)
    except InputError as error:
        raise InputError(f"{snapshot.label}: {error}") from None
    kind = snapshot.kinds[predictions.column]
    if kind in ("time", "other"):
        raise InputError(
            f"{snapshot.label}: column {predictions.column!r} holds "
            f"{snapshot.types[predictions.column]}, but predictions are numbers. Convert it."
        )
    _extents(source, [predictions.column])  # refuses text that does not parse
    others = {c: held for c, held in snapshot.types.items() if predictions.passes_through(c)}
    draw = Draw(sample_size(1), snapshot.rows)
    return Columns(
        layout=Layout((predictions.sql(from_text=kind == "text"),), (), None),
        shape=Shape(others, [predictions.target], {}),
        names=fit.columns,
        computed=dict.fromkeys(fit.columns, predictions.target),
        guarded={},
        offsets={},
        policy=fit.policy,
        sampler=Sampler(draw, draw),
        warnings=predictions.warnings,
        inverse=True,
    )


def _codes(source: Source, fit: TableFit, matched: Mapping[str, str], others: list[str]) -> Codes:
    """Return the fit's codes by the source's names, and the config's for the `others`."""
    config = source.config
    names = Names([*source.snapshot.types, *fit.inputs], config.origin.locate)
    asked = resolve_codes(config.settings.missing_values, names, names.names)
    raise_all(names.problems)
    own = {name: fit.missing_values.get(fit.source_of(c), ()) for c, name in matched.items()}
    return own | {column: asked.get(column, ()) for column in others}


def _extents(source: Source, columns: list[str]) -> dict[str, precision.Extent]:
    snapshot = source.snapshot
    texts = [column for column in columns if snapshot.kinds[column] == "text"]
    types = {column: snapshot.types[column] for column in columns}
    return source.engine.call(precision.extents, snapshot.relation, types, texts)


def _readers(
    source: Source,
    columns: list[str],
    offsets: Mapping[str, int],
    extents: Mapping[str, precision.Extent],
    codes: Codes,
) -> dict[str, str]:
    """Return SQL that reads each column as a DOUBLE, and is known to merge no two values."""
    texts = [column for column in columns if source.snapshot.kinds[column] == "text"]
    readers = {c: as_double(c, offsets.get(c, 0), c in texts) for c in columns}
    doubtful = {
        column: readers[column]
        for column, extent in extents.items()
        if extent.reach + abs(extent.offset - offsets.get(column, 0)) > EXACT
    }
    if doubtful:
        source.engine.call(precision.require_distinct, source.snapshot.relation, doubtful, texts)
    return {
        column: unless_among(reader, as_read(codes.get(column, ()), offsets.get(column, 0)))
        for column, reader in readers.items()
    }
