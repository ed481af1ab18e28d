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
    """Set the environment that the libraries read when they are imported."""
    os.environ.update(_DEFAULTS | dict(os.environ) | PRIVATE)


def hush() -> None:
    """Silence the libraries' loggers, after importing them. Failures come as exceptions."""
    for name in _NOISY:
        logging.getLogger(name).setLevel(logging.CRITICAL)


@contextmanager
def importing() -> Iterator[None]:
    """Pause garbage collection, which costs seconds while imports make millions of objects."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@contextmanager
def borrowed() -> Iterator[None]:
    """Run `prepare`, and afterwards restore the caller's environment and logging."""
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
