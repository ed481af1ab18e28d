"""Process-wide settings: the variables that a run honours, and those that it sets."""

import gc
import ipaddress
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from urllib.parse import urlparse

from ducknorm.runtime import mlflow_internals, prefect_internals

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

HONOURED = {
    "MLFLOW_TRACKING_URI": (
        "MLFLOW_TRACKING_*",
        "MLFLOW_HTTP_*",
        "MLFLOW_WORKSPACE",
        "MLFLOW_S3_*",
        "MLFLOW_GCS_*",
        "MLFLOW_BOTO_*",
        "MLFLOW_KERBEROS_*",
        "MLFLOW_MYSQL_*",
        "MLFLOW_*MULTIPART_*",
        "MLFLOW_ALLOW_FILE_STORE",
    ),
    "PREFECT_API_URL": ("PREFECT_API_*", "PREFECT_CLIENT_*"),
}
"""The variable that names a team's server, and those that say how to reach it."""

_FIXED = PRIVATE | {
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or a uv.lock in the working directory goes into the model
}
_TOOLS = ("MLFLOW_", "_MLFLOW_", "PREFECT_", "GX_")
_SET_ASIDE = "DUCKNORM_SET_ASIDE_"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MANY_OBJECTS = 100_000  # fewer take only milliseconds to collect
NOISY = ("mlflow", "alembic", "great_expectations", "distributed")


def prepare() -> None:
    """Set the environment that the libraries read, and set aside what they must not."""
    for name in _ignored():
        os.environ[_SET_ASIDE + name] = os.environ.pop(name)
    os.environ.update(_FIXED)
    # MLflow's own default waits four minutes for a dead server.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = _unproxied_hosts()


def variable(name: str) -> str | None:
    """Return a variable as the user set it, even if the libraries are not shown it."""
    return os.environ.get(_SET_ASIDE + name, os.environ.get(name))


def _ignored() -> list[str]:
    """List the tools' variables that have no say in a run."""
    kept = [each for server, rest in HONOURED.items() if os.environ.get(server) for each in rest]
    kept += mlflow_internals.ACTIVE_MODEL_VARIABLES
    if prefect_internals.inside_a_flow():
        kept.append("PREFECT_*")
    return [
        name
        for name, value in os.environ.items()
        if name.upper().startswith(_TOOLS)
        and value != _FIXED.get(name)
        and not any(fnmatchcase(name, pattern) for pattern in kept)
    ]


def _unproxied_hosts() -> str:
    """Return the user's `no_proxy` with loopback added, which no proxy could reach."""
    given = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    hosts = [host.strip() for host in given.split(",") if host.strip()]
    if "*" in hosts:
        return "*"
    for server in HONOURED:
        with suppress(ValueError):
            address = ipaddress.ip_address(urlparse(os.environ.get(server, "")).hostname or "")
            if address.is_loopback or address.is_unspecified:
                hosts.append(str(address))
    return ",".join(dict.fromkeys([*hosts, *_LOOPBACK]))


@contextmanager
def changed(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables, and afterwards restore the whole environment."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def hush() -> None:
    """Silence the libraries' loggers, after importing them. Failures come as exceptions."""
    for name in NOISY:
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
            _age_objects()
            gc.enable()


def _age_objects() -> None:
    """Move a flood of new objects to the oldest generation, which spares two passes over them."""
    is_flood = gc.get_count()[0] > _MANY_OBJECTS
    if is_flood and not gc.get_freeze_count():  # what the caller froze must not be thawed
        gc.freeze()
        gc.unfreeze()
