"""The child process that is the local MLflow UI."""

import sys
from pathlib import Path

from ducknorm.runtime import mlflow_internals, mlflow_store
from ducknorm.runtime.child import serve_app
from ducknorm.runtime.mlflow_sign_in import SignIn
from ducknorm.runtime.state import State


def _app(port: int) -> object:
    state = State(Path(sys.argv[2]))
    mlflow_internals.configure_server(state)
    if state.tracks_locally:  # or the first request could migrate the store with no backup
        mlflow_store.make_ready(state)
    app = mlflow_internals.server_app()
    return SignIn(app, state.prefect_password(), state.mlflow_token())


if __name__ == "__main__":
    serve_app(_app)
