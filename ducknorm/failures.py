"""Any failure as one message without secrets, before Prefect or the terminal can record it."""

from collections.abc import Iterator
from contextlib import contextmanager

from ducknorm.config.config import Config
from ducknorm.errors import DucknormError, InputError
from ducknorm.tracking.access import refusal
from ducknorm.warehouse.connection import is_disk_full, is_interrupt


@contextmanager
def explained(config: Config) -> Iterator[None]:
    """Turn any failure into a `DucknormError`, which keeps it as `original` for `--debug`."""
    try:
        yield
    except Exception as error:
        if is_interrupt(error):
            raise KeyboardInterrupt from None
        kind = InputError if isinstance(error, InputError) else DucknormError
        safe = kind(config.variables.hide(_message(error, config)))
        safe.original = getattr(error, "original", None) or error
        raise safe from None


def _message(error: Exception, config: Config) -> str:
    if isinstance(error, DucknormError):
        return str(error)
    cause = " ".join(str(error).split())[:400]
    if is_disk_full(error):
        return (
            f"the disk is full ({cause}). The published output is whole. Free some space and run "
            "again."
        )
    if message := refusal(error):
        return message
    if type(error).__module__.startswith("mlflow"):
        cause = cause.partition(" failed with")[0] + " failed" if "API request" in cause else cause
        return (
            f"MLflow at {config.state.tracking_uri} gave an error: {cause}. Check that it is up "
            "and has room, or unset MLFLOW_TRACKING_URI to use a local store."
        )
    if isinstance(error, PermissionError):
        return f"{error.filename} cannot be written or read. Check its permissions."
    return f"unexpected {type(error).__name__}: {cause}. Run with --debug for the traceback."
