"""`kill -9` at random moments of a run.

Each kill is followed by a look at the damage, and a run.
"""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from collections import Counter

import duckdb
import psutil
from mlflow import MlflowClient

import ducknorm
from benchmarks.common import features_query, full_run, pipeline, table, warehouse
from ducknorm.runtime.state import State

ROWS = 1_000_000


def kills(folder, large):
    database = warehouse(folder, features_query(ROWS, 10))
    full_run(config := pipeline(folder))
    seconds, chance, seen = full_run(config).seconds, random.Random(0), Counter()
    uri = State.beside(config).tracking_uri
    client = MlflowClient(uri, uri)
    for top in range(2, 52 if large else 7):
        pipeline(folder, normalize={"minmax": {"range": [0, top]}})
        marked = os.environ | {"KILLED_IN": str(folder)}
        run = subprocess.Popen(
            [sys.executable, "-m", "ducknorm", "run", config],
            env=marked,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        time.sleep(seconds * chance.random() ** 0.4)  # mostly late: the first half is imports
        run.kill()
        run.wait()
        seen["kills"] += 1
        seen["orphan processes"] += _orphans(folder)
        stamp, rows, highest, tables = _published(database)
        made_by = client.get_run(stamp["run_id"]).data.params["normalize"]
        seen["kills that left a staging table"] += tables > 2
        seen["kills after publishing"] += highest == top
        seen["partial or mislabelled tables"] += rows != ROWS or (
            top > 2 and f"[0, {highest:g}]" not in made_by
        )
        after = ducknorm.run(config)["status"]
        stamp, rows, highest, tables = _published(database)
        seen["next runs that failed"] += after == "rejected" or (rows, highest) != (ROWS, top)
        stale = client.get_model_version_by_alias("p", "current").run_id != stamp["run_id"]
        seen["leftovers after the next run"] += stale or tables > 2 or _stuck(folder)
    table("kill -9 at random moments", ("", "count"), seen.items())


def _published(database):
    with duckdb.connect(database, read_only=True) as connection:
        comments = dict(
            connection.sql("SELECT table_name, comment FROM duckdb_tables()").fetchall()
        )
        rows, highest = connection.sql("SELECT count(x9), max(x9) FROM t_normalized").fetchall()[0]
    return json.loads(comments["t_normalized"]), rows, highest, len(comments)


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
