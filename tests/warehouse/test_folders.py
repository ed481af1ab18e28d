"""Folders and globs give the rows that pyarrow reads, with their keys."""

from contextlib import closing

import pandas as pd
import pytest

from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.source import glance, settled
from ducknorm.warehouse.source_spec import SourceSpec

FRAME = pd.DataFrame({"x": [1.5, 2.5]})
KINDS = ["parquet", "csv", "jsonl"]


def write(path, frame=FRAME):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_parquet(path)


def read(folder, file, **options):
    spec = SourceSpec(None, None, file, options, folder, (), None, False, str)
    scratch = folder / "scratch"
    scratch.mkdir(exist_ok=True)
    with closing(Warehouse(None, scratch)) as warehouse:
        snapshot = settled(warehouse, spec, glance(warehouse, spec))
        return snapshot.keys, warehouse.connection.sql(f"FROM {snapshot.relation}").fetchall()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("file", ["year=2024/a.{}", "year=2024/*.{}", "year=2024"])
def test_folders_above_the_source_are_no_data(tmp_path, kind, file):
    write(tmp_path / "x=9" / "year=2024" / f"a.{kind}", FRAME.assign(year=1999))
    assert read(tmp_path / "x=9", file.format(kind)) == (set(), [(1.5, 1999), (2.5, 1999)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("file", ["raw", "raw/**/*.{}", "raw/month=*/*", "raw/**"])
def test_partition_keys_pass_through(tmp_path, kind, file):
    folder = tmp_path / "year=2024 [a]"
    write(folder / f"raw/month=1/shop=007/a.{kind}", FRAME[:1])
    write(folder / f"raw/month=2/shop=a%2F'b/a.{kind}", FRAME[1:].reset_index(drop=True))
    write(folder / f"raw/month=3/shop=__HIVE_DEFAULT_PARTITION__/a.{kind}", FRAME[:1])
    rows = [(1.5, 1, "007"), (2.5, 2, "a/'b"), (1.5, 3, None)]
    assert read(folder, file.format(kind)) == ({"month", "shop"}, rows)


def test_the_options_for_partitions_are_followed(tmp_path):
    write(tmp_path / "raw/month=1/a.parquet", FRAME[:1])
    assert read(tmp_path, "raw", hive_partitioning=False)[1] == [(1.5,)]
    assert read(tmp_path, "raw", hive_types={"month": "VARCHAR"})[1] == [(1.5, "1")]
    assert read(tmp_path, "raw/month=1", hive_partitioning=True)[1] == [(1.5, 1)]
    assert read(tmp_path, "raw", filename=True)[1][0][1].endswith("a.parquet")


@pytest.mark.parametrize("file", ["data", "data/**/*.parquet", "data/*", "data/**", "data/*/*"])
def test_no_row_is_read_twice_and_no_leftover_once(tmp_path, file):
    for name in ("jan.parquet/part-0.parquet", "_temporary/0/a.parquet", ".staging/a.parquet"):
        write(tmp_path / "data" / name)
    (tmp_path / "data/jan.parquet/_SUCCESS").touch()
    expected = pd.read_parquet(tmp_path / "data")
    assert read(tmp_path, file)[1] == list(expected.itertuples(index=False))


def test_parquet_files_need_no_extension_in_a_folder(tmp_path):
    write(tmp_path / "data/000000_0")
    assert read(tmp_path, "data")[1] == [(1.5,), (2.5,)]


def test_a_stored_index_is_a_key(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 0.5]}, index=[3, 4, 9])
    frame.to_parquet(tmp_path / "a.parquet")
    frame.rename_axis("row").to_parquet(tmp_path / "b.parquet")
    frame.to_csv(tmp_path / "c.csv")
    keys = [read(tmp_path, file)[0] for file in ("a.parquet", "b.parquet", "c.csv")]
    assert keys == [{"__index_level_0__"}, {"row"}, {"column0"}]
