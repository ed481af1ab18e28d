"""The offer of `serve`'s server. A run that takes it up is in test_serve.py."""

import shutil
import socket
import threading

import pytest

from ducknorm.runtime.prefect_sharing import borrow, offer
from ducknorm.runtime.state import State


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_the_files_of_an_offer_that_nobody_holds_are_ignored(tmp_path, port):
    state, copy = State(tmp_path / "state"), State(tmp_path / "copy")
    with offer(state, port, print):
        shutil.copytree(state.folder, copy.folder)  # as a killed `serve` would leave them
        with borrow(state) as first, borrow(state) as second, borrow(copy) as stale:
            assert first.url == second.url == f"http://127.0.0.1:{port}"
            assert stale is None


def test_an_offer_that_ends_takes_no_new_guest_and_waits_for_the_old(tmp_path, port):
    state = State(tmp_path)
    offered, stopping, waiting = (threading.Event() for _ in range(3))

    def serve():
        with offer(state, port, lambda message: waiting.set()):
            offered.set()
            stopping.wait()

    serving = threading.Thread(target=serve, daemon=True)
    serving.start()
    assert offered.wait(60)
    with borrow(state) as server:
        stopping.set()
        assert server and waiting.wait(60)
        with borrow(state) as late:
            assert late is None and serving.is_alive()
    serving.join(60)
    assert not serving.is_alive()
