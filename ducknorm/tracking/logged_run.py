"""Reading back what an earlier run logged."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Self

from mlflow.entities import Run

from ducknorm.config.config import Config
from ducknorm.result import ResultJson
from ducknorm.tracking.store import COMMAND, MODEL_RUN, STATUS, Store
from ducknorm.transforms.evaluation.classes import Task, named_task
from ducknorm.transforms.table_fit import TableFit

CONFIG_DIGEST = "ducknorm.config_digest"
LEARNING_DIGEST = "ducknorm.learning_digest"
SOURCE_DIGEST = "ducknorm.source_digest"
OUTPUT_DIGEST = "ducknorm.output_digest"
SPLIT_DIGEST = "ducknorm.split_digest"
"""Of the rows that `fit_where` picked, where that depends on more than the source."""
REUSED = "ducknorm.reused_fit"
ACCEPTED = "ducknorm.accepted"
PINNED = "ducknorm.pinned"
"""Marks a run whose fit a rollback froze. It holds the learning digest of the YAML at that time."""
RESTORED_UNDER = "ducknorm.restored_under"
"""The same, on a run whose output was put back afterwards."""
UNDONE = "ducknorm.undone_digests"
"""On a run whose output was put back: the config and source digests of the run that was undone."""
RESTORED_BY, RESTORED = "ducknorm.restored_by", "ducknorm.restored_run"
"""These link a run whose output was put back with the rollback's own run, and the other way."""
TASK = "ducknorm.task"
"""What the target was taken for, or `none`. Runs of the first release lack it."""
GUARDS_FILE = "guards.json"


@dataclass(frozen=True)
class LoggedRun:
    store: Store
    run: Run

    @classmethod
    def find(cls, store: Store, run_id: str | None) -> Self | None:
        run = store.run(run_id) if run_id else None
        return cls(store, run) if run else None

    @classmethod
    def last_published(cls, store: Store) -> Self | None:
        """Find the run that made the output last, by MLflow's records alone."""
        filters = (
            f"tags.`{STATUS}` = 'published' AND tags.`{COMMAND}` = 'run'",
            f"tags.`{STATUS}` = 'rolled_back'",
        )
        latest = [run for each in filters for run in islice(store.runs(each, page_size=1), 1)]
        run = max(latest, key=lambda run: run.info.start_time, default=None)
        return cls.find(store, run.data.tags.get(RESTORED, run.info.run_id)) if run else None

    @property
    def id(self) -> str:
        return self.run.info.run_id

    @cached_property
    def fit(self) -> TableFit | None:
        return self.store.fit_of(self.id)

    @cached_property
    def result(self) -> ResultJson | None:
        return self.store.result_of(self.id)

    @cached_property
    def guards(self) -> dict[str, Any] | None:
        """What the guards knew after this run. Runs of the first release have nothing."""
        text = self.store.artifact(self.id, GUARDS_FILE)
        return json.loads(text) if text else None

    @property
    def rows(self) -> int:
        return int(self.run.data.metrics.get("rows", 0))

    @property
    def pinned_under(self) -> str | None:
        """If a rollback pinned this run's fit, the learning digest of the YAML that it serves."""
        return self.tag(RESTORED_UNDER) or self.tag(PINNED)

    @property
    def task(self) -> Task | None:
        """What the target was taken for. The first release took all numbers for a quantity."""
        task = self.tag(TASK) or "regression"
        return None if task == "none" else named_task(task)

    @property
    def is_open(self) -> bool:
        return self.run.info.status == "RUNNING"

    @property
    def model_run(self) -> str:
        """The run that logged the model of this one's fit."""
        return self.tag(MODEL_RUN) or self.id

    @property
    def model_uri(self) -> str | None:
        version = self.store.version_from(self.model_run)
        return self.store.uri_of(version) if version else None

    @property
    def fit_label(self) -> str:
        version = self.store.version_from(self.model_run)
        return f"version {version.version}" if version else f"that of run {self.model_run}"

    def tag(self, key: str) -> str | None:
        return self.run.data.tags.get(key)

    def param(self, key: str) -> str | None:
        return self.run.data.params.get(key)

    def learned_as(self, config: Config) -> bool:
        """Tell whether the config asks for the same kind of fit as this run's did."""
        return self.tag(LEARNING_DIGEST) == config.learning_digest()
