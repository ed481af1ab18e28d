"""Reading back what an earlier run logged."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from mlflow.entities import Run

from ducknorm.config.config import Config
from ducknorm.result import ResultJson
from ducknorm.tracking.store import MODEL_RUN, Store
from ducknorm.transforms.table_fit import TableFit

CONFIG_DIGEST = "ducknorm.config_digest"
LEARNING_DIGEST = "ducknorm.learning_digest"
SOURCE_DIGEST = "ducknorm.source_digest"
OUTPUT_DIGEST = "ducknorm.output_digest"
REUSED = "ducknorm.reused_fit"


@dataclass(frozen=True)
class LoggedRun:
    store: Store
    run: Run

    @classmethod
    def find(cls, store: Store, run_id: str | None) -> Self | None:
        run = store.run(run_id) if run_id else None
        return cls(store, run) if run else None

    @property
    def id(self) -> str:
        return self.run.info.run_id

    @cached_property
    def fit(self) -> TableFit | None:
        return self.store.fit_of(self.id)

    @cached_property
    def result(self) -> ResultJson | None:
        return self.store.result_of(self.id)

    @property
    def model_run(self) -> str:
        """The run that logged the model of this one's fit."""
        return self.tag(MODEL_RUN) or self.id

    @property
    def model_uri(self) -> str | None:
        version = self.store.version_from(self.model_run)
        return self.store.uri_of(version) if version else None

    def tag(self, key: str) -> str | None:
        return self.run.data.tags.get(key)

    def learned_as(self, config: Config) -> bool:
        """Tell whether the config asks for the same kind of fit as this run's did."""
        return self.tag(LEARNING_DIGEST) == config.learning_digest()
