"""Values that pass through come out identical, or are refused by name, in bounded memory."""

import re
import signal
import sqlite3
import threading
from contextlib import closing
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ducknorm import InputError
from ducknorm.config.load import load
from ducknorm.request import Request
from ducknorm.runtime.progress import progress
from ducknorm.steps.open_source import open_source, open_warehouse, read_only
from ducknorm.steps.open_workspace import open_output
from ducknorm.steps.profile_rows import ProfiledSource, profile_rows
from ducknorm.steps.resolve_columns import resolve_columns
from ducknorm.steps.transform import transform
from ducknorm.transforms import serialize
from ducknorm.transforms.fit_table import fit_table
from ducknorm.transforms.sql.export import to_sql
from ducknorm.warehouse.connection import Warehouse, is_interrupt
from tests.project import Project

LONG_QUERY = "SELECT sum(hash(range)) AS x FROM range(100000000000)"
TO_FILE = {"file": "o.parquet"}
SIDE_BY_SIDE = "t POSITIONAL JOIN t_normalized AS o"


def publish(project, fit=None, **options):
    """Take the table `t` through the steps that read and write rows. Returns the fit."""
    config = load(project.configure(**{"source": "t", "target": None} | options).path)
    scratch = project.folder / "scratch"
    scratch.mkdir(exist_ok=True)
    with closing(open_warehouse(config, scratch, write=True)) as warehouse:
        output = open_output(warehouse, config, trial=False)
        workspace = SimpleNamespace(config=config, request=Request(config), output=output)
        source = open_source(warehouse, config)
        profile = profile_rows(source, resolve_columns(source, fit), 0)
        fit = fit or fit_table(profile.recipe, ProfiledSource(profile)).fit
        try:
            output.publish(transform(workspace, profile, fit, "run").stamp)
        finally:
            output.discard()
    return fit


@pytest.fixture(scope="module")
def all_types(tmp_path_factory):
    """DuckDB's own table of the least, the greatest and a NULL of each type, and a few more."""
    project = Project(tmp_path_factory.mktemp("types") / "project")
    project.sql(
        """CREATE TABLE every AS SELECT * EXCLUDE (empty_struct, tuple, geometry, timestamp_tz_ns),
        'nan'::DOUBLE AS nan, -0.0::FLOAT AS zero, 'infinity'::DATE AS never, '[1]'::JSON AS js,
        '-infinity'::TIMESTAMP AS ever, INTERVAL 36 HOUR AS hours, -INTERVAL 1 DAY AS back
        FROM test_all_types()"""
    )
    return project, [name for name, *_ in project.sql("DESCRIBE every")]


def assert_identical_or_refused(project, values, to_file):
    selected = ", ".join(f"{value} AS v{i}" for i, value in enumerate(values))
    project.sql(f"CREATE OR REPLACE TABLE t AS SELECT random() AS x, {selected} FROM every")
    types = {name: kind for name, kind, *_ in project.sql("DESCRIBE t")[1:]}
    try:
        publish(project, keep=["v*"], output=TO_FILE if to_file else None)
    except InputError as error:
        kept = [value for i, value in enumerate(values) if f"'v{i}'" not in str(error)]
        assert to_file and len(kept) < len(values)
        return assert_identical_or_refused(project, kept, to_file) if kept else None
    output = f"'{project.folder}/o.parquet'" if to_file else "t_normalized"
    texts = ", ".join(f"CAST({name} AS {kind})::VARCHAR" for name, kind in types.items())
    assert project.sql(f"SELECT {texts} FROM {output}") == project.sql(f"SELECT {texts} FROM t")
    assert to_file or project.sql(f"DESCRIBE {output}") == project.sql("DESCRIBE t")


@pytest.mark.parametrize("to_file", [False, True])
def test_every_type_is_identical_or_refused_by_name(all_types, to_file):
    project, columns = all_types
    assert_identical_or_refused(project, [f'"{column}"' for column in columns], to_file)


