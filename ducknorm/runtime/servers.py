"""Starting the Prefect server and the MLflow UI for a state folder."""

import os
from collections.abc import Sequence

from ducknorm.runtime.child import Server
from ducknorm.runtime.environment import PRIVATE
from ducknorm.runtime.state import State, sqlite_uri

PREFECT_PORT, MLFLOW_PORT = 4200, 5000
MLFLOW_VIEW = "ducknorm"  # the key of the saved view that links open
TASK_FLUSH_SECONDS = 1  # how long a task's state may take to show in the local Prefect server


def ports(asked: int | None, usual: int) -> list[int]:
    """The ports to try: only the one asked for, or else the usual one and then any."""
    return [usual, 0] if asked is None else [asked]


def start_prefect(state: State, full: bool = False, ports: Sequence[int] = (0,)) -> Server:
    """Start a Prefect server that records runs. A `full` one also has the UI and schedules."""
    database = state.make("prefect") / "prefect.db"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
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
        "PREFECT_SERVER_DEPLOYMENTS_CONCURRENCY_SLOT_WAIT_SECONDS": "5",
        # Written one at a time, the states of tasks are half of the server's work.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": str(TASK_FLUSH_SECONDS),
        # Events outweigh all else that Prefect stores of a run, and only the UI's feed reads them.
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": str(full),
    }
    arguments = [str(database), "full" if full else "recording"]
    log = state.make("logs") / "prefect.log"
    module = "ducknorm.runtime.prefect_server"
    return Server("the Prefect server", module, arguments, environment, log, ports, log.parent)


def start_mlflow(state: State, ports: Sequence[int]) -> Server:
    log = state.make("logs") / "mlflow.log"
    module = "ducknorm.runtime.mlflow_server"
    return Server("the MLflow UI", module, [str(state.folder)], os.environ | PRIVATE, log, ports)


def runs_link(server_url: str, experiment: str | None, token: str | None = None) -> str:
    """Return the link to a pipeline's saved view. With a `token`, it signs in to the local UI."""
    home = f"{server_url.rstrip('/')}/{f'?token={token}' if token else ''}"
    view = f"workflowType=machine_learning&viewStateShareKey={MLFLOW_VIEW}"
    return f"{home}#/experiments/{experiment}/runs?{view}" if experiment else home
