"""Guesses, for `init`, at the columns that hold numbers but measure nothing."""

import re

from ducknorm.transforms.calendar_parts import calendar_range
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.sql.quoting import name, text
from ducknorm.warehouse import precision
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.source import Snapshot

_CODE = re.compile(
    r"(^|_)(id|key|pk|code|zip|zipcode|postcode|postal|phone|sku|fips|index|rownames)$"
)
_SPLIT = re.compile(r"((data|train_test|cv)_)?(split|k?fold|subset|set|partition)|is_(train|test)")
_SMALL_CODE = "a few small whole numbers, like a code; remove it here if it is a count"
_MOST_CODES = 10
_ROWS_PER_CODE = 5  # in a shorter table, any column has few values
_EXAMINED_ROWS = 100_000


def non_measures(warehouse: Warehouse, snapshot: Snapshot, recipe: Recipe) -> dict[str, str]:
    """Return the columns to keep, with a reason for each. Some feature is always left."""
    reasons = {column: _reason(warehouse, snapshot, column) for column in recipe.specs}
    kept = {column: reason for column, reason in reasons.items() if reason}
    if len(kept) == len(reasons):
        kept = {column: reason for column, reason in kept.items() if reason != _SMALL_CODE}
    if len(kept) == len(reasons):
        kept = {}
    others = {column: kind for column, kind in snapshot.kinds.items() if column != recipe.target}
    texts = [column for column, kind in others.items() if kind == "text"]
    digits = precision.numeric_texts(warehouse.connection, snapshot.relation, texts)
    kept |= dict.fromkeys(digits, "digits stored as text; to normalize it, move it under columns")
    keys = [column for column in others if column in snapshot.keys]
    return kept | dict.fromkeys(keys, "a key, a partition key or a stored index")


def training_condition(warehouse: Warehouse, snapshot: Snapshot) -> str | None:
    """Return SQL that picks the training rows, if a column such as `split` names them."""
    for column, kind in snapshot.kinds.items():
        if kind == "text" and _SPLIT.fullmatch(_words(column)):
            label = warehouse.value(
                f"SELECT {name(column)} FROM {snapshot.relation} "
                f"WHERE lower({name(column)}::VARCHAR) IN ('train', 'training') LIMIT 1"
            )
            if label:
                return f"{column if column == 'split' else name(column)} = {text(label)}"
    return None


def _reason(warehouse: Warehouse, snapshot: Snapshot, column: str) -> str | None:
    words, x = _words(column), name(column)
    is_integer = snapshot.kinds[column] == "integer"
    if _CODE.search(words) and (is_integer or not words.endswith("index")):
        return "named like an identifier or a code"
    count, distinct, low, high, is_whole = warehouse.connection.execute(
        f"SELECT count({x}), count(DISTINCT {x}), min({x}), max({x}), "
        f"bool_and({x} = trunc({x}) AND isfinite({x}::DOUBLE)) "
        f"FROM (SELECT {x} FROM {snapshot.relation} LIMIT {_EXAMINED_ROWS})"
    ).fetchall()[0]
    if not is_whole:
        return None
    is_few = distinct <= min(_MOST_CODES, count / _ROWS_PER_CODE)
    reasons = {
        "splits the rows": _SPLIT.fullmatch(words) and distinct <= _MOST_CODES,
        "a part of a date or time": calendar_range(column, low, high),
        "a 0/1 flag": (low, high) == (0, 1),
        "looks like a row number": is_integer
        and count > 20
        and distinct == count == high - low + 1,
        _SMALL_CODE: is_few and low >= -1 and high <= _MOST_CODES,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def _words(column: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", column).lower()
