"""One pipeline's experiment and registered model. MLflow's global state is never touched."""

import json
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from ducknorm.config.variables import without_password
from ducknorm.errors import DucknormError, InputError
from ducknorm.runtime import mlflow_internals, mlflow_store
from ducknorm.runtime.state import State, path_of
from ducknorm.tracking.access import refusal
from ducknorm.tracking.run_names import outcome, run_name, subject_of
from ducknorm.tracking.saved_view import VIEW_TAG, saved_view
from ducknorm.transforms import serialize
from ducknorm.transforms.table_fit import TableFit

ALIAS = "current"
FIT_FILE, CONFIG_FILE, SUMMARY_FILE = "fit.json", "config.yaml", "summary.json"
REPORT_FILE = "report.html"
STATUS, OWNER = "ducknorm.status", "ducknorm.owner"
COMMAND, TRIAL = "ducknorm.command", "ducknorm.trial"
RUN_NAME = "mlflow.runName"
USES_A_VERSION = ("published", "applied", "unchanged", "rolled_back")
MODEL_ID, MODEL_RUN = "ducknorm.model_id", "ducknorm.model_run"
# A server with accounts denies access to what does not exist. A user who may not read the pipeline
# at all is still turned away, when its experiment is looked up.
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "PERMISSION_DENIED")
_RUN_STATES = {"rejected": "FAILED", "error": "FAILED", "killed": "KILLED"}
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


@contextmanager
def if_present() -> Iterator[None]:
    """Leave the block if MLflow does not have what it asks for."""
    try:
        yield
    except MlflowException as error:
        if error.error_code in _ABSENT:
            return
        if message := refusal(error):
            raise DucknormError(message) from error
        raise


def connect(state: State, relocate: bool = True) -> MlflowClient:
    """Return a client. A local store is first created, migrated and relocated, as it needs."""
    if not state.tracks_locally:
        return MlflowClient(state.tracking_uri, mlflow_internals.registry_of(state.tracking_uri))
    if relocate:
        mlflow_store.make_ready(state)
    else:
        mlflow_store.make_readable(state)
    return MlflowClient(state.tracking_uri, state.tracking_uri)


def find_run(client: MlflowClient, run_id: str) -> Run | None:
    with if_present():
        return client.get_run(run_id)
    return None


def status_tag(status: str, command: str | None) -> str:
    """Return a result's status as MLflow shows it. `apply` publishes no fit."""
    return "applied" if (status, command) == ("published", "apply") else status


def local_folder(run: Run) -> Path | None:
    """Return the folder of a run's artifacts, if they are on this machine."""
    uri = run.info.artifact_uri
    return {"file": path_of(uri), "": Path(uri)}.get(urlparse(uri).scheme)


def read_artifact(client: MlflowClient, run_id: str, file: str) -> bytes | None:
    # MLflow's client remembers where a run's artifacts were, for as long as the process lives.
    if local := local_folder(client.get_run(run_id)):
        return (local / file).read_bytes() if (local / file).is_file() else None
    with tempfile.TemporaryDirectory() as folder:
        if file not in [artifact.path for artifact in client.list_artifacts(run_id)]:
            return None
        return Path(client.download_artifacts(run_id, file, folder)).read_bytes()


