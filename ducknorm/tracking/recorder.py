"""Writing one MLflow run. The values of `${VAR}`s are hidden in everything that passes through."""

import hashlib
import json
import math
import re
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mlflow.entities import (
    Dataset,
    DatasetInput,
    InputTag,
    LoggedModelOutput,
    Metric,
    Param,
    RunTag,
)

from ducknorm import __version__
from ducknorm.config import yaml_text
from ducknorm.config.config import Config
from ducknorm.runtime.mlflow_internals import without_active_model
from ducknorm.tracking.model import save_model
from ducknorm.tracking.run_names import run_name
from ducknorm.tracking.store import (
    COMMAND,
    CONFIG_FILE,
    MODEL_ID,
    OWNER,
    RUN_NAME,
    TRIAL,
    Store,
    local_folder,
)

CONFIG_PATH = "ducknorm.config_path"
_RUNNING = "running"


def key_names(columns: Iterable[str]) -> dict[str, str]:
    """Give each column a distinct name that MLflow accepts in keys."""
    names = {}
    for column in columns:
        safe = re.sub(r"[^\w .-]|^[. ]|[. ]$", "_", column)[:150]
        digest = hashlib.sha256(column.encode()).hexdigest()[:6]
        names[column] = column if safe == column else f"{safe}-{digest}"
    return names


class Recorder:
    def __init__(
        self,
        store: Store,
        config: Config,
        command: str,
        subject: str = "",
        locked: bool = True,
        trial: bool = False,
        parent: str | None = None,
    ) -> None:
        """Start the run. If it is `locked`, the pipeline's next run may close it as abandoned.

        `subject` follows the outcome in the run's name. In a comparison it is the whole name.
        """
        self.store = store
        self.client = store.client
        self.config = config
        self.trial = trial
        self.hide = config.variables.hide
        self.experiment = store.experiment() or ""
        tags = {
            COMMAND: command,
            CONFIG_PATH: str(config.path),
            "ducknorm.version": __version__,
            "mlflow.source.name": config.path.name,
            "mlflow.source.type": "LOCAL",
        }
        tags |= {OWNER: store.owner} if locked else {}
        tags |= {TRIAL: "true"} if trial else {}
        tags |= {"mlflow.parentRunId": parent} if parent else {}
        name = run_name("" if command == "compare" else _RUNNING, self.hide(subject))
        self.run = self.client.create_run(self.experiment, tags=tags, run_name=name)
        self.id: str = self.run.info.run_id
        self.files({CONFIG_FILE: yaml_text.dump(config.filled())})

    def set_subject(self, subject: str) -> None:
        self.client.set_tag(self.id, RUN_NAME, run_name(_RUNNING, self.hide(subject)))

    def log(
        self,
        params: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float | None] | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        now = int(time.time() * 1000)
        known = {k: v for k, v in (metrics or {}).items() if v is not None and math.isfinite(v)}
        with without_active_model():
            self.client.log_batch(
                self.id,
                [Metric(key, float(value), now, 0) for key, value in known.items()],
                [Param(key, self.hide(str(value))[:6000]) for key, value in (params or {}).items()],
                [RunTag(key, str(value)[:8000]) for key, value in (tags or {}).items()],
            )

    def files(self, files: Mapping[str, Any]) -> None:
        """Log artifacts. Text is stored as it is, so hide secrets first; the rest becomes JSON."""
        with tempfile.TemporaryDirectory() as folder:
            for file, content in files.items():
                path = Path(folder, file)
                path.parent.mkdir(parents=True, exist_ok=True)
                if not isinstance(content, str):
                    hidden = self.config.variables.hide_in(content)
                    content = json.dumps(hidden, default=str, ensure_ascii=False)
                path.write_text(content, encoding="utf-8")
            self.client.log_artifacts(self.id, folder)

    def tables(self, tables: Mapping[str, list[dict[str, Any]]]) -> None:
        """Log those that have rows, as tables that MLflow's UI can show and compare across runs."""
        files = {}
        for file, rows in tables.items():
            if columns := list(dict.fromkeys(key for row in rows for key in row)):
                data = [[row.get(key) for key in columns] for row in rows]
                files[file] = {"columns": columns, "data": data}
        if files:
            self.files(files)
            listed = [{"path": file, "type": "table"} for file in files]
            self.log(tags={"mlflow.loggedArtifacts": json.dumps(listed)})

    def dataset(self, label: str, digest: str, rows: int, types: Mapping[str, str]) -> None:
        label = self.hide(label)
        profile = json.dumps({"num_rows": rows, "num_elements": rows * len(types)})
        dataset = Dataset(label[:500], digest, "local", json.dumps({"uri": label}), None, profile)
        context = InputTag("mlflow.data.context", "source")
        self.client.log_inputs(self.id, [DatasetInput(dataset, [context])])

    def model(self, fit_json: str) -> str:
        """Log the fit as a pyfunc model, and return the model's URI. Registering comes later."""
        logged = self.client.create_logged_model(self.experiment, "normalizer", self.id)
        with tempfile.TemporaryDirectory() as folder:
            path = save_model(fit_json, Path(folder), logged.model_id, self.id)
            self.client.log_model_artifacts(logged.model_id, str(path))
        self.client.finalize_logged_model(logged.model_id, "READY")
        self.client.log_outputs(self.id, [LoggedModelOutput(logged.model_id, 0)])
        self.log(tags={MODEL_ID: logged.model_id})
        return f"models:/{logged.model_id}"

    def local_path(self, file: str) -> Path | None:
        """Return where an artifact is, if the store is on this machine."""
        folder = local_folder(self.run)
        return folder / file if folder else None

    def end(self, status: str, description: str) -> None:
        self.log(tags={"mlflow.note.content": description})
        self.store.end_run(self.id, status)
