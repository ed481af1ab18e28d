"""Finding the groups of `by`, as DuckDB's own GROUP BY makes them."""

import re

from ducknorm.errors import InputError, listed, raise_all
from ducknorm.transforms.groups import MAX_GROUPS, Grouping, unusable_key_message
from ducknorm.transforms.sql.quoting import name
from ducknorm.warehouse import catalog
from ducknorm.warehouse.connection import Connection

# Arrow gives these as other types, or without a part of their value.
_UNUSABLE = re.compile(r"TIME WITH TIME ZONE|BIT|BIGNUM|VARIANT|GEOMETRY.*")


def learn_grouping(
    connection: Connection, relation: str, by: tuple[str, ...], where: str | None
) -> Grouping:
    """Return the groups among the rows that meet `where`."""
    types = catalog.column_types(connection, relation)
    raise_all([unusable_key_message(c, types[c]) for c in by if _UNUSABLE.fullmatch(types[c])])
    groups = f"SELECT DISTINCT {', '.join(map(name, by))} FROM {relation} WHERE {where or 'true'}"
    keys = connection.sql(f"{groups} LIMIT {MAX_GROUPS + 1}").to_arrow_table()
    collations = catalog.collations(connection, relation, by)
    grouping = Grouping.learn(by, keys.columns, collations)
    if collations:
        _require_all_found(connection, relation, where, grouping)
    return grouping


def _require_all_found(
    connection: Connection, relation: str, where: str | None, grouping: Grouping
) -> None:
    """Refuse a collation that takes more spellings for one than a saved fit can."""
    lost = f"({where or 'true'}) AND ({grouping.sql()}) IS NULL"
    if connection.execute(f"SELECT 1 FROM {relation} WHERE {lost} LIMIT 1").fetchall():
        raise InputError(
            f"by: the collation of {listed(grouping.columns)} takes keys for equal that differ in "
            'more than case and accents. Select it with COLLATE "binary" in a source query.'
        )
