"""Every use of MLflow's internals: its tables, migrations, globals and server settings."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from ducknorm.runtime.state import State, sqlite_uri

REVISION = "SELECT version_num FROM alembic_version"
OUR_ARTIFACT_ROOTS = """
    SELECT DISTINCT artifact_location FROM experiments
    WHERE artifact_location LIKE 'file:%/artifacts' AND (
        NOT EXISTS (SELECT 1 FROM runs WHERE runs.experiment_id = experiments.experiment_id)
        OR EXISTS (
            SELECT 1 FROM runs JOIN tags USING (run_uuid)
            WHERE runs.experiment_id = experiments.experiment_id AND key = 'ducknorm.version'
        )
    )"""
"""Where ducknorm's experiments keep their files. A user's own may keep theirs anywhere."""
ARTIFACT_FOLDERS = "SELECT artifact_uri FROM runs UNION SELECT artifact_location FROM logged_models"
MOVE_LOCATIONS = [
    f"""UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)
        WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'"""
    for table, column in (
        ("experiments", "artifact_location"),
        ("runs", "artifact_uri"),
        ("logged_models", "artifact_location"),
        ("model_versions", "source"),
        ("model_versions", "storage_location"),
    )
]
CONFIG_PATHS = "SELECT DISTINCT value FROM tags WHERE key = 'ducknorm.config_path'"
MOVE_CONFIG_PATH = (
    "UPDATE tags SET value = :new WHERE key = 'ducknorm.config_path' AND value = :old"
)
ACTIVE_MODEL_VARIABLES = ["MLFLOW_ACTIVE_MODEL_ID", "_MLFLOW_ACTIVE_MODEL_ID"]
"""MLflow reads them once for each thread, so hiding them would lose the caller their model."""


@contextmanager
def without_active_model() -> Iterator[None]:
    """Keep this thread's metrics off the caller's active model."""
    from mlflow.tracking.fluent import _get_active_model_context

    context = _get_active_model_context()
    active, context._model_id = context._model_id, None
    try:
        yield
    finally:
        context._model_id = active


def without_autologging() -> AbstractContextManager[None]:
    """Keep the models that a run fits out of the caller's `mlflow.autolog()`."""
    autologging = sys.modules.get("mlflow.utils.autologging_utils")
    return autologging.disable_autologging() if autologging else nullcontext()


def callers_tracking_uri() -> str | None:
    """Return what `mlflow.set_tracking_uri` was given, if it was called."""
    return getattr(
        sys.modules.get("mlflow.tracking._tracking_service.utils"), "_tracking_uri", None
    )


def registry_of(tracking_uri: str) -> str | None:
    """Return the registry that goes with a store, whatever `mlflow.set_registry_uri` was given."""
    from mlflow.tracking._model_registry.utils import _get_default_registry_uri_for_tracking_uri

    return _get_default_registry_uri_for_tracking_uri(tracking_uri)


@cache
def revisions() -> list[str]:
    """Return the schema revisions that the installed MLflow knows, newest first."""
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    scripts = ScriptDirectory.from_config(_get_alembic_config(""))
    return [script.revision for script in scripts.walk_revisions()]


def upgrade(database: Path) -> None:
    """Migrate a store in place, as `mlflow db upgrade` does."""
    from mlflow.store.db.utils import _upgrade_db
    from sqlalchemy import create_engine

    engine = create_engine(sqlite_uri("sqlite", database))
    try:
        _upgrade_db(engine)
    finally:
        engine.dispose()


def configure_server(state: State) -> None:
    """Set what `mlflow server` hands to its workers. Call it before MLflow is imported."""
    os.environ |= {
        "_MLFLOW_SERVER_FILE_STORE": state.tracking_uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": state.tracking_uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": state.artifacts.as_uri(),
        "_MLFLOW_SGI_NAME": "uvicorn",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_SERVER_ALLOWED_HOSTS": "127.0.0.1:*,localhost:*",
    }


def server_app() -> Any:
    """Return the UI's ASGI app. One process is quicker to start and stop than `mlflow server`."""
    from mlflow.server.assistant.api import assistant_router
    from mlflow.server.fastapi_app import create_fastapi_app

    assistant_router.routes.clear()  # the assistant runs commands on this machine
    return create_fastapi_app()
