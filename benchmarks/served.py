"""The registered model behind `mlflow models serve`."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

from benchmarks.common import (
    column,
    duration,
    features_query,
    full_run,
    pipeline,
    side_by_side,
    table,
    warehouse,
)


def served(folder, large):
    summary = json.loads(
        full_run(pipeline(warehouse(folder, features_query(100_000, 10)).parent)).stdout
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [
        "models",
        "serve",
        "-m",
        summary["model_uri"],
        "--env-manager",
        "local",
        "-p",
        str(port),
    ]
    env = {
        "MLFLOW_TRACKING_URI": summary["tracking_uri"],
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "PATH": f"{sys.prefix}/bin:/usr/bin:/bin",
    }
    server = psutil.Popen(
        [sys.executable, "-m", "mlflow", *arguments],
        env=env,
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
            for _ in range(300):
                with suppress(httpx.TransportError):
                    client.get("/ping")
                    break
                time.sleep(0.2)
            table(
                "The served model, 10 columns",
                ("rows a request", "first request", "later"),
                (_requests(client, rows) for rows in (1, 10_000)),
            )
    finally:
        for each in (*server.children(recursive=True), server):
            each.kill()


def _requests(client, rows):
    body = json.dumps(
        {
            "dataframe_split": {
                "columns": [f"x{i}" for i in range(10)],
                "data": column("smooth", (rows, 10)).tolist(),
            }
        }
    )

    def post():
        return client.post(
            "/invocations", content=body, headers={"Content-Type": "application/json"}
        ).raise_for_status()

    return f"{rows:,}", duration(post().elapsed.total_seconds()), duration(*side_by_side(post))
