"""Ending the flow runs whose process was killed, which Prefect would show as Running forever.

A flow run is tagged with its host and process id. Only the same host can look that id up, so a
process that reports to a local server also holds a lock in its Prefect home, which all hosts see.
"""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote
from uuid import UUID

import psutil
from filelock import FileLock
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.settings import get_current_settings
from prefect.states import Crashed

from ducknorm.runtime.state import is_locked

_PROCESS = "ducknorm-process:"
_OPEN = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}


@contextmanager
def process_tag() -> Iterator[str]:
    """Lend the tag for a flow run of this process, which counts as alive meanwhile."""
    tag = f"{_PROCESS}{socket.gethostname()}:{os.getpid()}"
    if not (path := _lock_file(tag)):
        yield tag
        return
    lock = FileLock(path, is_singleton=True, thread_local=False)  # a nested run shares it
    try:
        with lock:
            yield tag
    finally:
        if not lock.is_locked:
            path.unlink(missing_ok=True)


def close_abandoned() -> None:
    """Mark as crashed the open runs whose process is known to be gone."""
    ours = FlowRunFilter.model_validate({"tags": {"all_": ["ducknorm"]}, "state": _OPEN})
    crashed = partial(Crashed, message="Its process was killed.")
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=ours):
            tags = [tag for tag in run.tags if tag.startswith(_PROCESS)]
            last_seen = run.updated.timestamp() if run.updated else time.time()
            if tags and _is_gone(tags[-1], last_seen):
                client.set_flow_run_state(run.id, crashed(), force=True)
                for task_run in client.read_task_runs(task_run_filter=_open_tasks(run.id)):
                    client.set_task_run_state(task_run.id, crashed(), force=True)
                if (path := _lock_file(tags[-1])) and not is_locked(path):
                    path.unlink(missing_ok=True)


def _lock_file(tag: str) -> Path | None:
    """Return a process's lock, if the server in use is the one of this Prefect home."""
    settings = get_current_settings()
    password, stored = settings.api.auth_string, settings.home / "password"
    if not (password and stored.exists()):
        return None
    if stored.read_text().strip() != password.get_secret_value():
        return None
    return settings.home / f"{quote(tag, safe='')}.lock"


def _is_gone(tag: str, last_seen: float) -> bool:
    host, _, pid = tag.removeprefix(_PROCESS).rpartition(":")
    if host == socket.gethostname():
        return not _is_alive(int(pid), last_seen)
    path = _lock_file(tag)
    return path is not None and not is_locked(path)


def _is_alive(pid: int, since: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= since + 60
    except psutil.NoSuchProcess:
        return False


def _open_tasks(run_id: UUID) -> TaskRunFilter:
    return TaskRunFilter.model_validate({"flow_run_id": {"any_": [run_id]}, "state": _OPEN})
