"""Keeping Prefect's records: tasks, summaries, and no run stuck as Running or lost at exit.

This is the only file that uses Prefect's internals.
"""

import logging
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

import psutil
from prefect import get_client, task
from prefect._internal.concurrency import services
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Crashed

from ducknorm.config.config import Config
from ducknorm.failures import explained
from ducknorm.report.markdown import markdown
from ducknorm.result import ResultJson, headline

P = ParamSpec("P")
R = TypeVar("R")

_PROCESS = "ducknorm-process:"
_OPEN = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}


class TaskRunner:
    """Calls steps as Prefect tasks.

    Prefect keeps a task's parameters and result long after the run, so it is shown neither.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._pending: list[Any] = []

    def __call__(self, step: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        self._pending.append(partial(step, *args, **kwargs))
        _task_for(step)(self)
        return self._pending.pop()

    def run_pending(self) -> None:
        with explained(self._config):
            self._pending.append(self._pending.pop()())


@cache
def _task_for(step: Callable[..., Any]) -> Callable[[TaskRunner], None]:
    options: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
    name = step.__name__.replace("_", " ")
    return task(name=name, description=step.__doc__, **options)(TaskRunner.run_pending)


def attach_summary(result: ResultJson) -> bool:
    """Show the result on the flow run. Returns False if Prefect could not be reached."""
    key = "-".join(["ducknorm", *re.findall("[a-z0-9]+", result["name"].lower())])
    try:
        create_markdown_artifact(markdown(result), key, headline(result))
    except Exception:  # the work is done and recorded in MLflow, which this must not hide
        return False
    return True


def process_tag() -> str:
    return f"{_PROCESS}{socket.gethostname()}:{os.getpid()}"


def close_abandoned() -> None:
    """Mark as crashed the open runs whose process, on this machine, is gone."""
    mine = f"{_PROCESS}{socket.gethostname()}:"
    ours = FlowRunFilter.model_validate({"tags": {"all_": ["ducknorm"]}, "state": _OPEN})
    crashed = partial(Crashed, message="Its process was killed.")
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=ours):
            pids = [int(tag.removeprefix(mine)) for tag in run.tags if tag.startswith(mine)]
            last_seen = run.updated.timestamp() if run.updated else time.time()
            if pids and not _alive(pids[-1], last_seen):
                client.set_flow_run_state(run.id, crashed(), force=True)
                for task_run in client.read_task_runs(task_run_filter=_open_tasks(run.id)):
                    client.set_task_run_state(task_run.id, crashed(), force=True)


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
    # Prefect's exit hooks keep every finished worker, and its clients hold megabytes each.
    for worker in list(services._active_services):
        if worker._done_event and worker._done_event.is_set():
            for heavy in ("_client", "_orchestration_client", "_context_cache"):
                vars(worker).pop(heavy, None)


@contextmanager
def off_the_console() -> Iterator[None]:
    """Keep Prefect's logs out of the terminal. They still go to its server."""
    loggers = [logging.getLogger(name) for name in ("prefect", "prefect._internal")]
    before = [(logger.propagate, logger.handlers) for logger in loggers]
    for logger in loggers:
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
    try:
        yield
    finally:
        for logger, settings in zip(loggers, before, strict=True):
            logger.propagate, logger.handlers = settings
