"""Every use of Prefect's internals: its settings, cron parser, server and background workers.

Importing this module loads no Prefect.
"""

import importlib.util
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from functools import cache
from pathlib import Path
from typing import Any


@cache
def cron_parser() -> Any:
    """Return the class that Prefect reads cron with, without the second that Prefect takes."""
    package = importlib.util.find_spec("prefect")
    assert package and package.origin
    file = Path(package.origin).parent / "_vendor/croniter/croniter.py"
    spec = importlib.util.spec_from_file_location("prefect_croniter", file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.croniter


def inside_a_flow() -> bool:
    context = sys.modules.get("prefect.context")
    return bool(context and (context.FlowRunContext.get() or context.TaskRunContext.get()))


@contextmanager
def settings_from_environment() -> Iterator[None]:
    """Load Prefect, and give it settings that no profile, prefect.toml or .env has a say in."""
    is_first = "prefect.context" not in sys.modules
    with redirect_stderr(io.StringIO()):  # the package reads those files, and complains of them
        from prefect.settings import Profile, Settings
    with _without_settings_files():
        from prefect import context

        ours = context.SettingsContext(profile=Profile(name="ducknorm"), settings=Settings())
    if is_first:
        context.GLOBAL_SETTINGS_CONTEXT = ours
    with ours:
        yield


@contextmanager
def _without_settings_files() -> Iterator[None]:
    from prefect.settings import sources

    def nothing(*arguments: Any) -> dict[str, Any]:
        return {}

    readers = {name: getattr(sources, name) for name in ("_read_toml_file", "_read_dotenv_file")}
    vars(sources).update(dict.fromkeys(readers, nothing))
    try:
        yield
    finally:
        vars(sources).update(readers)


def reload_callers_settings() -> None:
    """Give Prefect the settings that it would have if the caller had imported it."""
    if "prefect.context" in sys.modules:
        from prefect import context
        from prefect.settings import Settings

        with suppress(ValueError, OSError):  # a broken settings file is no fault of the run
            ours = context.GLOBAL_SETTINGS_CONTEXT
            context.GLOBAL_SETTINGS_CONTEXT = ours.model_copy(update={"settings": Settings()})


def add_api_middleware(app: Any, middleware: type) -> None:
    """Wrap a server's API routes, where their exceptions have not yet become responses."""
    app.api_app.add_middleware(middleware)


def flush_records(timeout: float = 10) -> None:
    """Send the logs and task states that Prefect's background workers still hold."""
    from prefect._internal.concurrency import services
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=timeout)
    EventsWorker.drain_all(timeout=timeout)
    # Prefect's exit hooks keep every finished worker, and its clients hold megabytes each.
    for worker in list(services._active_services):
        if worker._done_event and worker._done_event.is_set():
            for heavy in ("_client", "_orchestration_client", "_context_cache"):
                vars(worker).pop(heavy, None)


def omit_traceback_of_failed_state() -> None:
    """Keep Prefect from logging a deployed flow's own Failed state as an unexpected exception."""
    from prefect.exceptions import FailedRun

    def is_wanted(record: logging.LogRecord) -> bool:
        return not (record.exc_info and isinstance(record.exc_info[1], FailedRun))

    logging.getLogger("prefect.flow_runs").addFilter(is_wanted)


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
