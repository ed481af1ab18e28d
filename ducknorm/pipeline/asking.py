"""From a command's arguments to a `Request`. What can be refused without the heavy imports is."""

from pathlib import Path
from typing import Any

from ducknorm.config import yaml_text
from ducknorm.config.config import Config
from ducknorm.config.load import load, load_text
from ducknorm.errors import InputError
from ducknorm.pipeline.request import Request
from ducknorm.runtime import environment
from ducknorm.runtime.state import State
from ducknorm.warehouse.files import is_data_file
from ducknorm.warehouse.source import require_files


def run_request(
    path: Path | None,
    overrides: dict[str, Any],
    from_run: str | None,
    publish: bool,
    rechoose: bool,
    force: bool,
) -> Request:
    if from_run:
        config = _logged_config(path, from_run, overrides)
    elif path:
        config = load(path, overrides)
    else:
        raise InputError(
            "name a config, as in `ducknorm run pipeline.yaml`. `ducknorm init` writes one."
        )
    require_files(config)
    return Request(config, "run", overrides, from_run, publish, rechoose, force)


def apply_request(
    path: Path, source: str | None, output: str, version: int | None, inverse: bool
) -> Request:
    own = load(path)
    places = {"output": _place(output)}
    if source:
        places["source"] = _place(source)
        if "file" in places["source"] and own.settings.source.file and own.settings.source.options:
            same_kind = Path(source).suffix.lower() == Path(own.settings.source.file).suffix.lower()
            places["source"] = (
                {"options": own.settings.source.options} if same_kind else {}
            ) | places["source"]
    elif inverse:
        places["source"] = own.output.model_dump(exclude_none=True)
    config = load(path, places, "--{key}")
    if _identity(config) == _identity(own):
        raise InputError(
            "--output is the pipeline's own output, which only `run` writes. Name another."
        )
    require_files(config)
    return Request(config, "apply", version=version, inverse=inverse)


def _place(written: str) -> dict[str, Any]:
    """A file, relative to the working directory; a mapping as in the YAML; or a table."""
    if written.lstrip().startswith("{"):
        return yaml_text.parse(written, written)[0]
    return {"file": str(Path(written).absolute())} if is_data_file(written) else {"table": written}


def _identity(config: Config) -> Any:
    output = config.output
    return (
        config.resolve(output.file)
        if output.file
        else (output.table or "").lower().removeprefix("main.")
    )


def _logged_config(path: Path | None, run_id: str, overrides: dict[str, Any]) -> Config:
    """`path` says where the state folder is, and what the logged paths are relative to."""
    from ducknorm.tracking import store
    from ducknorm.tracking.recorder import COMMAND, CONFIG_PATH

    environment.hush()
    state = State.beside((path or Path("_")).absolute())
    client = (
        store.connect(state) if state.mlflow_database.exists() or not state.tracks_locally else None
    )
    run = client and store.find_run(client, run_id)
    text = store.read_artifact(client, run_id, store.CONFIG_FILE) if client and run else None
    if not run or not text:
        raise InputError(
            f"--from-run: there is no ducknorm run {run_id!r} in "
            f"{store.without_password(state.tracking_uri)}. Copy the id from "
            "the MLflow UI, and name the pipeline's YAML so that its state folder is found."
        )
    if run.data.tags.get(COMMAND) == "apply":
        raise InputError(
            f"--from-run: {run_id} was made by `ducknorm apply`. Repeat it with apply and "
            "--version."
        )
    return load_text(
        text,
        path.absolute() if path else Path(run.data.tags[CONFIG_PATH]),
        f"run {run_id}",
        overrides,
    )
