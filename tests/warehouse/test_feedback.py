"""A source never reads the pipeline's own output, however indirectly."""

from contextlib import closing

import pytest

from ducknorm import InputError
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.source import glance, settled
from ducknorm.warehouse.source_spec import SourceSpec


@pytest.fixture
def snapshot(tmp_path):
    (tmp_path / "data").mkdir()
    with closing(Warehouse(None, tmp_path)) as warehouse:
        warehouse.set(file_search_path=str(tmp_path))
        warehouse.connection.execute(
            f"""CREATE TABLE raw AS SELECT 1 AS x;
            CREATE SCHEMA "s.x";
            CREATE TABLE "s.x"."Raw" AS FROM raw;
            CREATE TABLE _ducknorm_previous_features AS FROM raw;
            COPY raw TO '{tmp_path}/data/a.parquet';
            COPY raw TO '{tmp_path}/data/b.parquet';
            CREATE VIEW inner_view AS FROM "s.x".raw;
            CREATE VIEW outer_view AS FROM inner_view;
            CREATE VIEW globbed (y) AS FROM read_parquet('data/' || '*.parquet');
            CREATE MACRO rows_of() AS TABLE FROM outer_view;
            CREATE MACRO top() AS (SELECT max(y) FROM globbed);
            CREATE MACRO files_in(folder) AS TABLE FROM read_parquet(folder || '/*.parquet')"""
        )

        def take(source, table=None, file=None):
            query = source if " " in source else None
            output = tmp_path / file if file else None
            named = None if query else source
            spec = SourceSpec(named, query, None, {}, tmp_path, (), output, False, str, table)
            return settled(warehouse, spec, glance(warehouse, spec))

        yield take


@pytest.mark.parametrize(
    "source",
    [
        "outer_view",
        "FROM rows_of()",
        "FROM raw WHERE x <= (SELECT count(*) FROM inner_view)",
        "FROM query_table('outer_view'), 'data/a.parquet'",
    ],
)
def test_reading_the_output_table_is_refused(snapshot, source):
    with pytest.raises(InputError, match=r"own output.*name another output"):
        snapshot(source, table='"s.x".RAW')


@pytest.mark.parametrize("output", ["data/b.parquet", "data/later.parquet"])
@pytest.mark.parametrize(
    "source",
    ["globbed", "SELECT top()", "FROM 'data/*.parquet'", "FROM read_parquet(['**/*.parquet'])"],
)
def test_a_glob_that_takes_in_the_output_is_refused(snapshot, source, output):
    with pytest.raises(InputError, match="own output"):
        snapshot(source, file=output)


def test_a_computed_path_is_refused_once_it_is_read(snapshot):
    with pytest.raises(InputError, match="own output"):
        snapshot("FROM files_in('data')", file="data/b.parquet")


@pytest.mark.parametrize(
    "source", ["WITH inner_view AS (FROM raw) FROM inner_view", "FROM raw, 'data/a.parquet'"]
)
@pytest.mark.parametrize("output", [{"table": '"s.x".raw'}, {"file": "data/b.parquet"}])
def test_other_sources_are_read(snapshot, source, output):
    assert snapshot(source, **output).rows == 1


def test_a_previous_table_is_never_suggested(snapshot):
    with pytest.raises(InputError) as refused:
        snapshot("_ducknorm_previous_feature")
    assert "_ducknorm_previous_features" not in str(refused.value)
