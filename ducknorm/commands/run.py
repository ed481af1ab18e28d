"""`ducknorm run`: its arguments as a `Request`. Mistakes are refused before the slow imports."""

from pathlib import Path
from typing import Any

from ducknorm.config.config import Config
from ducknorm.config.load import load, load_text
from ducknorm.errors import InputError
from ducknorm.request import Request
from ducknorm.runtime import environment
from ducknorm.runtime.state import State
from ducknorm.steps.open_source import require_files


def run_request(
    path: Path | None, overrides: dict[str, Any], from_run: str | None = None, **flags: Any
) -> Request:
    """Load the config, or a logged run's. `flags` are the request's other fields."""
    if from_run:
        config = _logged_config(path, from_run, overrides)
    elif path:
        config = load(path, overrides)
    else:
        example = "`ducknorm run pipeline.yaml`"
        raise InputError(f"name a config, as in {example}. `ducknorm init` writes one.")
    require_files(config)
    return Request(config, "run", overrides, from_run, **flags)


def _logged_config(path: Path | None, run_id: str, overrides: dict[str, Any]) -> Config:
    """Load a run's config from MLflow. `path` locates the state folder, and relative paths."""
    from ducknorm.tracking import store
    from ducknorm.tracking.recorder import CONFIG_PATH

    environment.hush()
    state = State.beside((path or Path("_")).absolute())
    has_store = state.mlflow_database.exists() or not state.tracks_locally
    client = store.connect(state) if has_store else None
    run = client and store.find_run(client, run_id)
    text = store.read_artifact(client, run_id, store.CONFIG_FILE) if client and run else None
    if not run or not text:
        raise InputError(
            f"--from-run: there is no ducknorm run {run_id!r} in "
            f"{store.without_password(state.tracking_uri)}. Copy the id from "
            "the MLflow UI, and name the pipeline's YAML so that its state folder is found."
        )
    if run.data.tags.get(store.COMMAND) == "apply":
        raise InputError(
            f"--from-run: {run_id} was made by `ducknorm apply`. Repeat it with apply and "
            "--version."
        )
    path = path.absolute() if path else Path(run.data.tags[CONFIG_PATH])
    return load_text(text, path, f"run {run_id}", overrides)
