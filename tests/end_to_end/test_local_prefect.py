"""The Prefect server that commands start for themselves."""

import sqlite3
import threading
from contextlib import closing

import httpx

from ducknorm.runtime.servers import start_prefect


def test_a_request_that_meets_another_writer_is_repeated_by_the_server(standalone):
    state = standalone.state
    login = tuple(state.prefect_password().split(":"))
    database = state.prefect_home / "prefect.db"
    slots = {"names": ["tag:ducknorm"], "slots": 1, "mode": "concurrency"}
    with (
        start_prefect(state) as server,
        httpx.Client(base_url=f"{server.url}/api", auth=login, timeout=60) as client,
        closing(sqlite3.connect(database, timeout=60, check_same_thread=False)) as writer,
    ):

        def status():
            """Ask what each task asks as it starts, which reads and then writes."""
            answer = client.post("v2/concurrency_limits/increment-with-lease", json=slots)
            return answer.status_code

        server.wait("/api/health")
        assert status() == 200
        writer.execute("BEGIN IMMEDIATE")
        release = threading.Timer(0.05, writer.rollback)
        release.start()
        assert status() == 200
        release.join()
        writer.execute("BEGIN IMMEDIATE")
        assert status() == 503, "a long conflict is left to the client"
