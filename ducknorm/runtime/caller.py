"""Borrowing a caller's process for a run, and handing it back as it was."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import numpy as np
import psutil

from ducknorm.runtime import environment, mlflow_internals, prefect_internals

_TRACKING_URI = "MLFLOW_TRACKING_URI"

_users_uri: str | None = None
_turn = threading.Lock()
_has_turn = ContextVar("has_turn", default=False)


@contextmanager
def borrowed() -> Iterator[None]:
    """Set the process up for a run. Threads take turns, since they share what is set."""
    if _has_turn.get():
        yield
        return
    with _turn, ExitStack() as held:
        held.callback(_has_turn.reset, _has_turn.set(True))
        held.enter_context(_own_warnings())
        if "prefect.context" not in sys.modules:
            held.callback(prefect_internals.reload_callers_settings)
        held.enter_context(_restoring_logging())
        held.enter_context(environment.changed({}))
        _undo_set_tracking_uri()
        environment.prepare()
        held.enter_context(mlflow_internals.without_autologging())
        held.enter_context(np.errstate(all="warn", under="ignore"))  # NumPy's defaults
        yield


def _undo_set_tracking_uri() -> None:
    """`mlflow.set_tracking_uri` overwrites the variable. Use its last value from before that."""
    global _users_uri
    chosen = mlflow_internals.callers_tracking_uri()
    if not chosen or chosen != os.environ.get(_TRACKING_URI):
        _users_uri = os.environ.get(_TRACKING_URI, "")
    elif _users_uri is None:
        _users_uri = psutil.Process().environ().get(_TRACKING_URI, "")
    if _TRACKING_URI in os.environ or _users_uri:
        os.environ[_TRACKING_URI] = _users_uri


@contextmanager
def _own_warnings() -> Iterator[None]:
    """Ignore the libraries' warnings, which the caller may have turned into errors."""
    with warnings.catch_warnings():
        for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
            warnings.simplefilter("ignore", category)
        warnings.filterwarnings("ignore", module="mlflow|prefect|great_expectations|pydantic")
        yield


@contextmanager
def _restoring_logging() -> Iterator[None]:
    root = logging.getLogger()
    handlers = root.handlers[:]
    levels = {logger: logger.level for logger in (root, *map(logging.getLogger, environment.NOISY))}
    try:
        yield
    finally:
        root.handlers[:] = handlers  # importing Prefect installs its own
        for logger, level in levels.items():
            logger.setLevel(level)


def _free_turn() -> None:
    """A forked process has none of the threads that could give the turn back."""
    global _turn
    _turn = threading.Lock()


os.register_at_fork(after_in_child=_free_turn)
