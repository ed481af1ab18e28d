"""The child process that is the local MLflow UI."""

import os
import sys
from pathlib import Path

from ducknorm.runtime.child import serve_app
from ducknorm.runtime.state import State


def _app(port: int) -> object:
    state = State(Path(sys.argv[2]))
    # What `mlflow server` hands to its workers. One process here is quicker to start and to stop.
    os.environ |= {
        "_MLFLOW_SERVER_FILE_STORE": state.tracking_uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": state.tracking_uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": state.artifacts.as_uri(),
        "_MLFLOW_SGI_NAME": "uvicorn",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_SERVER_ALLOWED_HOSTS": "127.0.0.1:*,localhost:*",
    }
    from mlflow.server.asgi import app

    return app


if __name__ == "__main__":
    serve_app(_app)
