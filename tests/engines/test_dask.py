"""A real scheduler and two worker processes on loopback."""

import os
import signal
import threading

import duckdb
import pandas as pd
import pytest

from ducknorm import InputError
from ducknorm.runtime.progress import progress
from tests.project import failed, houses

PRIVATE = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    from distributed import Client, LocalCluster

    folder = str(tmp_path_factory.mktemp("dask"))
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            local_directory=folder,
            **PRIVATE,
        ) as made,
        Client(made, set_as_default=False) as client,
    ):
        yield client


def parquet_pipeline(project, **settings):
    frame = houses(90_000)
    frame[:60_000].to_parquet(project.folder / "in-1.parquet", row_group_size=7_000)
    frame[60_000:].iloc[:, ::-1].to_parquet(project.folder / "in-2.parquet", index=False)
    return project.configure(
        database=None, source={"file": "in-*.parquet"}, output={"file": "o.parquet"}, **settings
    )


def verdicts(result):
    checks = [check for check in result["checks"] if not check["name"].startswith("guard.")]
    return [(check["column"], check["name"], check["passed"]) for check in checks]


def test_the_guards_find_a_broken_new_file_on_dask(project, cluster):
    parquet_pipeline(project, dask=cluster.scheduler.address).run()
    day = houses(500, seed=1)
    day.assign(area=day.area * 100).to_parquet(project.folder / "in-3.parquet")
    rejected = project.run()
    assert failed(rejected) == {("area", "guard.scale", "error")}
    assert "the 500 new rows" in rejected["notes"][0]


def test_dask_gives_the_fit_and_verdicts_of_one_machine(project, cluster):
    checks = [
        {"expect_column_values_to_be_unique": {"column": "id"}},
        {"between": {"max": 1, "severity": "warning"}},
    ]
    settings = {
        "normalize": "auto",
        "columns": {"income": "quantile"},
        "by": "region",
        "fit_where": "id % 5 > 0",
        "missing_values": {"age": [7]},
        "fill_missing": "median",
        "checks": checks,
    }
    here = parquet_pipeline(project, **settings).run()
    expected = pd.read_parquet(project.folder / "o.parquet")
    there = parquet_pipeline(project, dask=cluster.scheduler.address, **settings).run(force=True)
    pd.testing.assert_frame_equal(
        pd.read_parquet(project.folder / "o.parquet"), expected, atol=0.02
    )
    assert there["columns"]["age"]["filled"] > 0 and expected.age.notna().all()
    assert len(os.listdir(project.folder / "o.parquet")) > 2
    assert there["r2"] == here["r2"]
    assert verdicts(there) == verdicts(here)
    assert project.run()["status"] == "unchanged"


def test_a_killed_worker_costs_a_retry_and_readers_never_see_a_mix(project, cluster):
    parquet_pipeline(
        project, dask=cluster.scheduler.address, normalize={"minmax": {"range": [0, 1]}}
    ).run()
    victims, seen, done = [next(iter(cluster.run(os.getpid).values()))], set(), threading.Event()

    def kill_midway(message):
        if message.startswith("transforming: 1 of") and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    def keep_reading():
        while not done.wait(0.02):
            version = (project.folder / "o.parquet").resolve()
            seen.update(
                duckdb.connect()
                .sql(f"SELECT count(*), min(age), max(age) FROM '{version}/*.parquet'")
                .fetchall()
            )

    reader, token = threading.Thread(target=keep_reading), progress.set(kill_midway)
    reader.start()
    try:
        summary = project.run({"normalize": {"minmax": {"range": [2, 3]}}}, publish=True)
    finally:
        progress.reset(token)
        done.set()
        reader.join()
    assert summary["status"] == "published" and not victims
    assert seen == {(90_000, 0, 1), (90_000, 2, 3)}
    assert list(pd.read_parquet(project.folder / "o.parquet").id) == list(range(90_000))


def test_a_source_that_workers_cannot_share_is_refused(project, cluster):
    houses().to_csv(project.folder / "in.csv", index=False)
    project.configure(
        database=None,
        source={"file": "in.csv"},
        output={"file": "o.parquet"},
        dask=cluster.scheduler.address,
    )
    with pytest.raises(InputError, match="can share only Parquet"):
        project.run()


def test_a_local_cluster_from_the_command_line(project):
    result = parquet_pipeline(project, dask="local").command("run", "houses.yaml")
    assert result.returncode == 0 and "Published 90,000 rows" in result.stdout
    assert all(line.endswith("...") for line in result.stderr.splitlines()), result.stderr
    assert not project.processes()


@pytest.mark.parametrize("condition", ["current_price > 0", "extract(year FROM d) < 2024"])
def test_names_that_duckdb_also_uses_are_only_columns(project, cluster, condition):
    rows = """SELECT 7 AS file_row_number, range / 2 AS x, 500 - range AS current_price,
        if(range < 500, DATE '2023-01-01', DATE '2024-01-01') AS d FROM range(6000)"""
    duckdb.sql(rows).df().to_parquet(project.folder / "in.parquet", row_group_size=1000)
    project.configure(
        database=None,
        source={"file": "in.parquet"},
        output={"file": "o.parquet"},
        target=None,
        normalize="maxabs",
        keep=["file_row_number", "current_price"],
        fit_where=condition,
        out_of_range="extend",
        dask=cluster.scheduler.address,
    )
    assert project.run()["status"] == "published"
    written = pd.read_parquet(project.folder / "o.parquet")
    assert list(written.x) == pytest.approx([row / 499 for row in range(6000)])
    assert set(written.file_row_number) == {7}


def test_a_cluster_scales_from_zero_beside_the_callers_own_client(project, cluster, tmp_path):
    from distributed import Client, LocalCluster, default_client

    with (
        Client(cluster.scheduler.address) as callers,
        LocalCluster(n_workers=0, processes=False, local_directory=tmp_path, **PRIVATE) as elastic,
    ):
        elastic.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        defaults = set()
        token = progress.set(lambda message: defaults.add(default_client()))
        try:
            result = parquet_pipeline(project, dask=elastic.scheduler_address).run()
        finally:
            progress.reset(token)
        assert result["status"] == "published" and elastic.scheduler.n_tasks > 0
        assert defaults == {callers} == {default_client()}


def test_partition_keys_pass_through_on_dask(project, cluster):
    frame = houses().assign(month=lambda rows: rows.id // 300 + 1)
    frame.to_parquet(project.folder / "age=7/raw", partition_cols=["month"])
    project.configure(
        database=None,
        source={"file": "age=7/raw"},
        output={"file": "o.parquet"},
        dask=cluster.scheduler.address,
    ).run()
    out = pd.read_parquet(project.folder / "o.parquet")
    assert list(out.month) == list(frame.month)
    assert out.age.corr(frame.age) == pytest.approx(1)
