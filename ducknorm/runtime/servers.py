"""Starting the Prefect server and the MLflow UI for a state folder."""

import os
from collections.abc import Sequence

from ducknorm.runtime.child import Server
from ducknorm.runtime.environment import PRIVATE
from ducknorm.runtime.state import State, sqlite_uri

PREFECT_PORT, MLFLOW_PORT = 4200, 5000


def ports(asked: int | None, usual: int) -> list[int]:
    """The one that was asked for, or else the usual one if it is free."""
    return [usual, 0] if asked is None else [asked]


def start_prefect(state: State, full: bool = False, ports: Sequence[int] = (0,)) -> Server:
    """A `full` server also has the UI and fires schedules. The other kind only records runs."""
    database = state.make("prefect") / "prefect.db"
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")
    }
    environment |= PRIVATE | {
        "PREFECT_HOME": str(state.prefect_home),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": sqlite_uri("sqlite+aiosqlite", database),
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_API_AUTH_STRING": state.prefect_password(),
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(full),
        "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": str(full),
        "PREFECT_SERVER_UI_ENABLED": str(full),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(state.prefect_home / "ui"),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
    }
    arguments = [str(database), "full" if full else "recording"]
    log = state.make("logs") / "prefect.log"
    return Server(
        "the Prefect server", "ducknorm.runtime.prefect_server", arguments, environment, log, ports
    )


def start_mlflow(state: State, ports: Sequence[int]) -> Server:
    log = state.make("logs") / "mlflow.log"
    return Server(
        "the MLflow UI",
        "ducknorm.runtime.mlflow_server",
        [str(state.folder)],
        os.environ | PRIVATE,
        log,
        ports,
    )


def runs_link(server_url: str, experiment: str | None) -> str:
    return (
        f"{server_url.rstrip('/')}/#/experiments/{experiment}/runs?workflowType=machine_learning"
        if experiment
        else server_url
    )
