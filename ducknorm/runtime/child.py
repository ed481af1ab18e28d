"""Child processes that end with their parent: starting one, and running as one.

The child's standard input is a pipe that the parent never writes to. It closes when the parent
asks, exits or is killed, and the child then stops itself.
"""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from ducknorm.errors import DucknormError

_START_TIMEOUT = 180  # outlasts a cold start on a busy machine, yet reports a hung one
_LOG_BYTES = 10 << 20  # a longer log is started again
_PATH_VARIABLES = ("PYTHONPATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "PREFECT_API_SSL_CERT_FILE")


class Child:
    def __init__(
        self,
        title: str,
        module: str,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        log: Path,
        fds: Sequence[int] = (),
        folder: Path | None = None,
    ) -> None:
        """Start `module`. With a `folder` to work in, it finds no settings files in ours."""
        self.title, self.log = title, log
        is_full = log.exists() and log.stat().st_size > _LOG_BYTES
        with open(log, "wb" if is_full else "ab") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=_with_absolute_paths(environment),
                cwd=folder,
                pass_fds=fds,
                start_new_session=True,  # Ctrl-C must reach only the parent
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def failure(self) -> DucknormError:
        last = self.log.read_text(errors="replace").strip().splitlines()[-1:]
        cause = f" with: {last[0][:300]}" if last else ""
        return DucknormError(f"{self.title} stopped{cause}. Its log is {self.log}.")


class Server(Child):
    """A child that serves HTTP, on a port bound by the parent so that nothing else can take it."""

    def __init__(
        self,
        title: str,
        module: str,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        log: Path,
        ports: Sequence[int],
        folder: Path | None = None,
    ) -> None:
        with _listen(title, ports) as listener:
            self.port: int = listener.getsockname()[1]
            self.url = f"http://127.0.0.1:{self.port}"
            fd = listener.fileno()
            super().__init__(title, module, [str(fd), *arguments], environment, log, [fd], folder)

    def wait(self, path: str) -> None:
        """Wait until `path` answers. The request sits in the socket's queue during start-up."""
        address = ("127.0.0.1", self.port)
        request = f"GET {path} HTTP/1.0\r\nHost: 127.0.0.1:{self.port}\r\n\r\n"
        with suppress(OSError), socket.create_connection(address, _START_TIMEOUT) as connection:
            connection.sendall(request.encode())
            if b" 200 " in connection.recv(64):
                return
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        raise self.failure()


def _with_absolute_paths(environment: Mapping[str, str]) -> dict[str, str]:
    """Make the variables that hold paths mean the same in any working directory."""
    absolute = dict(environment)
    for name in _PATH_VARIABLES:
        if paths := environment.get(name):
            absolute[name] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    return absolute


def _listen(title: str, ports: Sequence[int]) -> socket.socket:
    """Listen on the first port that is free. 0 stands for any."""
    for port in ports:
        with suppress(OSError):
            listener = socket.create_server(("127.0.0.1", port))
            # Inherited by each connection. Without it every response waits 40 ms for an ACK.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise DucknormError(f"{title} cannot use port {ports[0]}, which is taken. Choose another.")


def stop_with_parent(stop: Callable[[], None], grace: float) -> None:
    """In the child: once the parent is gone call `stop`, and `grace` seconds later end by force."""

    def watch() -> None:
        while os.read(lifeline, 1):
            pass
        stop()
        time.sleep(grace)
        exit_with_descendants()

    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=watch, daemon=True).start()


def exit_with_descendants() -> None:
    import psutil

    for descendant in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            descendant.kill()
    sys.stderr.flush()
    os._exit(0)


def serve_app(build: Callable[[int], object]) -> None:
    """In the child: serve the ASGI app that `build` makes for the port that was handed over."""
    import gc

    servers: list = []

    def stop() -> None:
        if not servers or not servers[0].started:
            os._exit(0)
        servers[0].should_exit = True

    stop_with_parent(stop, grace=5)
    listener = socket.socket(fileno=int(sys.argv[1]))
    gc.disable()
    import uvicorn

    app = build(listener.getsockname()[1])
    gc.freeze()
    gc.enable()
    options = {"log_level": "warning", "timeout_graceful_shutdown": 1, "timeout_keep_alive": 75}
    servers.append(uvicorn.Server(uvicorn.Config(app, **options)))  # type: ignore[arg-type]
    servers[0].run([listener])
    exit_with_descendants()
