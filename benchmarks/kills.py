"""`kill -9` at random moments of a run or a rollback, each followed by a look at the damage."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress

import duckdb
import psutil
from mlflow import MlflowClient

import ducknorm
from benchmarks.common import command, features_query, full_run, pipeline, table, warehouse
from ducknorm.runtime.state import State

ROWS = 500_000


def kills(folder, large):
    database = warehouse(folder, features_query(ROWS, 10))
    config = pipeline(folder, normalize={"minmax": {"range": [0, 1]}})
    full_run(config)
    pipeline(folder, normalize={"minmax": {"range": [0, 2]}})
    # Most of a command is imports, so kills are timed from the moment that it starts to write.
    run_seconds = kill(folder, 600, "run", config)
    rollback_seconds = kill(folder, 600, "rollback", config)
    chance, seen = random.Random(0), Counter()
    uri = State.beside(config).tracking_uri
    client = MlflowClient(uri, uri)
    for top in range(3, 53 if large else 9):
        pipeline(folder, normalize={"minmax": {"range": [0, top]}})
        if top % 2:
            kill(folder, run_seconds * chance.random(), "run", config, "--refit")
        else:
            ducknorm.run(config, refit=True)
            kill(folder, rollback_seconds * chance.random(), "rollback", config)
        seen["kills of a run" if top % 2 else "kills of a rollback"] += 1
        seen["orphan processes"] += _orphans(folder)
        stamp, rows, highest, staging = _published(database)
        made_by = client.get_run(stamp["run_id"]).data.params["normalize"]
        seen["kills that left a staging table"] += staging
        seen["kills after the output was swapped"] += (highest == top) == top % 2
        seen["kills that left the alias behind"] += _alias_differs(client, stamp)
        seen["partial or mislabelled tables"] += rows != ROWS or f"[0, {highest:g}]" not in made_by
        command("export", config)
        seen["output, stamp and alias disagree after the next command"] += _alias_differs(
            client, stamp
        )
        after = ducknorm.run(config, refit=True)["status"]
        stamp, rows, highest, staging = _published(database)
        seen["next runs that failed"] += (after, rows, highest) != ("published", ROWS, top)
        seen["leftovers after the next run"] += (
            _alias_differs(client, stamp) or staging or _stuck(folder)
        )
    table("kill -9 at random moments", ("", "count"), seen.items())


def kill(folder, seconds, *arguments):
    """Kill a command this long after it opens its MLflow run. Returns how long it then lived."""
    before = _logged_runs(folder)
    victim = subprocess.Popen(
        [sys.executable, "-m", "ducknorm", *arguments],
        env=os.environ | {"KILLED_IN": str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    while _logged_runs(folder) == before and victim.poll() is None:
        time.sleep(0.005)
    start = time.perf_counter()
    with suppress(subprocess.TimeoutExpired):
        victim.wait(seconds)
    victim.kill()
    victim.wait()
    return time.perf_counter() - start


def _logged_runs(folder):
    with closing(sqlite3.connect(folder / ".ducknorm/mlflow.db")) as store:
        return store.execute("SELECT count(*) FROM runs").fetchone()


def _alias_differs(client, stamp):
    return client.get_model_version_by_alias("p", "current").run_id != stamp["run_id"]


def _published(database):
    with duckdb.connect(database, read_only=True) as connection:
        comments = dict(
            connection.sql("SELECT table_name, comment FROM duckdb_tables()").fetchall()
        )
        rows, highest = connection.sql("SELECT count(x9), max(x9) FROM t_normalized").fetchall()[0]
    return (
        json.loads(comments["t_normalized"]),
        rows,
        highest,
        any("staging" in name for name in comments),
    )


def _orphans(folder):
    for _ in range(40):
        left = [
            p
            for p in psutil.process_iter(["environ"])
            if (p.info["environ"] or {}).get("KILLED_IN") == str(folder)
        ]
        if not left:
            break
        time.sleep(0.2)
    return len(left)


def _stuck(folder):
    queries = {
        "mlflow.db": "SELECT count(*) FROM runs WHERE status = 'RUNNING'",
        "prefect/prefect.db": (
            "SELECT count(*) FROM flow_run WHERE state_type IN ('RUNNING', 'PENDING')"
        ),
    }
    return any(
        sqlite3.connect(folder / ".ducknorm" / file).execute(query).fetchone()[0]
        for file, query in queries.items()
    )
