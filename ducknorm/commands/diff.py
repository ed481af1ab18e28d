"""`ducknorm diff`: what differs between two model versions or runs."""

import re
from dataclasses import asdict
from itertools import islice
from typing import Any

from mlflow.entities import Run

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.steps.find_published import mend_after_kill
from ducknorm.tracking.changes import PUBLISHED, Side, all_changes
from ducknorm.tracking.run_facts import RunFacts, existing_store
from ducknorm.tracking.store import Store

_VERSION = re.compile(r"v(\d{1,9})|(\d{1,7})", re.ASCII)  # history shows 8 characters of a run id


def diff(config: Config, first: str | None = None, second: str | None = None) -> dict[str, Any]:
    """Return the changes from one version or run to another. A part that one lacks is None."""
    store = existing_store(config)
    mend_after_kill(config)
    a, b = (Side(store, run) for run in _pair(store, first, second))
    sides = {
        "a": asdict(RunFacts.of(store, a.run)) | {"source": a.source},
        "b": asdict(RunFacts.of(store, b.run)) | {"source": b.source},
    }
    return {"name": config.name} | sides | all_changes(a, b)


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
