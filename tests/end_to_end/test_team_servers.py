"""A team's set-up: `mlflow server` with accounts, `prefect server`, and a proxy in the way."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib.resources import files

import httpx
import pandas as pd
import pytest

from tests.project import houses, prefect_api, wait_for

ADMIN, USER, OTHER = (("admin", "a" * 14), ("ann", "b" * 14), ("bob", "c" * 14))
PREFECT_PASSWORD = "team:secret"


@contextmanager
def started(folder, arguments, variables):
    """Start a tool's own server command. Lends its URL, and a test of whether it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = folder / f"{arguments[0]}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", *arguments, "--host", "127.0.0.1", "--port", str(port)],
            cwd=folder,
            env=os.environ | variables,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", port)) == 0

    try:
        yield f"http://127.0.0.1:{port}", listens
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def servers(tmp_path_factory, empty_store, empty_prefect):
    folder = tmp_path_factory.mktemp("servers")
    (folder / "mlflow.db").write_bytes(empty_store.read_bytes())
    shutil.copytree(empty_prefect, folder / "prefect-home")
    usual = (files("mlflow") / "server/auth/basic_auth.ini").read_text()
    (folder / "auth.ini").write_text(f"{usual}\nauth_cache_ttl_seconds = 600\n")  # hashing is slow
    mlflow = ["mlflow", "server", "--app-name", "basic-auth", "--workers", "1"]
    mlflow += ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", "files"]
    variables = {
        "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
        "MLFLOW_AUTH_ADMIN_PASSWORD": ADMIN[1],
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "k" * 32,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PREFECT_HOME": str(folder / "prefect-home"),
        "PREFECT_SERVER_API_AUTH_STRING": PREFECT_PASSWORD,
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_UI_ENABLED": "false",
    }
    with (
        started(folder, mlflow, variables) as (mlflow_url, mlflow_listens),
        started(folder, ["prefect", "server", "start"], variables) as (url, prefect_listens),
    ):
        wait_for(lambda: mlflow_listens() and prefect_listens(), 240)
        for name, password in (USER, OTHER):
            account = {"username": name, "password": password}
            create = f"{mlflow_url}/api/2.0/mlflow/users/create"
            httpx.post(create, json=account, auth=ADMIN, timeout=120).raise_for_status()
        yield {
            "MLFLOW_TRACKING_URI": mlflow_url,
            "MLFLOW_TRACKING_USERNAME": USER[0],
            "MLFLOW_TRACKING_PASSWORD": USER[1],
            "PREFECT_API_URL": f"{url}/api",
            "PREFECT_API_AUTH_STRING": PREFECT_PASSWORD,
        }


@pytest.fixture
def team(servers, fresh, monkeypatch):
    for name, value in servers.items():
        monkeypatch.setenv(name, value)
    return fresh


def test_run_rerun_apply_export_and_rollback_work_for_an_ordinary_user(team, proxy):
    def command(*arguments):
        done = team.command(arguments[0], team.path, *arguments[1:], env=proxy.variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert "no published fit yet" in team.cli("export").stderr
    first = command("run", "--json")
    published = team.table()
    assert (first["status"], first["model_uri"]) == ("published", "models:/houses/1")
    assert team.run()["status"] == "unchanged"
    assert team.json("apply", "--output", "applied")["status"] == "published"
    pd.testing.assert_frame_equal(team.table("applied"), published)
    assert team.sql(team.cli("export").stdout)[0][2] == pytest.approx(published.area[0])
    assert "no version 9" in team.cli("export", "--version", 9).stderr
    assert team.cli("run", "--from-run", "0" * 32).exit_code == 2

    team.append(houses(seed=1))
    assert team.run()["model_uri"] == "models:/houses/2"
    assert command("rollback", "--json")["model_uri"] == "models:/houses/1"
    pd.testing.assert_frame_equal(team.table(), published)

    assert {run["state_type"] for run in prefect_api("flow_runs/filter")} == {"COMPLETED"}
    assert not proxy.received and not team.state.mlflow_database.exists()
    assert not team.state.artifacts.exists() and not (team.folder / "mlruns").exists()


@pytest.mark.parametrize(
    ("variable", "arguments"),
    [
        ("MLFLOW_TRACKING_PASSWORD", ["run"]),
        ("MLFLOW_TRACKING_PASSWORD", ["run", "--from-run", "0" * 32]),
        ("MLFLOW_TRACKING_PASSWORD", ["export"]),
        ("PREFECT_API_AUTH_STRING", ["run"]),
    ],
)
def test_a_wrong_password_is_named(team, monkeypatch, variable, arguments):
    monkeypatch.setenv(variable, "team:mistyped")
    result = team.cli(*arguments)
    assert result.exit_code == 3 and variable in result.stderr and "mistyped" not in result.stderr
    assert team.tables() == ["houses"]


def test_another_users_pipeline_is_refused_with_a_remedy_that_works(team, monkeypatch):
    team.configure(name="anns").run()
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", OTHER[0])
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", OTHER[1])
    stamp = team.stamp()
    assert "denied this user permission" in team.cli("run", "--force").stderr
    assert team.stamp() == stamp
    assert team.configure(name="bobs", output="bobs").run()["status"] == "published"
