"""Every use of MLflow's internals: its tables, its migrations and its server's settings."""

import os
from functools import cache
from pathlib import Path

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


def server_app() -> object:
    """Return the UI's ASGI app. One process is quicker to start and stop than `mlflow server`."""
    from mlflow.server.asgi import app

    return app
