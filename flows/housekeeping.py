"""Keeping Prefect's records true: no run stuck as Running, and none lost at exit."""

import os
import re
import socket
import time
from uuid import UUID

import psutil
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Crashed

_PROCESS = "ducknorm-process:"
_OPEN = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}


def artifact_key(pipeline: str) -> str:
    return "-".join(["ducknorm", *re.findall("[a-z0-9]+", pipeline.lower())])


def process_tag() -> str:
    return f"{_PROCESS}{socket.gethostname()}:{os.getpid()}"


def close_abandoned() -> None:
    """Mark as crashed the open runs whose process, on this machine, is gone."""
    mine = f"{_PROCESS}{socket.gethostname()}:"
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(
                {"tags": {"all_": ["ducknorm"]}, "state": _OPEN}
            )
        ):
            pids = [int(tag.removeprefix(mine)) for tag in run.tags if tag.startswith(mine)]
            if pids and not _alive(
                pids[-1], run.updated.timestamp() if run.updated else time.time()
            ):
                client.set_flow_run_state(
                    run.id, Crashed(message="Its process was killed."), force=True
                )
                for task in client.read_task_runs(task_run_filter=_open_tasks(run.id)):
                    client.set_task_run_state(
                        task.id, Crashed(message="Its process was killed."), force=True
                    )


def _alive(pid: int, since: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= since + 60
    except psutil.NoSuchProcess:
        return False


def _open_tasks(run_id: UUID) -> TaskRunFilter:
    return TaskRunFilter.model_validate({"flow_run_id": {"any_": [run_id]}, "state": _OPEN})


def flush_records(timeout: float = 10) -> None:
    """Send the logs and task states that Prefect's background workers still hold."""
    APILogWorker.drain_all(timeout=timeout)
    EventsWorker.drain_all(timeout=timeout)
