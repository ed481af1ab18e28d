"""`ducknorm diff`: what differs between two model versions or runs."""

import re
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, Self

from mlflow.entities import Dataset, Run

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.steps.find_published import mend_after_kill
from ducknorm.tracking.comparison import (
    PUBLISHED,
    Values,
    changes,
    setting_changes,
    settings_in,
    statistics_in,
)
from ducknorm.tracking.run_facts import RunFacts, existing_store, model_run
from ducknorm.tracking.store import CONFIG_FILE, STATUS, Store
from ducknorm.transforms.describe import describe_all
from ducknorm.transforms.table_fit import TableFit

_VERSION = re.compile(r"v(\d{1,9})|(\d{1,7})", re.ASCII)  # history shows 8 characters of a run id


@dataclass(frozen=True)
class Side:
    """What one run recorded. A part that it did not record is None."""

    facts: RunFacts
    settings: dict[str, Any] | None
    fit: TableFit | None
    statistics: Values | None
    source: str | None
    digest: str | None

    @classmethod
    def of(cls, store: Store, run: Run) -> Self:
        dataset = _dataset(run)
        fitted_in = model_run(run)
        return cls(
            facts=RunFacts.of(store, run),
            settings=settings_in(store.artifact(run.info.run_id, CONFIG_FILE)),
            fit=store.fit_of(fitted_in) if store.run(fitted_in) else None,
            statistics=_statistics(store, run),
            source=dataset.name if dataset else None,
            digest=dataset.digest if dataset else None,
        )


def diff(config: Config, first: str | None = None, second: str | None = None) -> dict[str, Any]:
    """Return the changes from one version or run to another. A part that one lacks is None."""
    store = existing_store(config)
    mend_after_kill(config)
    a, b = (Side.of(store, run) for run in _pair(store, first, second))
    same_data = a.digest == b.digest if a.digest and b.digest else None
    return {
        "name": config.name,
        "a": asdict(a.facts) | {"source": a.source},
        "b": asdict(b.facts) | {"source": b.source},
        "config": setting_changes(a.settings, b.settings),
        "methods": changes(_methods(a.fit), _methods(b.fit), "column"),
        "learned": changes(_learned(a.fit), _learned(b.fit), "column", "group", "value"),
        "same_fit": _maps(a.fit) == _maps(b.fit) if a.fit and b.fit else None,
        "data": changes(a.statistics, b.statistics, "column", "statistic"),
        "same_data": same_data,
    }


def _pair(store: Store, first: str | None, second: str | None) -> tuple[Run, Run]:
    if first is not None:
        return _named(store, first), _named(store, second)
    published = list(islice(store.runs(PUBLISHED, page_size=2), 2))
    if len(published) < 2:
        count = "only one published run" if published else "no published run"
        raise InputError(
            f"the pipeline {store.name!r} has {count}, so there are no two to compare. Name "
            "runs that `ducknorm history` lists."
        )
    return published[1], published[0]


def _named(store: Store, name: str | None) -> Run:
    """Return the run of a version or an id. No name stands for the current version."""
    if name is None:
        return _run_of_version(store, None)
    if number := _VERSION.fullmatch(name.lower()):
        return _run_of_version(store, int(number[1] or number[2]))
    runs = [run for run in store.runs(page_size=1000) if run.info.run_id.startswith(name.lower())]
    if not runs or not name:
        raise InputError(
            f"the pipeline {store.name!r} has no run {name!r}. Name a version, such as v3, or a "
            "run that `ducknorm history` lists."
        )
    if len(runs) > 1:
        examples = ", ".join(run.info.run_id for run in runs[:3])
        raise InputError(f"{len(runs)} runs start with {name!r}: {examples}. Give more of the id.")
    return runs[0]


def _run_of_version(store: Store, number: int | None) -> Run:
    what = "current version" if number is None else f"version {number}"
    remedy = "Name versions or runs that `ducknorm history` lists."
    if not (version := store.version(number)):
        raise InputError(f"the pipeline {store.name!r} has no {what}. {remedy}")
    if not (run := store.run(version.run_id) if version.run_id else None):
        raise InputError(f"the run behind {what} of {store.name!r} was deleted. {remedy}")
    return run


def _dataset(run: Run) -> Dataset | None:
    inputs = run.inputs.dataset_inputs if run.inputs else []
    return inputs[0].dataset if inputs else None


def _statistics(store: Store, run: Run) -> Values | None:
    """Return the source's statistics. An unchanged run has those of the run that it repeated."""
    if run.data.tags.get(STATUS) == "unchanged" and (dataset := _dataset(run)):
        earlier = store.runs(f"{PUBLISHED} AND attributes.start_time <= {run.info.start_time}")
        repeated = (each for each in earlier if _dataset(each) == dataset)
        run = next(repeated, run)
    return statistics_in(store.result_of(run.info.run_id))


def _methods(fit: TableFit | None) -> Values | None:
    return {(column,): fit.method_of(column) for column in fit.columns} if fit else None


def _learned(fit: TableFit | None) -> Values | None:
    if not fit:
        return None
    return {
        (row["column"], str(row["group"]) if row.get("group") is not None else None, key): value
        for row in describe_all(fit)
        for key, value in row.items()
        if key not in ("column", "group", "method", "reason")
    }


def _maps(fit: TableFit) -> list[Any]:
    """Return all that a fit learned, including the knots that `describe_all` only counts."""
    chains = [
        (block.columns, block.overall.to_json(), block.grouped and block.grouped.to_json())
        for block in fit.blocks
    ]
    return [chains, {column: fills.tolist() for column, fills in fit.fills.items()}]
