"""Keeping Prefect's records, partly through its internals: tasks, summaries and logs."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect._internal.concurrency import services
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from ducknorm.config.config import Config
from ducknorm.failures import explained
from ducknorm.report.markdown import markdown
from ducknorm.result import ResultJson, headline

P = ParamSpec("P")
R = TypeVar("R")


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
