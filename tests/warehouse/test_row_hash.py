"""A row's hash changes with any value, and is DuckDB's own for plain types."""

import duckdb
import pytest

from ducknorm.warehouse.catalog import row_hash


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("INT[]", "[]; NULL; [NULL]; [0]; [0, 0]; [1, 2]; [2, 1]; [NULL, NULL]"),
        ("FLOAT[2]", "NULL; [NULL, NULL]; [0, 0]; [1, 2]; [2, 1]"),
        ("INT[][]", "[]; [[]]; [NULL]; [[1], [2]]; [[1, 2]]; [[1], []]"),
        ("VARCHAR[]", "['NULL']; [NULL]; ['a, b']; ['a', 'b']; []; ['']"),
        ("HUGEINT", "0; -1; 1; -2"),
        ("HUGEINT[]", "[0]; [-1]"),
        ("UHUGEINT", "1; 18446744073709551616"),
        ("DECIMAL(38, 0)", "0; -1"),
        ("UUID", "'80000000000000000000000000000000'; '80000000000000010000000000000001'"),
        ("VARCHAR COLLATE NOCASE", "'a'; 'A'; ''; NULL"),
        ("VARCHAR COLLATE NOACCENT", "'e'; 'é'"),
        ("INTERVAL", "'1 month'; '30 days'; '720 hours'"),
        ("TIMETZ", "'12:00:00+01'; '11:00:00+00'"),
        ("STRUCT(a INT)", "NULL; {a: NULL}; {a: 0}"),
        ("MAP(INT, INT)", "NULL; MAP {}; MAP {1: NULL}"),
        ("UNION(a INT, b INT)", "union_value(a := 1); union_value(b := 1); NULL"),
        ("VARIANT", "1::VARIANT; '1'::VARIANT"),
        ("BIT", "'0'; '00'"),
    ],
)
def test_every_value_has_its_own_hash(kind, values):
    connection = duckdb.connect()
    connection.execute(f'CREATE TABLE t ("a b" {kind})')
    for value in values.split(";"):
        connection.execute(f"INSERT INTO t VALUES ({value})")
    query = f"SELECT count(DISTINCT {row_hash(connection, 't')}) = count(*) FROM t"
    assert connection.execute(query).fetchall() == [(True,)]


def test_plain_types_keep_the_hash_of_stored_digests():
    connection = duckdb.connect()
    plain = "bool, tinyint, int, ubigint, float, double, dec_18_6, varchar, blob, date, time"
    plain += ", timestamp, timestamp_ns, timestamp_s, timestamp_tz, small_enum, json"
    rows = f"(SELECT {plain} FROM (SELECT *, '[1]'::JSON AS json FROM test_all_types()))"
    query = f"SELECT bool_and({row_hash(connection, rows)} = hash({plain})) FROM {rows}"
    assert connection.execute(query).fetchall() == [(True,)]


def test_every_type_can_be_hashed():
    connection = duckdb.connect()
    rows = "test_all_types()"
    query = f"SELECT count(DISTINCT {row_hash(connection, rows)}) FROM {rows}"
    assert connection.execute(query).fetchall() == [(3,)]
