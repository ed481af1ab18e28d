"""Process-wide settings that the libraries need, and how to put a caller's back afterwards."""

import gc
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

PRIVATE = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SKIP_PIP_REQUIREMENTS_CHECK": "true",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}
"""Nothing phones home."""

_DEFAULTS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",  # its own default waits four minutes for a dead server
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or a uv.lock in the working directory goes into the model
}
_NOISY = ("mlflow", "alembic", "great_expectations", "distributed")


def prepare() -> None:
    """Before the libraries are imported."""
    os.environ.update(_DEFAULTS | dict(os.environ) | PRIVATE)


def hush() -> None:
    """After they are imported. Their failures reach the user as exceptions."""
    for name in _NOISY:
        logging.getLogger(name).setLevel(logging.CRITICAL)


@contextmanager
def importing() -> Iterator[None]:
    """Collecting garbage while millions of objects are made, and none freed, costs seconds."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@contextmanager
def borrowed() -> Iterator[None]:
    """`prepare` for a while, in a process that is someone else's."""
    environment, root = dict(os.environ), logging.getLogger()
    handlers, loggers = root.handlers[:], [root, *map(logging.getLogger, _NOISY)]
    levels = [logger.level for logger in loggers]
    try:
        with warnings.catch_warnings():
            prepare()
            yield
    finally:
        for key in os.environ.keys() - environment.keys():
            del os.environ[key]
        os.environ.update(environment)
        root.handlers[:] = handlers  # importing Prefect installs its own
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def prefect_off_the_console() -> Iterator[None]:
    """Its records of flows and tasks still go to its server."""
    loggers = [logging.getLogger(name) for name in ("prefect", "prefect._internal")]
    before = [(logger.propagate, logger.handlers) for logger in loggers]
    for logger in loggers:
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
    try:
        yield
    finally:
        for logger, settings in zip(loggers, before, strict=True):
            logger.propagate, logger.handlers = settings
