"""Letting other commands use the Prefect server of a running `serve`.

An offer is a file in the Prefect home, named for the server's host and port. It stands only while
`serve` holds its lock, so a killed `serve` cannot send the password to the port's next owner. Each
guest holds a shared lock on a second file, which keeps `serve` from stopping the server under it.
"""

import fcntl
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import quote

from ducknorm.runtime.state import State

_CONNECT_SECONDS = 2  # on loopback, a listener accepts at once even while its server is busy


@dataclass(frozen=True)
class BorrowedServer:
    url: str


@contextmanager
def offer(state: State, port: int, waiting: Callable[[str], None]) -> Iterator[None]:
    """Offer the server on this port. Afterwards, wait for the runs that still use it."""
    path = state.make("prefect", "offers") / f"{_host()}.{port}"
    with open(_guests_of(path), "a") as guests:
        try:
            with open(path, "a") as standing:
                fcntl.flock(standing, fcntl.LOCK_EX)
                yield
        finally:
            path.unlink(missing_ok=True)
            _guests_of(path).unlink(missing_ok=True)
            if not _try_lock(guests, fcntl.LOCK_EX):
                waiting("Waiting for a run that uses this Prefect server. Ctrl-C stops at once.")
                fcntl.flock(guests, fcntl.LOCK_EX)


@contextmanager
def borrow(state: State) -> Iterator[BorrowedServer | None]:
    """Lend the server that is on offer on this host, or None."""
    for path in (state.prefect_home / "offers").glob(f"{_host()}.*"):
        if guests := _open_if_there(_guests_of(path)):
            with guests:
                port = int(path.suffix.removeprefix("."))
                if _try_lock(guests, fcntl.LOCK_SH) and _stands(path) and _listens(port):
                    yield BorrowedServer(f"http://127.0.0.1:{port}")
                    return
    yield None


def _host() -> str:
    return quote(socket.gethostname(), safe="")


def _guests_of(path: Path) -> Path:
    return path.with_name(f"guests-of-{path.name}")


def _stands(path: Path) -> bool:
    if not (file := _open_if_there(path)):
        return False
    with file:
        return not _try_lock(file, fcntl.LOCK_SH)


def _listens(port: int) -> bool:
    """Tell whether the port is open. Containers can share a host's name, and not its loopback."""
    try:
        with socket.create_connection(("127.0.0.1", port), _CONNECT_SECONDS):
            return True
    except OSError:
        return False


def _open_if_there(path: Path) -> IO[str] | None:
    try:
        return open(path)
    except FileNotFoundError:
        return None


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
