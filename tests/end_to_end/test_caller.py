"""A run depends on nothing in its caller's process that the docs do not name."""

import json
import os
import sqlite3
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from requests.utils import get_environ_proxies

import ducknorm
from ducknorm.flows.launch import launch
from ducknorm.runtime import caller, environment

BUSY_CALLER = """
import json, os, sys, warnings
import mlflow, ducknorm

mlflow.set_tracking_uri(sys.argv[1])
mlflow.set_registry_uri("sqlite:///registry.db")
with mlflow.start_run() as run:
    model = mlflow.set_active_model(name="theirs")
    os.environ["MLFLOW_RUN_ID"] = run.info.run_id
    before = dict(os.environ)
    print("starting", file=sys.stderr)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        summary = ducknorm.run("houses.yaml")
    print("done", file=sys.stderr)
    assert dict(os.environ) == before
    assert mlflow.active_run().info.run_id == run.info.run_id
    assert mlflow.get_active_model_id() == model.model_id
    assert not mlflow.get_logged_model(model.model_id).metrics
    assert not mlflow.get_experiment_by_name("houses")

from prefect.settings import get_current_settings
settings = get_current_settings()
assert (settings.api.url, settings.api.auth_string) == (None, None)
assert settings.tasks.default_retries == 7
print(json.dumps(summary))
"""


def test_a_busy_caller_behind_a_proxy_and_its_run_leave_each_other_alone(
    standalone, empty_store, proxy, tmp_path
):
    (tmp_path / "theirs.db").write_bytes(empty_store.read_bytes())
    (standalone.folder / "prefect.toml").write_text("[tasks]\ndefault_retries = 7\n")
    (standalone.folder / ".env").write_text("PREFECT_FLOWS_DEFAULT_RETRIES=7\n")
    env = proxy.variables | {
        "HOME": str(tmp_path / "home"),
        "PREFECT_PROFILE": "missing",
        "PREFECT_LOGGING_TO_API_ENABLED": "false",
        "MLFLOW_EXPERIMENT_NAME": "theirs",
        "MLFLOW_ENABLE_ASYNC_LOGGING": "true",
        "MLFLOW_LOG_MODEL_COMPRESSION": "gzip",
    }
    done = standalone.command(
        f"sqlite:///{tmp_path}/theirs.db", python=("-c", BUSY_CALLER), env=env
    )
    assert done.returncode == 0 and "starting\ndone\n" in done.stderr, done.stderr
    summary = json.loads(done.stdout)
    assert standalone.current().run_id == summary["run_id"]
    assert not proxy.received and not standalone.processes()
    assert not (standalone.folder / "registry.db").exists()
    assert Path(summary["report"]).is_relative_to(standalone.state.artifacts)
    with closing(sqlite3.connect(standalone.state.mlflow_database)) as store:
        assert not store.execute("SELECT * FROM logged_model_metrics").fetchall()
    with closing(sqlite3.connect(standalone.state.prefect_home / "prefect.db")) as records:
        policies = (
            "SELECT empirical_policy FROM task_run UNION SELECT empirical_policy FROM flow_run"
        )
        assert {json.loads(each)["retries"] for (each,) in records.execute(policies)} == {0}
        assert records.execute("SELECT * FROM log").fetchall()


def test_a_database_as_the_tracking_uri_keeps_artifacts_in_the_state_folder(
    project, monkeypatch, tmp_path
):
    shared = project.state.mlflow_database.rename(tmp_path / "shared.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shared}")
    assert Path(project.run()["report"]).is_relative_to(project.state.artifacts)


def test_two_threads_both_succeed_and_restore_the_process(project, monkeypatch):
    other = project.folder / "other.yaml"
    other.write_text(project.path.read_text() + "output: other\n")
    monkeypatch.setenv("MLFLOW_RUN_ID", "theirs")
    before = dict(os.environ), warnings.filters[:]
    with ThreadPoolExecutor(2) as threads:
        summaries = list(threads.map(ducknorm.run, (project.path, other)))
    assert [summary["status"] for summary in summaries] == ["published"] * 2
    assert (dict(os.environ), warnings.filters) == before


def test_a_run_inside_a_borrowed_process_does_not_wait_for_itself(project):
    with caller.borrowed():
        assert project.run()["status"] == "published"


def test_other_hosts_still_use_the_proxy(monkeypatch, proxy):
    for name, value in (proxy.variables | {"NO_PROXY": "inside.invalid"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.2:5000")
    with caller.borrowed():
        assert get_environ_proxies("http://outside.invalid")["http"] == proxy.url
        for host in ("inside.invalid", "localhost:4200", "127.0.0.2:5000", "[::1]:80"):
            assert not get_environ_proxies(f"http://{host}")


def test_an_ignored_variable_is_still_there_for_the_yaml(monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "theirs")
    with caller.borrowed():
        assert "MLFLOW_EXPERIMENT_NAME" not in os.environ
        assert environment.variable("MLFLOW_EXPERIMENT_NAME") == "theirs"


def test_the_docs_name_every_variable_that_the_tools_are_shown():
    page = (Path(__file__).parents[2] / "docs/operating.md").read_text(encoding="utf-8")
    for server, others in environment.HONOURED.items():
        assert all(f"`{name}`" in page for name in (server, *others))


@pytest.mark.parametrize("is_local", [True, False])
def test_another_hosts_killed_run_is_closed_only_on_a_local_server(project, is_local):
    from prefect import flow, get_client
    from prefect.states import Running

    from ducknorm.flows.abandoned import close_abandoned

    if is_local:
        password = project.state.make("prefect") / "password"
        password.write_text(os.environ["PREFECT_API_AUTH_STRING"])
    script = """
import socket, sys
from ducknorm.flows.abandoned import process_tag
socket.gethostname = lambda: "container"
with process_tag() as tag:
    print(tag, flush=True)
    sys.stdin.read()
"""
    with (
        launch(project.state),
        get_client(sync_client=True) as client,
        project.start(python=("-c", script), stdin=subprocess.PIPE) as container,
    ):
        tags = ["ducknorm", container.stdout.readline().strip()]
        run = client.create_flow_run(flow(lambda: None, name="f"), tags=tags, state=Running())
        close_abandoned()
        assert client.read_flow_run(run.id).state.is_running()
        container.kill()
        container.wait()
        close_abandoned()
        assert client.read_flow_run(run.id).state.is_crashed() == is_local
