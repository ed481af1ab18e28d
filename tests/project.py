"""A user's folder, and the ways that tests act on it."""

import json
import os
import signal
import subprocess
import sys
import time
import warnings
from contextlib import suppress

import duckdb
import httpx
import numpy as np
import pandas as pd
import psutil
from typer.testing import CliRunner

import ducknorm
from ducknorm.config import yaml_text
from ducknorm.runtime.servers import TASK_FLUSH_SECONDS
from ducknorm.runtime.state import State

BUSY = (408, 429, 502, 503)  # Prefect answers 503 while its SQLite is locked
RETRY_PAUSES = (0.5, 1, 2, 4, 8, 16)


def houses(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    area, income = rng.lognormal(7, 0.6, rows), rng.lognormal(10, 1, rows)
    age = rng.integers(0, 90, rows)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "region": rng.choice(["north", "south", "east"], rows),
            "area": area,
            "income": income,
            "age": age,
            "price": 50 * np.log(area) + 30 * np.log(income) - age / 2 + rng.normal(0, 10, rows),
        }
    )


class Project:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / "houses.yaml"
        self.database, self.state = folder / "warehouse.duckdb", State(folder / ".ducknorm")
        folder.mkdir()
        self.load("houses", houses())
        self.configure()

    def configure(self, **settings):
        base = {
            "database": "warehouse.duckdb",
            "source": "houses",
            "target": "price",
            "normalize": "zscore",
        }
        merged = {key: value for key, value in (base | settings).items() if value is not None}
        self.path.write_text(yaml_text.dump(merged), encoding="utf-8")
        return self

    def load(self, table, frame):
        with duckdb.connect(self.database) as connection:
            connection.register("frame", frame)
            connection.execute(f"CREATE OR REPLACE TABLE {table} AS FROM frame")

    def sql(self, query):
        with duckdb.connect(self.database) as connection:
            return connection.execute(query).fetchall()

    def table(self, name="houses_normalized"):
        with duckdb.connect(self.database) as connection:
            return connection.sql(f"FROM {name}").df()

    def tables(self):
        """All but the outputs that are kept for a rollback."""
        names = self.sql("SELECT table_name FROM duckdb_tables()")
        return sorted(name for (name,) in names if not name.startswith("_ducknorm_previous_"))

    def append(self, frame, table="houses"):
        with duckdb.connect(self.database) as connection:
            connection.register("frame", frame)
            connection.execute(f"INSERT INTO {table} FROM frame")

    def stamp(self, table="houses_normalized"):
        ((comment,),) = self.sql(
            f"SELECT comment FROM duckdb_tables() WHERE table_name = '{table}'"
        )
        return json.loads(comment)

    def run(self, *overrides, **options):
        return ducknorm.run(self.path, *overrides, **options)

    def cli(self, command, *arguments):
        """A command on this project's config, inside the test process."""
        return invoke(command, self.path, *arguments)

    def json(self, command, *arguments):
        result = self.cli(command, *arguments, "--json")
        assert result.exit_code in (0, 1), result.stderr
        return json.loads(result.stdout)

    def start(self, *arguments, env=None, python=("-m", "ducknorm"), **options):
        """The real command, as a process of its own."""
        return subprocess.Popen(
            [sys.executable, *python, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | {"TEST_PROJECT": str(self.folder)} | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def command(self, *arguments, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=240)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def processes(self):
        """Those that `start` began, and their descendants, wherever they have been re-parented."""
        found = psutil.process_iter(["environ", "status"])
        return [
            each
            for each in found
            if (each.info["environ"] or {}).get("TEST_PROJECT") == str(self.folder)
            and each.info["status"] != "zombie"
        ]

    @property
    def mlflow(self):
        from mlflow import MlflowClient

        return MlflowClient(self.state.tracking_uri, self.state.tracking_uri)

    def runs(self, name="houses"):
        experiment = self.mlflow.get_experiment_by_name(name)
        return (
            self.mlflow.search_runs([experiment.experiment_id], order_by=["start_time"])
            if experiment
            else []
        )

    def current(self, name="houses"):
        return self.mlflow.get_model_version_by_alias(name, "current")

    def artifact(self, run_id, file):
        return (self.state.artifacts / run_id / "artifacts" / file).read_text(encoding="utf-8")


def invoke(*arguments):
    from ducknorm.cli.main import app

    handler = signal.getsignal(signal.SIGTERM)
    try:
        with warnings.catch_warnings():
            return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    finally:
        signal.signal(signal.SIGTERM, handler)


def prefect_request(method, url, **options):
    """Send a request, and try again while the server is busy, as Prefect's own client does."""
    for pause in RETRY_PAUSES:
        with suppress(httpx.ReadError, httpx.RemoteProtocolError, httpx.TimeoutException):
            response = httpx.request(method, url, timeout=30, **options)
            if response.status_code not in BUSY:
                return response
        time.sleep(pause)
    return httpx.request(method, url, timeout=30, **options)


def prefect_api(path, body=None, url=None, password=None, method="POST"):
    """Return the JSON that Prefect's API answers with, or None if its answer is empty."""
    url = url or os.environ["PREFECT_API_URL"]
    password = password or os.environ["PREFECT_API_AUTH_STRING"]
    if path.startswith("task_runs"):  # the server writes them in batches
        time.sleep(1.5 * TASK_FLUSH_SECONDS)
    login = tuple(password.split(":"))
    response = prefect_request(method, f"{url}/{path}", json=body or {}, auth=login)
    response.raise_for_status()
    return response.json() if response.content else None


def flow_run_of(project, run_id):
    identifier = project.mlflow.get_run(run_id).data.tags["prefect.flow_run_id"]
    return prefect_api(f"flow_runs/{identifier}", method="GET")


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def failed(summary):
    return {(c["column"], c["name"], c["severity"]) for c in summary["checks"] if not c["passed"]}
