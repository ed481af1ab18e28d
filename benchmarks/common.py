"""Timing, data and reporting that the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import psutil

from ducknorm.config import yaml_text
from ducknorm.runtime import environment


def side_by_side(*works, budget=1.0):
    """The median seconds of each, taking turns, after one call to warm up."""
    times = [[] for _ in works]
    for work, own in zip(works, times, strict=True):
        own.append(_seconds(work))
    slowest = max(own[0] for own in times)
    for _ in range(int(np.clip(budget / slowest, 1 if slowest > 2 else 3, 100))):
        for work, own in zip(works, times, strict=True):
            # Beside a slow peer there is time to repeat the quick one.
            own.extend(_seconds(work) for _ in range(5 if own[-1] * 10 < slowest else 1))
    return [float(np.median(own[1:])) for own in times]


def _seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def duration(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def ratio(value):
    return f"{value:.0f}x" if value >= 20 else f"{value:.1f}x"


def table(title, header, rows):
    """Markdown, printed row by row as the results come."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def column(shape, size, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "smooth": lambda: rng.lognormal(size=size),
        "heavy-tailed": lambda: rng.standard_cauchy(size),
        "clustered": lambda: rng.normal(1e4 * rng.integers(0, 5, size)),
        "tied": lambda: rng.lognormal(size=size) * (rng.random(size) >= 0.4),
    }[shape]()


def features_query(rows, columns, wrap="{}"):
    """Skewed DOUBLE features x0, x1... and a target y. `wrap` is SQL around each feature."""
    draws = ", ".join(
        f"(hash(range, {i}) % 1000000007 + 0.5) / 1000000007 AS u{i}" for i in range(columns + 1)
    )
    shapes = ("-ln({u})", "pow({u} / (1 - {u}), 0.6) * 1000", "{u} * {u} * 50")
    features = ", ".join(
        wrap.format(shapes[i % 3].format(u=f"u{i}"), u=f"u{(i + 1) % columns}") + f" AS x{i}"
        for i in range(columns)
    )
    return (
        f"SELECT {features}, u0 + u1 - u2 + u{columns} AS y FROM (SELECT {draws} FROM "
        f"range({rows}))"
    )


def warehouse(folder, query):
    folder.mkdir(parents=True, exist_ok=True)
    with duckdb.connect(folder / "w.duckdb") as connection:
        connection.execute(f"CREATE OR REPLACE TABLE t AS {query}")
    return folder / "w.duckdb"


def pipeline(folder, name="p", **settings):
    base = {"database": "w.duckdb", "source": "t", "target": "y", "normalize": "quantile"}
    (folder / f"{name}.yaml").write_text(
        yaml_text.dump({k: v for k, v in (base | settings).items() if v is not None})
    )
    return folder / f"{name}.yaml"


@dataclass
class Measured:
    seconds: float
    peak_bytes: int
    """Resident memory of the process and all its descendants together."""
    stdout: str


def measure(*arguments, cwd=None, env=None, python=sys.executable):
    output = Path(cwd or os.environ.get("TMPDIR", "/tmp")) / f"stdout-{os.getpid()}"
    start, peak = time.perf_counter(), 0
    with output.open("w") as stdout, output.with_suffix(".err").open("w") as stderr:
        child = psutil.Popen(
            [python, *map(str, arguments)],
            cwd=cwd,
            env=os.environ | environment.PRIVATE | (env or {}),
            stdout=stdout,
            stderr=stderr,
        )
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak,
                    sum(
                        each.memory_info().rss for each in (child, *child.children(recursive=True))
                    ),
                )
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                child.wait(0.2)
    if child.returncode:
        raise RuntimeError(
            output.read_text()[-2000:] + output.with_suffix(".err").read_text()[-2000:]
        )
    return Measured(time.perf_counter() - start, peak, output.read_text())


def command(name, config, *arguments, **options):
    return measure("-m", "ducknorm", name, config, *arguments, cwd=config.parent, **options)


def full_run(config, **options):
    measured = command("run", config, "--force", "--json", **options)
    assert json.loads(measured.stdout)["status"] == "published"
    return measured
