"""Finding where a growing source differs from its output."""

import datetime as dt

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ducknorm import InputError
from ducknorm.warehouse.changes import Growth

KEYS = {
    "DATE": "DATE '2020-01-01' + n::INT",
    "TIMESTAMP": "TIMESTAMP '2020-01-01' + to_hours(7 * n)",
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ '2020-01-01 00:00:00+05' + to_hours(7 * n)",
    "TIMESTAMP_NS": "make_timestamp_ns(n * 30000000000007)",
    "UTINYINT": "n",
    "BIGINT": "9007199254740992 + n",
    "DOUBLE": "n / 3 - 2",
    "DECIMAL(6,2)": "n / 4",
    "VARCHAR": "printf('it''s %03d', n)",
}
keys = st.lists(st.integers(1, 60) | st.none(), max_size=40)


def growth(kind, source, output):
    connection = duckdb.connect()
    for table, values in (("source", source), ("output", output)):
        numbers = "(SELECT unnest(?::BIGINT[]) AS n)"
        query = f"CREATE TABLE {table} AS SELECT ({KEYS[kind]})::{kind} AS k, n FROM {numbers}"
        connection.execute(query, [values])
    return Growth(connection, "source", "output", "k", kind)


def redone(found, ranges):
    rows = f"FROM {ranges.outside('output')} UNION ALL FROM {ranges.inside('source')}"
    return sorted((n for _, n in found.connection.execute(rows).fetchall()), key=str)


@pytest.mark.parametrize("kind", KEYS)
@given(shared=keys, added=keys, deleted=keys, looks_back=st.booleans())
def test_redoing_the_ranges_makes_the_output_the_source(kind, shared, added, deleted, looks_back):
    source = [0, *shared, *added]
    found = growth(kind, source, [0, *shared, *deleted])
    length = dt.timedelta(days=3) if kind.startswith(("DATE", "TIME")) else 3.0
    changes = found.changes(length if looks_back and kind != "VARCHAR" else 0, None)
    assert redone(found, changes.ranges) == sorted(source, key=str)
    assert not changes.expired_rows


def test_only_the_lookback_and_the_days_that_differ_are_read():
    found = growth("DATE", [*range(25), 3], [n for n in range(20) if n != 7])
    ranges = found.changes(dt.timedelta(days=2), None).ranges
    assert ranges.shown == "2020-01-04, 2020-01-08, from 2020-01-18"


def test_a_value_far_in_the_future_does_not_move_the_lookback():
    found = growth("DATE", [*range(25), 900_000], [*range(20), 900_000])
    assert found.changes(dt.timedelta(days=2), None).ranges.shown == "from 2020-01-18"


def test_expired_rows_stay_even_when_an_older_row_turns_up():
    found = growth("DATE", [*range(10, 25)], [*range(5, 20)])
    changes = found.changes(0, None)
    assert (changes.expired_before, changes.expired_rows) == ("2020-01-11", 5)
    found = growth("DATE", [1, *range(10, 25)], [*range(5, 20)])
    ranges = found.changes(0, changes.expired_before).ranges
    assert redone(found, ranges) == sorted([1, *range(5, 25)], key=str)
    with pytest.raises(InputError, match="Redoing that range would lose 1 row"):
        growth("DATE", [6, *range(10, 25)], [6, *range(5, 20)]).changes(0, changes.expired_before)


def test_a_purge_is_expiry_even_beside_a_stray_row_or_through_a_day():
    output = [-900, *range(5, 20), 12]
    found = growth("DATE", [-900, *range(12, 25)], output)
    ranges = found.changes(0, "2020-01-11").ranges
    assert redone(found, ranges) == sorted([*output, *range(20, 25)], key=str)


def test_expired_rows_that_come_back_in_part_are_left_alone():
    found = growth("TIMESTAMP", [*range(9, 25)], [*range(5, 20)])
    ranges = found.changes(0, "2020-01-06 00:00:00").ranges
    assert redone(found, ranges) == sorted(range(5, 25), key=str)
