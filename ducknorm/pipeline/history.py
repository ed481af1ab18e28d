"""What a pipeline published before.

The output's stamp is the truth, and MLflow is mended from it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion

from ducknorm.config.config import Config
from ducknorm.errors import DucknormError, InputError
from ducknorm.pipeline.request import Request
from ducknorm.tracking.store import MODEL_RUN, Store, if_present
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse.outputs import Output, Stamp

CONFIG_DIGEST, LEARNING_DIGEST, SOURCE_DIGEST, OUTPUT_DIGEST = (
    f"ducknorm.{kind}_digest" for kind in ("config", "learning", "source", "output")
)
REUSED = "ducknorm.reused_fit"


@dataclass
class Earlier:
    """A run whose fit or choices this one may build on."""

    store: Store
    run: Run

    @cached_property
    def fit(self) -> TableFit | None:
        return self.store.fit_of(self.run.info.run_id)

    @property
    def model_run(self) -> str:
        """The run that logged the model of this one's fit."""
        return self.tag(MODEL_RUN) or self.run.info.run_id

    def tag(self, key: str) -> str | None:
        return self.run.data.tags.get(key)

    @cached_property
    def summary(self) -> dict[str, Any] | None:
        return self.store.summary_of(self.run.info.run_id)

    @property
    def model_uri(self) -> str | None:
        version = self.store.version_from(self.model_run)
        return self.store.uri_of(version) if version else None

    def serves(self, fit: TableFit) -> bool:
        """Whether this run's registered model behaves as `fit`, which was copied from it, does."""
        return bool(self.fit and self.fit.policy == fit.policy and self.model_uri)

    def learned_as(self, config: Config) -> bool:
        return self.tag(LEARNING_DIGEST) == config.learning_digest()


def claim(output: Output, request: Request) -> Stamp | None:
    """The stamp of what this pipeline published before.

    Anything else there is not ours to replace.
    """
    (exists, stamp), config = output.existing(), request.config
    if stamp and (stamp.pipeline, stamp.command) == (config.name, request.command):
        return stamp
    if exists and not request.trial:
        maker = (
            f"`ducknorm {stamp.command}` of the pipeline {stamp.pipeline!r}"
            if stamp
            else "something other than this pipeline"
        )
        message = (
            f"{output.label} exists and was made by {maker}. Name another output, or remove it "
            "yourself."
        )
        raise InputError(config.problem(message, "output"))
    return None


def mend(store: Store, stamp: Stamp | None) -> Earlier | None:
    """Finish what a killed run left undone, and return the run that made the output."""
    run = store.run(stamp.run_id) if stamp else None
    if run and stamp and stamp.command == "run" and store.run(Earlier(store, run).model_run):
        with if_present():  # someone may have deleted its model; this run then logs a new one
            store.make_current(run)
    store.close_abandoned(stamp.run_id if stamp else None)
    return Earlier(store, run) if run else None


def _maker(store: Store, version: ModelVersion) -> Earlier | None:
    run = store.run(version.run_id or "")
    return Earlier(store, run) if run else None


def starting_point(
    store: Store, request: Request, published: Earlier | None
) -> tuple[Earlier | None, Literal["never", "unless drifted", "always"]]:
    """The run to take choices from, and when to reuse its fit whole."""
    config = request.config
    if request.command == "apply":
        version, _ = store.registered_fit(request.version)
        return _maker(store, version), "always"
    if request.from_run and not request.rechoose and (run := store.run(request.from_run)):
        repeated = Earlier(store, run)
        if not repeated.fit and (source := store.run(repeated.model_run)):  # it was `unchanged`
            repeated = Earlier(store, source)
        if repeated.fit and repeated.learned_as(config):
            return repeated, "always" if repeated.tag(REUSED) else "never"
        return None, "never"
    if not published and (current := store.version(None)):  # the output was dropped, not the fit
        published = _maker(store, current)
    if request.rechoose or not published or not published.learned_as(config):
        return None, "never"
    if config.settings.refit == "always":
        return published, "never"
    if not published.fit:
        raise DucknormError(
            f"the fit of MLflow run {published.run.info.run_id} is gone. Restore it, or refit with "
            "--rechoose."
        )
    return published, "always" if config.settings.refit == "never" else "unless drifted"
