"""Kills, locks, full disks and dead servers.

The published table stays whole, and the next run mends.
"""

import resource
import signal
import socket
import threading
import time
from functools import partial

import pandas as pd
import pytest

from ducknorm import DucknormError
from tests.project import flow_run_of, houses, wait_for

KILLED_AT = """
import gc, os, sys
from ducknorm.runtime import environment
environment.prepare()
with environment.importing():
    from ducknorm.flows import normalize
    gc.freeze()
from ducknorm.tracking.store import Store
from ducknorm.warehouse.table_output import TableOutput
from ducknorm.cli.main import main

def die(*arguments):
    os.kill(os.getpid(), 9)

def register(self, run, original=Store.make_current):
    return die() if run.info.status == "RUNNING" else original(self, run)

def after_the_swap(self, run, original=Store.make_current):
    return die() if run.data.params["normalize"] == "zscore" else original(self, run)

{patch}
main()
"""
HOLDER = (
    "import duckdb, sys; c = duckdb.connect('warehouse.duckdb'); print(flush=True); "
    "sys.stdin.read()"
)


@pytest.mark.parametrize(
    ("patch", "published"),
    [("normalize.publish = die", False), ("Store.make_current = register", True)],
)
def test_the_next_run_mends_what_a_kill_left(project, patch, published):
    first = project.run()
    project.configure(normalize="minmax")
    killed = project.command("run", "houses.yaml", python=("-c", KILLED_AT.format(patch=patch)))
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    victim = project.runs()[-1].info
    assert victim.status == "RUNNING" and project.current().run_id == first["run_id"]
    assert project.stamp()["run_id"] == (victim.run_id if published else first["run_id"])
    assert len(project.table()) == 600 and (project.table().area.max() == 1) == published
    assert len(project.tables()) == (2 if published else 3)
    records = [
        path.read_text()
        for path in (project.state.artifacts / victim.run_id).rglob("*.*")
        if path.suffix in (".html", ".json")
    ]
    assert records and not any("Published" in text or '"published"' in text for text in records)

    assert project.run()["status"] == ("unchanged" if published else "published")
    assert project.tables() == ["houses", "houses_normalized"]
    assert project.current().run_id == project.stamp()["run_id"]
    assert project.mlflow.get_run(victim.run_id).info.status == (
        "FINISHED" if published else "KILLED"
    )
    assert flow_run_of(project, victim.run_id)["state_type"] == "CRASHED"


@pytest.mark.parametrize(
    ("patch", "version"),
    [("TableOutput.restore_previous = die", 2), ("Store.make_current = after_the_swap", 1)],
)
def test_the_next_command_mends_a_killed_rollback(project, patch, version):
    project.run()
    project.configure(normalize="minmax").run()
    killed = project.command(
        "rollback", "houses.yaml", python=("-c", KILLED_AT.format(patch=patch))
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    exported = project.cli("export", "--format", "json").stdout
    assert ("minmax" in exported) == (project.table().area.max() == 1) == (version == 2)
    assert (project.current().version, project.current().run_id) == (
        version,
        project.stamp()["run_id"],
    )
    assert project.runs()[-1].data.tags["ducknorm.status"] == (
        "killed" if version == 2 else "rolled_back"
    )
    assert ("pinned" in " ".join(project.run()["notes"])) == (version == 1)


def test_a_kill_while_the_local_server_starts_leaves_no_orphan(fresh):
    process = fresh.start("run", "houses.yaml")
    wait_for((fresh.state.prefect_home / "prefect.unfinished").exists)
    process.kill()
    process.communicate()
    wait_for(lambda: not fresh.processes(), 15)
    assert fresh.command("run", "houses.yaml").returncode == 0


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_long_query_exits_130_and_leaves_nothing(project, sent):
    endless = "SELECT sum(hash(range)) / 2 AS price, 1.5 AS x FROM range(1000000000000000)"
    project.configure(source={"query": endless}, output="o")
    listening = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    run = project.start("run", "houses.yaml", preexec_fn=listening)
    try:
        wait_for((project.state.folder / "scratch/houses/scratch.duckdb").exists)
        time.sleep(1)
        run.send_signal(sent)
        _, stderr = run.communicate(timeout=30)
    finally:
        run.kill()
    assert run.returncode == 130 and "interrupted" in stderr
    assert project.tables() == ["houses"] and not list(project.state.folder.glob("scratch/*"))


def test_a_locked_database_is_waited_for_and_its_holder_named(project):
    holder = project.start(python=("-c", HOLDER), stdin=-1)
    holder.stdout.readline()
    with pytest.raises(DucknormError, match=rf"locked by .*PID {holder.pid}.*lock_timeout"):
        project.configure(lock_timeout=0.2).run()
    threading.Timer(2, holder.communicate).start()
    assert project.configure().run()["status"] == "published"


def test_runs_of_one_pipeline_never_overlap(project):
    with (
        project.state.exclusive("houses", 0, print),
        pytest.raises(DucknormError, match="another run of 'houses'"),
    ):
        project.configure(lock_timeout=0.1).run()


@pytest.mark.parametrize("output", [None, {"file": "o.parquet"}])
def test_a_full_disk_leaves_the_published_output_whole(project, output):
    def published():
        return pd.read_parquet(project.folder / "o.parquet") if output else project.table()

    project.configure(output=output).run()
    before = published()
    project.load("houses", houses(400_000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (3_000_000 if output else project.database.stat().st_size, limits[1])
    )
    try:
        with pytest.raises(DucknormError, match="the disk is full"):
            project.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    pd.testing.assert_frame_equal(published(), before)
    assert project.run()["rows"] == len(published()) == 400_000


@pytest.mark.parametrize(
    ("variable", "name"),
    [("MLFLOW_TRACKING_URI", "MLflow at"), ("PREFECT_API_URL", "Prefect API at")],
)
def test_a_server_that_is_down_is_named_and_nothing_changes(project, monkeypatch, variable, name):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, f"http://me:s3cret@127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        result = project.cli("run")
    assert result.exit_code == 3 and name in result.stderr and "s3cret" not in result.stderr
    assert project.tables() == ["houses"]
