"""Whole commands: against the plain script, at scale, and on inputs of every shape."""

import os
import shutil
import sqlite3
import statistics
import time
from pathlib import Path
from unittest.mock import patch

import duckdb
import numpy as np
import psutil

import ducknorm
from benchmarks.common import (
    command,
    duration,
    features_query,
    full_run,
    measure,
    pipeline,
    ratio,
    side_by_side,
    table,
    warehouse,
)
from ducknorm.runtime.servers import start_prefect
from ducknorm.runtime.state import State
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.sampling import Rows
from ducknorm.transforms.summaries.merging import merge_all
from ducknorm.transforms.summaries.watch import Watcher

PLAIN = Path(__file__).with_name("plain_script.py")
DATA_TASKS = ("profile rows", "fit or reuse", "transform", "validate", "publish")


def whole(folder, large):
    sizes = [(20_000, 8), (2_000_000, 10)] + [(20_000_000, 10)] * large
    header = ("table", "ducknorm", "plain script", "ratio", "tuned script", "ratio")
    table("A whole warm run", header, (_against_scripts(folder, *size) for size in sizes))


def _against_scripts(folder, rows, columns):
    warehouse(folder, features_query(rows, columns))
    config, scripts = pipeline(folder), [(PLAIN,), (PLAIN, "--tuned")]
    if not (folder / "plain-prefect").exists():  # the first runs create the stores
        full_run(config)
        for script in scripts:
            measure(*script, cwd=folder)
    ours = statistics.median(full_run(config).seconds for _ in range(3))
    plain, tuned = (measure(*script, cwd=folder).seconds for script in scripts)
    return (
        f"{rows:,} x {columns}",
        duration(ours),
        duration(plain),
        ratio(plain / ours),
        duration(tuned),
        ratio(tuned / ours),
    )


def task_seconds(folder):
    """How long each task of the latest run took, by Prefect's records."""
    latest = "SELECT id FROM flow_run ORDER BY start_time DESC LIMIT 1"
    query = (
        "SELECT name, (julianday(end_time) - julianday(start_time)) * 86400 FROM task_run WHERE "
        f"flow_run_id = ({latest}) ORDER BY start_time"
    )
    with sqlite3.connect(folder / ".ducknorm/prefect/prefect.db") as records:
        return {name.rpartition("-")[0]: seconds for name, seconds in records.execute(query)}


def copy(folder, large):
    rows = 20_000_000 if large else 2_000_000
    database, config = warehouse(folder, features_query(rows, 10)), pipeline(folder)
    ours, bare = [], []
    for _ in range(3):
        full_run(config)
        ours.append(
            sum(seconds for task, seconds in task_seconds(folder).items() if task in DATA_TASKS)
        )
        with duckdb.connect(database) as connection:
            start = time.perf_counter()
            connection.execute("CREATE OR REPLACE TABLE copied AS FROM t")
            bare.append(time.perf_counter() - start)
    a, b = statistics.median(ours), statistics.median(bare)
    row = f"{rows:,} x 10", duration(a), duration(b), f"{a / b:.2f}"
    table(
        "Fit, transform, checks and write, against DuckDB's bare copy",
        ("table", "ducknorm", "CREATE TABLE AS", "times the copy"),
        [row],
    )


def guard_cost(folder, large):
    """The guards' own step, and the sampling that they add to the first pass."""
    rows = 20_000_000 if large else 2_000_000
    earlier, step = rows - rows // 100, 1 << 17
    database, config = warehouse(folder, features_query(earlier, 10)), pipeline(folder)
    full_run(config)
    with duckdb.connect(database) as connection:
        connection.execute(f"INSERT INTO t {features_query(rows, 10)} OFFSET {earlier}")
    run = full_run(config).seconds
    judging = task_seconds(folder)["guard source"]
    rng = np.random.default_rng(0)
    batch, hashes = Batch(rng.random((11, step))), rng.integers(0, 2**64, step, np.uint64)
    watcher = Watcher(rows, earlier, 11)

    def sample():
        merge_all(watcher.draw(Rows(batch, start), hashes) for start in range(0, rows, step))

    (sampling,) = side_by_side(sample)
    row = (
        f"{rows:,} x 10",
        *map(duration, (run, sampling, judging)),
        f"{(sampling + judging) / run:.1%}",
    )
    table("What the guards cost", ("table", "the run", "sampling", "judging", "share"), [row])


def scale(folder, large):
    sizes = (10_000_000, 100_000_000) if large else (1_000_000, 4_000_000)
    results = {}
    full_run(pipeline(warehouse(folder, features_query(1000, 10)).parent))
    for rows in sizes:
        for name, measured in _at_scale(folder, rows):
            results.setdefault(name, []).append(measured)
    header = ("10 columns", *(f"{rows:,} rows" for rows in sizes), "time", "memory")
    lines = [
        (
            name,
            *(f"{duration(m.seconds)}, {m.peak_bytes / 1e9:.2f} GB" for m in (a, b)),
            ratio(b.seconds / a.seconds),
            f"{b.peak_bytes / a.peak_bytes - 1:+.0%}",
        )
        for name, (a, b) in results.items()
    ]
    table("Time, and peak memory of all processes", header, lines)


