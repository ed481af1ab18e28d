"""`incremental`: a batch against a whole run, and kills during batches."""

import os
import random
import shutil
import statistics
import time
from collections import Counter
from unittest.mock import patch

import duckdb

import ducknorm
from benchmarks.common import duration, features_query, full_run, pipeline, ratio, table, warehouse
from benchmarks.kills import kill
from ducknorm.runtime.servers import start_prefect
from ducknorm.runtime.state import State


def _days(first, count, rows):
    """`count` days of `rows` each, all different."""
    start, stop = first * rows, (first + count) * rows
    query = features_query(f"{start}, {stop}", 10).replace("SELECT (hash", "SELECT range, (hash")
    day = f"DATE '2020-01-01' + (range // {rows})::INT AS day"
    return query.replace("SELECT ", f"SELECT range AS id, {day}, ", 1)


def _add(folder, kind, first, count, rows):
    if kind == "table":
        with duckdb.connect(folder / "w.duckdb") as connection:
            connection.execute(f"CREATE TABLE IF NOT EXISTS t AS {_days(0, 0, rows)}")
            connection.execute(f"INSERT INTO t {_days(first, count, rows)}")
    else:
        (folder / "raw").mkdir(exist_ok=True)
        duckdb.sql(f"COPY ({_days(first, count, rows)}) TO '{folder}/raw/{first:04}.parquet'")


def _timed(config):
    start = time.perf_counter()
    assert ducknorm.run(config)["status"] == "published"
    return time.perf_counter() - start


def _whole_and_batch(folder, kind, days, rows):
    folder.mkdir()
    files = {"database": None, "source": {"file": "raw"}, "output": {"file": "out.parquet"}}
    config = pipeline(folder, incremental="day", **({} if kind == "table" else files))
    _add(folder, kind, 0, days, rows)
    whole, batches = _timed(config), []
    for day in range(days, days + 3):
        _add(folder, kind, day, 1, rows)
        batches.append(_timed(config))
    return whole, statistics.median(batches)


def batches(folder, large):
    """In one process and beside a running Prefect server, which leaves start-up out."""
    rows, state, lines = 1_000_000 if large else 100_000, State(folder / "team"), []
    with start_prefect(state) as server, patch.dict(os.environ):
        server.wait("/api/health")
        os.environ["PREFECT_API_URL"] = f"{server.url}/api"
        os.environ["PREFECT_API_AUTH_STRING"] = state.prefect_password()
        _whole_and_batch(folder / "warm", "table", 2, 1000)
        for kind in ("table", "Parquet"):
            _, short = _whole_and_batch(folder / f"{kind}10", kind, 10, rows)
            whole, long = _whole_and_batch(folder / f"{kind}100", kind, 100, rows)
            times = map(duration, (whole, long))
            lines.append(
                (kind, *times, ratio(whole / long), duration(short), f"{long / short:.2f}")
            )
            shutil.rmtree(folder / f"{kind}100")
    header = "source", "whole run", "batch", "ratio", "batch on a tenth of the history", "growth"
    table(f"{rows:,} new rows on {100 * rows:,} x 10", header, lines)


def batch_kills(folder, large):
    """Each batch brings a new day and a late row. Half of them go to Parquet."""
    chance, seen, rows = random.Random(0), Counter(), 100_000
    for output in ("t_normalized", {"file": "out.parquet"}):
        place = folder / str(len(seen))
        warehouse(place, _days(0, 5, rows))
        config = pipeline(place, incremental="day", output=output)
        full_run(config)
        seconds = None
        for day in range(5, 31 if large else 9):
            _add(place, "table", day, 1, rows)
            with duckdb.connect(place / "w.duckdb") as connection:
                connection.execute(f"INSERT INTO t SELECT * REPLACE (-{day} AS id) FROM t LIMIT 1")
            before = _ids(place, output)[1]
            if seconds is None:
                seconds = kill(place, 600, "run", config)
                continue
            kill(place, seconds * chance.random(), "run", config)
            source, found = _ids(place, output)
            seen["kills"] += 1
            seen["kills after the batch went in"] += found == source
            seen["outputs with a row lost or doubled"] += found not in (before, source)
            ducknorm.run(config)
            seen["the same after the next run"] += _ids(place, output)[1] != source
    table("kill -9 at random moments of a batch", ("", "count"), seen.items())


def _ids(folder, output):
    """Return the count and a checksum of the ids, in the source and in the output."""
    published = output if isinstance(output, str) else f"'{folder}/out.parquet/*.parquet'"
    with duckdb.connect(folder / "w.duckdb", read_only=True) as connection:
        queries = (f"SELECT count(*), sum(hash(id)) FROM {each}" for each in ("t", published))
        return [connection.sql(query).fetchall() for query in queries]