@settings(max_examples=10)
@given(st.data(), st.booleans())
def test_nested_types_are_identical_or_refused_by_name(all_types, data, to_file):
    project, columns = all_types
    wrappers = st.sampled_from(["[{}]", "{{'a b': {}}}", "MAP {{'k': {}}}", "array_value({})"])
    values = st.recursive(
        st.sampled_from([f'"{column}"' for column in columns]),
        lambda inner: st.builds(str.format, wrappers, inner),
    )
    chosen = data.draw(st.lists(values, min_size=6, max_size=6))
    assert_identical_or_refused(project, chosen, to_file)


@pytest.mark.parametrize(
    "value", ["INTERVAL 1500 MICROSECOND", "'12:00:00+02'::TIMETZ", f"[{2**127 - 1}::HUGEINT]"]
)
def test_what_parquet_would_change_is_refused_and_the_remedy_works(fresh, value):
    fresh.sql(f"CREATE TABLE t AS SELECT range / 2 AS x, {value} AS v FROM range(5)")
    with pytest.raises(InputError, match=r"cannot hold column 'v'.*cast the column to VARCHAR"):
        publish(fresh, output=TO_FILE)
    assert not list(fresh.folder.glob("*o.parquet*"))
    publish(fresh, source={"query": "SELECT x, v::VARCHAR AS v FROM t"}, output=TO_FILE)


def test_what_parquet_can_hold_is_written_exactly(fresh):
    values = f"INTERVAL 36 HOUR AS i, {{'HUGEINT': [{10**30 + 1}::HUGEINT]}} AS h"
    fresh.sql(f"CREATE TABLE t AS SELECT range / 2 AS x, {values} FROM range(5)")
    publish(fresh, output=TO_FILE)
    written = fresh.sql(f"SELECT DISTINCT i::VARCHAR, h FROM '{fresh.folder}/o.parquet'")
    assert written == [("36:00:00", {"HUGEINT": [10**30 + 1]})]


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("VARCHAR COLLATE NOCASE", ["north", "NORTH", "ΟΔΟΣ", "οδοσ", "İ", "i", "é", "e"]),
        ("VARCHAR COLLATE NOCASE.NOACCENT", ["É", "e", "ø", "o", "한"]),
        ("VARCHAR COLLATE de", ["é", "e\u0301", "E"]),
        ("INTERVAL", ["1 month", "30 days", "24 hours", "1 day", "-1 microsecond", "1 year"]),
        ("BLOB", ["a", r"\xFF\x00", ""]),
        ("TIME", ["12:00:00.5", "12:00:00", "24:00:00", "00:00:00.000001"]),
        ("DATE", ["infinity", "-infinity", "0001-01-01", "0044-03-15 (BC)", "12020-01-01"]),
        ("TIMESTAMPTZ", ["infinity", "-infinity", "1960-01-01 10:00:00.5+02"]),
        (
            "TIMESTAMP_NS",
            ["infinity", "1960-01-01 10:00:00.0000019", "2020-01-01 10:00:00.0000019"],
        ),
        ("UUID", ["0" * 32, "f" * 32]),
    ],
)
def test_groups_are_duckdbs_own_in_a_run_and_in_sql(fresh, kind, keys):
    fresh.sql(f"CREATE TABLE t (g {kind}, x DOUBLE)")
    for i, key in enumerate([*(f"'{key}'" for key in keys), "NULL"]):
        fresh.sql(f"INSERT INTO t SELECT {key}, range * {i + 1} + {i} FROM range(3)")
    fit = serialize.loads(serialize.dumps(publish(fresh, by="g", normalize="maxabs")))
    expected = fresh.sql("SELECT x / max(x) OVER (PARTITION BY g) FROM t ORDER BY rowid")
    assert_allclose(fresh.sql("SELECT x FROM t_normalized"), expected)
    assert_allclose(fresh.sql(f"SELECT x FROM ({to_sql(fit, 't')})"), expected)
    counted = "SELECT count(*) FROM (SELECT DISTINCT g FROM {})"
    assert fresh.sql(counted.format("t_normalized")) == fresh.sql(counted.format("t"))


def test_a_collation_holds_for_later_rows_that_have_none(fresh):
    fresh.sql("CREATE TABLE t (g VARCHAR COLLATE NOCASE, x DOUBLE)")
    fresh.sql("INSERT INTO t SELECT if(range < 5, 'north', 'south'), range FROM range(9)")
    fit = publish(fresh, by="g", normalize="maxabs")
    fresh.sql("CREATE OR REPLACE TABLE t AS SELECT 'NoRtH' AS g, 2.0 AS x")
    publish(fresh, fit)
    assert fresh.sql("FROM t_normalized") == fresh.sql(to_sql(fit, "t")) == [("NoRtH", 0.5)]