class Store:
    def __init__(self, state: State, name: str, relocate: bool = True) -> None:
        """Open the store. A reader need not `relocate`, which would misdirect a run in progress
        that has the same folder mounted at another path.
        """
        self.state = state
        self.name = name
        self.client = connect(state, relocate)
        self.uri = without_password(state.tracking_uri)
        self.owner = f"{socket.gethostname()}:{state.folder}"

    def experiment(self, create: bool = True) -> str | None:
        """Return the experiment's id. With `create`, it then exists and has the saved view."""
        found = self.client.get_experiment_by_name(self.name)
        if found and found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        if found and create:
            self._save_view(found)
        if found or not create:
            return found.experiment_id if found else None
        # With no server to choose a place, artifacts would follow the working directory.
        is_database = self.state.tracking_uri.startswith(_DATABASES)
        location = self.state.artifacts.as_uri() if is_database else None
        kind = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on tracing
        try:
            return self.client.create_experiment(
                self.name, location, kind | {VIEW_TAG: saved_view()}
            )
        except MlflowException:  # another run may just have made it
            if found := self.client.get_experiment_by_name(self.name):
                return found.experiment_id
            raise

    def _save_view(self, experiment: Experiment) -> None:
        if experiment.tags.get(VIEW_TAG) != (view := saved_view()):
            with suppress(MlflowException):  # the user may only read, or another run came first
                self.client.set_experiment_tag(experiment.experiment_id, VIEW_TAG, view)

    def run(self, run_id: str) -> Run | None:
        return find_run(self.client, run_id)

    def runs(self, condition: str = "", page_size: int = 100) -> Iterator[Run]:
        """Yield the pipeline's runs, newest first. `condition` is an MLflow filter."""
        experiment = self.client.get_experiment_by_name(self.name)
        token = None
        while experiment:
            page = self.client.search_runs(
                [experiment.experiment_id], condition, max_results=page_size, page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def artifact(self, run_id: str, file: str) -> bytes | None:
        path = self._artifact_path(run_id, file)
        if self.state.tracks_locally and path.is_file():
            return path.read_bytes()
        return read_artifact(self.client, run_id, file)

    def _artifact_path(self, run_id: str, file: str) -> Path:
        return self.state.artifacts / run_id / "artifacts" / file

    def fit_of(self, run_id: str) -> TableFit | None:
        text = self.artifact(run_id, FIT_FILE)
        return serialize.loads(text, f"the fit of MLflow run {run_id}") if text else None

    def result_of(self, run_id: str) -> dict[str, Any] | None:
        """Return a run's summary, with today's addresses and the status that its tag gives.

        A run that has no such tag yet is at most `checked`.
        """
        if not (text := self.artifact(run_id, SUMMARY_FILE)):
            return None
        result = json.loads(text)
        run = self.client.get_run(run_id)
        unconfirmed = "checked" if result["status"] == "published" else result["status"]
        status = run.data.tags.get(STATUS, unconfirmed)
        return result | {
            "status": "published" if status == "applied" else status,
            "tracking_uri": self.uri,
            "report": self._report_of(run) if result.get("report") else None,
        }

    def _report_of(self, run: Run) -> str | None:
        """Return the path of a run's report, or of the copy that is kept of a remote one."""
        if self.state.tracks_locally:
            path = self._artifact_path(run.info.run_id, REPORT_FILE)
        elif folder := local_folder(run):
            path = folder / REPORT_FILE
        else:
            path = self.state.folder / "reports" / f"{self.name}.html"
        return str(path) if path.is_file() else None

    def version(self, number: int | None) -> ModelVersion | None:
        """Return the model version of this number, or else the current one."""
        with if_present():
            if number is None:
                return self.client.get_model_version_by_alias(self.name, ALIAS)
            return self.client.get_model_version(self.name, str(number))
        return None

    def version_from(self, run_id: str) -> ModelVersion | None:
        versions = self.client.search_model_versions(f"run_id = '{run_id}'")
        return next((version for version in versions if version.name == self.name), None)

    def registered_fit(self, number: int | None) -> tuple[ModelVersion, TableFit]:
        version = self.version(number)
        fit = self.fit_of(version.run_id) if version and version.run_id else None
        if not version or not fit:
            what = "no published fit yet. Run it first"
            if number is not None:
                what = f"no version {number}. The MLflow UI lists them"
            raise InputError(f"the pipeline {self.name!r} has {what}.")
        return version, fit

    def uri_of(self, version: ModelVersion) -> str:
        return f"models:/{self.name}/{version.version}"

    def make_current(self, run: Run) -> ModelVersion:
        """Point the alias at the fit that a published run used, registering it if need be."""
        run_id = run.data.tags.get(MODEL_RUN, run.info.run_id)
        current = self.version(None)
        if current and current.run_id == run_id:
            return current
        if (version := self.version_from(run_id)) is None:
            try:
                self.client.create_registered_model(self.name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            model_id = self.client.get_run(run_id).data.tags[MODEL_ID]
            # Not its models:/ URI, which the registry would look up in the process's default store.
            location = self.client.get_logged_model(model_id).artifact_location
            version = self.client.create_model_version(
                self.name, location, run_id, model_id=model_id
            )
        self.client.set_registered_model_alias(self.name, ALIAS, version.version)
        return version

    def close_abandoned(self, published: str | None) -> None:
        """End the runs that this state folder left open. The caller holds the pipeline's lock."""
        if (experiment := self.experiment(create=False)) is None:
            return
        for run in self.client.search_runs([experiment], "attributes.status = 'RUNNING'"):
            if self._owns(run):
                done = run.info.run_id == published
                self.end_run(run.info.run_id, "published" if done else "killed")

    def end_run(self, run_id: str, status: str) -> None:
        """Tag a run with its status, put that in its name, and end it."""
        run = self.client.get_run(run_id)
        tags = run.data.tags
        status = status_tag(status, tags.get(COMMAND))
        self.client.set_tag(run_id, STATUS, status)
        if status != "compared":  # a comparison's runs are named after their methods
            uses_one = status in USES_A_VERSION
            version = self.version_from(tags.get(MODEL_RUN, run_id)) if uses_one else None
            kind = "trial" if TRIAL in tags else tags.get(COMMAND, "run")
            lead = outcome(status, kind, version.version if version else None)
            self.client.set_tag(run_id, RUN_NAME, run_name(lead, subject_of(run.info.run_name)))
        self.client.set_terminated(run_id, _RUN_STATES.get(status, "FINISHED"))

    def _owns(self, run: Run) -> bool:
        """Tell whether a run held this folder's lock. A local store travels with its locks."""
        owner = run.data.tags.get(OWNER)
        return owner is not None and (self.state.tracks_locally or owner == self.owner)
