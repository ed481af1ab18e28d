"""Whether two relations hold the same columns and values, in the same order."""

from ducknorm.warehouse import catalog
from ducknorm.warehouse.connection import Connection

_FIRST_ROWS = 2048


def are_identical(connection: Connection, first: str, second: str) -> bool:
    """Compare the two relations. Both are read in full only if they look alike."""
    return _look_alike(connection, first, second) and _same_rows(connection, first, second)


def _look_alike(connection: Connection, first: str, second: str) -> bool:
    """Compare the columns, the number of rows and the first rows, which takes next to no time."""
    columns = [list(catalog.column_types(connection, each).items()) for each in (first, second)]
    if columns[0] != columns[1]:
        return False
    counts = f"SELECT (SELECT count(*) FROM {first}) = (SELECT count(*) FROM {second})"
    if not connection.execute(counts).fetchall()[0][0]:
        return False
    heads = [f"(FROM {each} LIMIT {_FIRST_ROWS})" for each in (first, second)]
    return _same_rows(connection, *heads)


def _same_rows(connection: Connection, first: str, second: str) -> bool:
    """Compare every value and its row's place, which reads both relations in full."""
    return _ordered_digest(connection, first) == _ordered_digest(connection, second)


def _ordered_digest(connection: Connection, relation: str) -> int:
    row = catalog.row_hash(connection, relation)
    numbered = f"SELECT row_number() OVER () AS place, {row} AS value FROM {relation}"
    query = f"SELECT sum(hash(hash(place, value))) FROM ({numbered})"
    return connection.execute(query).fetchall()[0][0]