@pytest.mark.parametrize("value", ["[1]", "'12:00:00+02'::TIMETZ", "'1'::BIT"])
def test_a_key_with_no_text_form_is_refused(fresh, value):
    fresh.sql(f"CREATE TABLE t AS SELECT range / 2 AS x, {value} AS g FROM range(5)")
    with pytest.raises(InputError, match=r"'g' holds .*cannot be a group key"):
        publish(fresh, by="g")


@pytest.mark.parametrize("value", ["repeat('a', {})", "list_resize([1.5::DOUBLE], {} // 8)"])
def test_row_groups_are_sized_by_bytes_when_large_values_come_late(fresh, value):
    value = value.format("if(range < 30000, 8, 4000)")
    fresh.sql(f"CREATE TABLE t AS SELECT range / 2 AS x, {value} AS v FROM range(50000)")
    publish(fresh, output=TO_FILE)
    file = pq.read_metadata(fresh.folder / "o.parquet")
    sizes = [file.row_group(i).num_rows for i in range(file.num_row_groups)]
    assert sum(sizes) == 50_000 and max(sizes) * 4000 < 40e6


def test_values_that_are_too_large_for_the_memory_limit_raise_it(fresh, monkeypatch):
    monkeypatch.setattr(Warehouse, "bound_memory", lambda self, _: self.set(memory_limit="8MB"))
    value = "repeat(range::VARCHAR, 1200000)"
    fresh.sql(f"CREATE TABLE t AS SELECT range / 2 AS x, {value} AS v FROM range(20)")
    publish(fresh)
    assert fresh.sql(f"SELECT count(*) FROM {SIDE_BY_SIDE} WHERE t.v = o.v") == [(20,)]
    assert not list(fresh.folder.glob("*.tmp"))


def test_an_output_under_the_databases_own_name_is_its_table(fresh):
    publish(fresh, source="houses", output="warehouse.scaled")
    assert fresh.sql("SELECT count(*) FROM warehouse.scaled") == [(600,)]
    assert not fresh.sql("FROM duckdb_schemas() WHERE schema_name = 'warehouse'")


def test_a_sqlite_file_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
        connection.execute("CREATE TABLE t (x)")
    with pytest.raises(InputError, match="it is a SQLite file"):
        Warehouse(tmp_path / "s.db", tmp_path)


def press_ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.mark.parametrize("title", ["reading", "transforming"])
def test_ctrl_c_stops_a_pass_and_leaves_no_thread_or_file(fresh, title):
    fresh.sql("CREATE TABLE t AS SELECT range / 2 AS x FROM range(3000000)")
    presses = [press_ctrl_c]

    def press_midway(message):
        if re.match(f"{title}: [1-9]", message) and presses:
            presses.pop()()

    before = set(threading.enumerate())
    token = progress.set(press_midway)
    try:
        with pytest.raises(KeyboardInterrupt):
            publish(fresh, output=TO_FILE)
    finally:
        progress.reset(token)
    assert not [t for t in set(threading.enumerate()) - before if t.name.startswith("ThreadPool")]
    assert not list(fresh.folder.glob("*o.parquet*"))


def test_ctrl_c_during_a_query_is_told_from_a_failure(tmp_path):
    with closing(Warehouse(None, tmp_path)) as warehouse, pytest.raises(Exception) as caught:
        threading.Timer(0.3, press_ctrl_c).start()
        warehouse.value(LONG_QUERY)
    assert is_interrupt(caught.value)
    assert not is_interrupt(RuntimeError("another"))


def test_ctrl_c_stops_a_slow_source_query(fresh):
    fresh.sql("CREATE TABLE t AS SELECT 1 AS x")
    config = load(fresh.configure(source={"query": LONG_QUERY}, output=TO_FILE).path)
    with read_only(config) as warehouse, pytest.raises(KeyboardInterrupt):
        threading.Timer(1, press_ctrl_c).start()
        open_source(warehouse, config)