def _at_scale(folder, rows):
    (folder / "w.duckdb").unlink()
    database = warehouse(folder, features_query(rows, 10))
    yield "table to table", full_run(pipeline(folder))
    yield "`apply`", command("apply", folder / "p.yaml", "--output", "applied.parquet")
    (folder / "applied.parquet").unlink()
    with duckdb.connect(database) as connection:
        connection.execute(
            f"COPY (SELECT *, (hash(y) % 100)::INT AS g FROM t) TO '{folder}/t.parquet'"
        )
    files = {
        "database": None,
        "source": {"file": "t.parquet"},
        "output": {"file": "o.parquet"},
        "keep": "g",
    }
    for name, settings in (
        ("Parquet to Parquet", {}),
        ("`auto`", {"normalize": "auto"}),
        ("`by`, 100 groups", {"by": "g"}),
    ):
        (folder / "o.parquet").unlink(missing_ok=True)
        yield name, full_run(pipeline(folder, "files", **files, **settings))


def interfaces(folder, large):
    inputs = {
        "small, 1,000 x 8": (features_query(1000, 8), {}),
        "tall, 2M x 10": (features_query(2_000_000, 10), {}),
        "tied, 1M x 10": (features_query(1_000_000, 10, "floor({})"), {}),
        "90% NULL, 1M x 10": (features_query(1_000_000, 10, "if({u} < 0.1, {}, NULL)"), {}),
        "10,000 groups, 1M x 10": (
            f"SELECT *, hash(y) % 10000 AS g FROM ({features_query(1_000_000, 10)})",
            {"by": "g"},
        ),
        "wide, 10,000 x 500": (features_query(10_000, 500), {}),
    } | ({"wide, 10,000 x 2,000": (features_query(10_000, 2000), {})} if large else {})
    header = (
        "input",
        "`init`",
        "`plan`",
        "`run`",
        "`run`, `auto`",
        "unchanged",
        "`apply`",
        "`export`",
        "`compare`",
    )
    full_run(pipeline(warehouse(folder, features_query(1000, 10)).parent))
    table(
        "Each command, start-up included",
        header,
        ((name, *_commands(folder, *each)) for name, each in inputs.items()),
    )


def _commands(folder, query, settings):
    database = warehouse(folder, query)
    (folder / "t.yaml").unlink(missing_ok=True)
    times = [
        command("init", database, "--table", "t"),
        command("plan", pipeline(folder, normalize="auto", **settings)),
    ]
    times += [
        full_run(pipeline(folder, **settings)),
        full_run(config := pipeline(folder, normalize="auto", **settings)),
    ]
    times += [
        command("run", config),
        command("apply", config, "--output", "applied"),
        command("export", config),
        command("compare", config),
    ]
    return [duration(each.seconds) for each in times]


def first(folder, large):
    """An empty numba cache stands for a new install."""
    cold = {"NUMBA_CACHE_DIR": str(folder / "numba")}
    script = (
        "import numpy, ducknorm; "
        "ducknorm.TableNormalizer('quantile').fit_transform(numpy.arange(9.0))"
    )
    rows = []
    for name, arguments in (
        ("`ducknorm demo`", ("-m", "ducknorm", "demo")),
        ("a Python script that fits `quantile`", ("-c", script)),
    ):
        shutil.rmtree(folder / "numba", ignore_errors=True)
        rows.append(
            (name, *(duration(measure(*arguments, cwd=folder, env=cold).seconds) for _ in range(2)))
        )
    command("run", folder / "demo/mixes.yaml", "--set", "normalize=zscore", "--publish", env=cold)
    rows.append(
        (
            "the demo with `zscore`",
            "",
            duration(
                command(
                    "run",
                    folder / "demo/mixes.yaml",
                    "--set",
                    "normalize=zscore",
                    "--publish",
                    "--force",
                    env=cold,
                ).seconds
            ),
        )
    )
    table("The first run after an install", ("", "first", "later"), rows)


def repeat(folder, large):
    """Memory of one process that calls `ducknorm.run` again and again."""
    warehouse(folder, features_query(200_000, 10))
    config, state, sizes = pipeline(folder), State(folder / ".ducknorm"), []
    with start_prefect(state) as server:
        server.wait("/api/health")
        team = {
            "PREFECT_API_URL": f"{server.url}/api",
            "PREFECT_API_AUTH_STRING": state.prefect_password(),
        }
        with patch.dict(os.environ, team):
            for _ in range(80):
                ducknorm.run(config, force=True)
                sizes.append(f"{psutil.Process().memory_info().rss / 1e6:,.0f} MB")
    calls = (1, 10, 20, 35, 50, 80)
    rows = [("resident memory", *(sizes[call - 1] for call in calls))]
    table("`ducknorm.run` on 200,000 x 10, in one process", ("after call", *map(str, calls)), rows)
