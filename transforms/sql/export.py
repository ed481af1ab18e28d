"""A fit as one plain DuckDB query, which needs no Python and keeps the rows' order."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ducknorm.errors import raise_all
from ducknorm.transforms.chain import Chain
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.missing_values import as_read
from ducknorm.transforms.names import Names
from ducknorm.transforms.predictions import Predictions, target_fit
from ducknorm.transforms.recipe import Policy
from ducknorm.transforms.sql.expressions import Levels, Steps
from ducknorm.transforms.sql.quoting import (
    PREFIX,
    as_double,
    clipped,
    name,
    restored,
    text,
    unless_among,
)
from ducknorm.transforms.table_fit import TableFit

_PART = re.compile(r'"((?:[^"]|"")+)"|([^."]+)')
_DBT_REFERENCE = re.compile(r"""\{\{-? *(ref|source) *\([\w ,.='"-]+\) *-?\}\}""")
_JINJA_OPENING = re.compile(r"\{[{%#]")
_ABSENT, _TARGET = f"{PREFIX}absent", f"{PREFIX}target"
_RELATION = "\0"  # holds the relation's place, and can occur in no SQL


def split_table_name(written: str) -> list[str]:
    """Split a name such as `raw.houses` into parts. A part with a dot is in double quotes."""
    return [quoted.replace('""', '"') or bare for quoted, bare in _PART.findall(written)]


def relation_sql(table: str) -> str:
    """Return a table's name, quoted. A dbt `{{ ref(...) }}` is left as it is."""
    return table if _DBT_REFERENCE.fullmatch(table) else name(*split_table_name(table))


def to_sql(
    fit: TableFit, relation: str, inverse: bool = False, columns: Sequence[str] | None = None
) -> str:
    """Select everything from `relation`, which is SQL, with the fitted `columns` replaced."""
    if columns is None:  # the target's copy only where the target was a column of the table
        columns = [column for column in fit.columns if fit.source_of(column) in fit.inputs]
    fitted = Names(fit.columns)
    columns = [fitted.one(column, "columns") or "" for column in columns]
    raise_all(fitted.problems)
    levels = Levels()
    source_sql = _RELATION
    if not inverse and fit.target_column in columns:
        source_sql = _with_optional_target(source_sql, fit.target or "")
    group = levels.define(0, fit.grouping.sql()) if fit.grouping else None
    results = {}
    for column in columns:
        source = column if inverse else fit.source_of(column)
        offset = fit.offsets.get(fit.source_of(column), 0)
        from_text = not inverse and fit.inputs.get(source) == "text"
        value = as_double(
            source if source == column else _TARGET, 0 if inverse else offset, from_text
        )
        if not inverse:
            value = unless_among(value, as_read(fit.missing_values.get(source, ()), offset))
        x = levels.define(0, f"nullif({value}, 'nan'::DOUBLE)")
        result = _column(fit, column, x, levels, group, inverse)
        if column in fit.fills and not inverse:
            result = f"coalesce({result}, {_fill(fit.fills[column], levels, group)})"
        results[column] = restored(result, offset if inverse else 0)
    # DuckDB copies the whole of a REPLACE list for each column, so the list holds only names.
    last = len(levels.levels)
    replaced, added = list[str](), list[str]()
    for column, result in results.items():
        is_added = not inverse and fit.source_of(column) != column
        (added if is_added else replaced).append(f"{levels.define(last, result)} AS {name(column)}")
    star = "* REPLACE (\n  " + ",\n  ".join(replaced) + "\n)" if replaced else "*"
    inner = f"SELECT {', '.join([star, *added])}\nFROM {levels.over(source_sql)}"
    return _finished(inner, relation)


def predictions_sql(fit: TableFit, relation: str, columns: Iterable[str] | None = None) -> str:
    """Select everything from `relation`, with its predictions turned into the target's column.

    `columns` are the relation's, if they are known.
    """
    fit = target_fit(fit)
    predictions = Predictions.find(fit, columns)
    levels = Levels()
    x = levels.define(0, predictions.sql())
    result = _column(fit, fit.columns[0], x, levels, None, inverse=True)
    dropped = ", ".join(f"lower({text(c)})" for c in (predictions.column, predictions.target))
    others = f"COLUMNS(lambda c: lower(c) NOT IN ({dropped}))"
    inner = (
        f"SELECT {others}, {result} AS {name(predictions.target)}\nFROM {levels.over(_RELATION)}"
    )
    return _finished(inner, relation)


def _finished(inner: str, relation: str) -> str:
    """Drop the working columns from a query, and put the relation in its place."""
    query = f"SELECT COLUMNS(lambda c: NOT starts_with(c, '{PREFIX}')) FROM (\n{inner}\n)"
    if _DBT_REFERENCE.fullmatch(relation):  # dbt renders the query, names and group keys included
        query = _JINJA_OPENING.sub(lambda found: f"{{{{ '{found[0]}' }}}}", query)
    return query.replace(_RELATION, relation)


def _with_optional_target(relation: str, target: str) -> str:
    """Add a copy of the target, which is NULL if the rows have no such column."""
    either = f"lambda c: lower(c) = lower({text(target)}) OR c = '{_ABSENT}'"
    padded = f"(SELECT *, NULL AS {_ABSENT} FROM {relation})"
    return f"(SELECT *, coalesce(*COLUMNS({either})) AS {_TARGET} FROM {padded})"


def _fill(fills: Floats, levels: Levels, group: str | None) -> str:
    """Return SQL for the fill of the row's group. An unseen group takes the last."""
    place = group and f"coalesce({group}, {len(fills)})"
    return Steps(levels, slice(None), place).parameter(fills)


def _column(
    fit: TableFit, column: str, x: str, levels: Levels, group: str | None, inverse: bool
) -> str:
    block, index = fit.places[column]
    overall = Steps(levels, slice(index, index + 1))
    if block.grouped is None:
        return _chain(block.overall, column, x, overall, fit.policy, inverse)
    grouped = Steps(levels, slice(index * block.groups, (index + 1) * block.groups), group)
    flags = grouped.parameter(block.own.astype(np.int64))
    own = f"({group} IS NOT NULL AND {flags} = 1)"
    in_group = grouped.let(f"CASE WHEN {own} THEN {x} END")
    by_group = _chain(block.grouped, column, in_group, grouped, fit.policy, inverse)
    elsewhere = overall.let(f"CASE WHEN NOT {own} THEN {x} END")
    by_column = _chain(block.overall, column, elsewhere, overall, fit.policy, inverse)
    return f"coalesce({by_group}, {by_column})"


def _chain(chain: Chain, column: str, x: str, steps: Steps, policy: Policy, inverse: bool) -> str:
    low, high, floor = (steps.parameter(limit) for limit in chain.limits(inverse).T)

    def refused(cause: str) -> str:
        return f"error({text(f'column {column!r} has a value {cause}: ')} || {x})"

    invalid = "NULL" if policy.on_invalid == "missing" else refused("that its fit cannot take")
    outside = {
        "extend": f"CASE WHEN {low} = {high} THEN {low} ELSE {x} END",
        "clip": clipped(x, low, high),
        "missing": "NULL",
        "error": refused("outside the fitted range"),
    }[policy.out_of_range]
    y = steps.let(
        f"CASE WHEN {x} BETWEEN {low} AND {high} AND {x} > {floor} THEN {x} "
        f"WHEN {x} IS NULL THEN NULL "
        f"WHEN {x} <= {floor} OR isinf({x}) THEN {invalid} ELSE {outside} END"
    )
    if not chain.count[steps.series].any():
        return y
    for step in reversed(chain.maps) if inverse else chain.maps:
        y = steps.let(step.sql(y, steps, inverse))
    return f"CASE WHEN NOT isfinite({y}) THEN {invalid} ELSE {y} END"
