"""The installed command as a process of its own, with the servers that it starts."""

import json
import os
import shutil
import socket
import sqlite3
import sys

import httpx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.browser import browser_page
from tests.project import houses, wait_for

# Records every address that Python looks up or connects to, in every process.
WITNESS = """
import os, sys
def witness(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = arguments[event == "socket.connect"]
        with open(os.environ["TEST_PROJECT"] + "/addresses", "a") as file:
            print(address[0] if isinstance(address, tuple) else address, file=file)
sys.addaudithook(witness)
"""


def test_two_first_runs_at_once_succeed_quietly_on_loopback_and_leave_no_process(fresh):
    (fresh.folder / "sitecustomize.py").write_text(WITNESS)
    shutil.copy(fresh.path, other := fresh.folder / "other.yaml")
    other.write_text(other.read_text() + "output: other\n")
    python_path = os.pathsep.join([str(fresh.folder), os.environ.get("PYTHONPATH", "")])
    env = {"PYTHONPATH": python_path, "HOME": str(fresh.folder / "home")}
    both = [fresh.start("run", config, "--json", env=env) for config in (fresh.path, other)]
    for process in both:
        stdout, stderr = process.communicate(timeout=240)
        assert (process.returncode, json.loads(stdout)["status"]) == (0, "published")
        assert all(line.endswith("...") for line in stderr.splitlines()), "only progress is allowed"
    assert not fresh.processes()
    assert set((fresh.folder / "addresses").read_text().split()) == {"127.0.0.1"}
    with sqlite3.connect(fresh.state.prefect_home / "prefect.db") as records:
        assert records.execute("SELECT state_type FROM flow_run").fetchall() == [("COMPLETED",)] * 2
        assert records.execute(
            "SELECT state_type, count(*) FROM task_run GROUP BY 1"
        ).fetchall() == [("COMPLETED", 20)]
    assert not (fresh.folder / "home/.prefect").exists()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--help"], 0),
        (["run", "houses.yaml", "--set", "normalize=zscor"], 2),
        (["run", "houses.yaml", "--set", "database=no.duckdb"], 2),
    ],
)
def test_help_and_config_errors_come_before_the_heavy_imports(fresh, arguments, code):
    result = fresh.command(*arguments, python=("-X", "importtime", "-m", "ducknorm"))
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == code and "Traceback" not in result.stderr
    assert (
        "typer" in imported
        and not {"prefect", "mlflow", "great_expectations", "sklearn"} & imported
    )
    assert not fresh.state.folder.exists()


def test_the_model_loads_without_ducknorm_and_is_served_as_valid_json(project):
    summary = project.configure(normalize="quantile", by="region").run()
    env = {
        "MLFLOW_TRACKING_URI": summary["tracking_uri"],
        "PATH": f"{sys.prefix}/bin:/usr/bin:/bin",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    (project.folder / "sitecustomize.py").write_text(
        "import sys; sys.modules.update(ducknorm=None, duckdb=None, prefect=None)"
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = (
        "models",
        "serve",
        "-m",
        "models:/houses@current",
        "--env-manager",
        "local",
        "-p",
        port,
        "-h",
        "127.0.0.1",
    )
    server = project.start(
        *arguments, python=("-m", "mlflow"), env=env | {"PYTHONPATH": str(project.folder)}
    )

    def post(records, **params):
        body = {"dataframe_records": records} | ({"params": params} if params else {})
        return httpx.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=120)

    def listening():
        assert server.poll() is None, server.stderr.read()
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listening)
        rows = houses()[:2].drop(columns="price").to_dict("records")
        rows[1] |= {"area": None, "id": None}
        answer = json.loads(post(rows).text, parse_constant=pytest.fail)["predictions"]
        assert answer[1]["area"] is None and answer[1]["id"] is None
        assert_allclose([row["age"] for row in answer], project.table().age[:2])
        back = pd.DataFrame(post(answer, inverse=True).json()["predictions"])
        assert_allclose(
            back[["area", "age"]], [[rows[0]["area"], rows[0]["age"]], [np.nan, rows[1]["age"]]]
        )
        assert post([{"area": 1}]).status_code == 400
    finally:
        for process in project.processes():
            process.kill()
        server.communicate()
    model = next(project.state.artifacts.glob("models/*/artifacts"))
    assert "ducknorm" not in (model / "requirements.txt").read_text() and not list(
        model.rglob("*.pkl")
    )


def test_the_report_in_a_browser(project):
    project.load("houses", houses().rename(columns={"age": "<img src=x>"}))
    summary = project.configure(normalize="auto").run()
    with browser_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"file://{summary['report']}")
        assert page.inner_text("h1").startswith("Normalizing helped")
        assert (page.locator("svg").count(), page.locator("img").count()) == (12, 0)
        assert requests == [f"file://{summary['report']}"]


def test_an_ascii_locale_gets_the_whole_output(fresh):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    stdout, stderr = fresh.start("run", fresh.path, env=ascii_only).communicate(timeout=240)
    assert "R²" in stdout and "Published" in stdout, stderr
