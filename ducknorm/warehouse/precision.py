"""Checks that columns can be read as float64 without changing their meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ducknorm.errors import raise_all
from ducknorm.transforms.frames.numbers import (
    EXACT,
    NUMBER_PATTERN,
    merged_message,
    not_numbers_message,
    offset_for,
)
from ducknorm.transforms.sql.quoting import name, text
from ducknorm.warehouse.connection import Connection

_WIDE = ("BIGINT", "UBIGINT", "HUGEINT", "UHUGEINT", "DECIMAL")


@dataclass(frozen=True)
class Extent:
    """The spread of a column whose values may have more digits than float64 keeps."""

    offset: int
    """What to subtract, if the method allows it."""
    reach: float
    """The largest distance from the offset, in units of the column's last digit."""


def extents(
    connection: Connection, relation: str, types: Mapping[str, str], texts: Sequence[str]
) -> dict[str, Extent]:
    """Check that the `texts` hold only numbers, and find the columns that need care."""
    exact = {column: name(column) for column, kind in types.items() if kind.startswith(_WIDE)}
    problems = []
    for column in texts:
        present = f"nullif(trim({name(column)}::VARCHAR), '')"
        bad = f"{present} IS NOT NULL AND TRY_CAST({present} AS DOUBLE) IS NULL"
        whole = f"bool_and(regexp_full_match({present}, '[+-]?\\d{{1,38}}'))"
        measures = f"count(*) FILTER ({bad}), min({present}) FILTER ({bad}), {whole}"
        query = f"SELECT {measures} FROM {relation}"
        count, example, all_whole = connection.execute(query).fetchall()[0]
        if count:
            problems.append(not_numbers_message(column, count, example))
        elif all_whole:
            exact[column] = f"CAST({present} AS HUGEINT)"
    raise_all(problems)
    if not exact:
        return {}
    measures = ", ".join(f"min({value}), max({value})" for value in exact.values())
    ends = connection.execute(f"SELECT {measures} FROM {relation}").fetchall()[0]
    found = {}
    for column, low, high in zip(exact, ends[::2], ends[1::2], strict=True):
        kind = types[column]
        places = int(kind.rstrip(")").rpartition(",")[2]) if kind.startswith("DECIMAL") else 0
        scale = 2 * 10**places if places else 1
        if low is not None and max(-low, high) * scale > EXACT:
            offset = 0 if places else offset_for(low, high)
            found[column] = Extent(offset, float(max(offset - low, high - offset) * scale))
    return found


def require_distinct(
    connection: Connection, relation: str, readers: Mapping[str, str], texts: Sequence[str]
) -> None:
    """Refuse the columns where the expression that reads them would merge different values."""
    merged = []
    for column, reader in readers.items():
        exact = f"TRY_CAST({name(column)} AS HUGEINT)" if column in texts else name(column)
        differ = f"min({exact}) < max({exact})"
        query = f"SELECT 1 FROM {relation} GROUP BY {reader} HAVING {differ} LIMIT 1"
        merged += [merged_message(column)] if connection.execute(query).fetchall() else []
    raise_all(merged)


def numeric_texts(
    connection: Connection, relation: str, texts: Sequence[str], share: float = 1
) -> list[str]:
    """Return the text columns in whose first rows at least this share of values are numbers."""
    if not texts:
        return []
    pattern = text(NUMBER_PATTERN)
    values = [f"nullif({name(column)}::VARCHAR, '')" for column in texts]
    tests = ", ".join(
        f"avg(regexp_matches({value}, {pattern})::INT) >= {share}" for value in values
    )
    verdicts = connection.execute(f"SELECT {tests} FROM (FROM {relation} LIMIT 1000)").fetchall()[0]
    return [column for column, numeric in zip(texts, verdicts, strict=True) if numeric]
