"""`ducknorm diff`: what differs between two model versions or runs."""

import math
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any, Self

from mlflow.entities import Dataset, Run
from pydantic_core import to_jsonable_python

from ducknorm.config import yaml_text
from ducknorm.config.config import Config
from ducknorm.config.schema import Settings
from ducknorm.errors import InputError
from ducknorm.steps.find_published import mend_after_kill
from ducknorm.tracking.recorder import COMMAND
from ducknorm.tracking.run_facts import RunFacts, existing_store, model_run
from ducknorm.tracking.store import CONFIG_FILE, STATUS, Store
from ducknorm.transforms.describe import describe_all
from ducknorm.transforms.table_fit import TableFit

Values = dict[tuple[str | None, ...], Any]
"""Values by their place, such as (column, statistic)."""

_VERSION = re.compile(r"v(\d{1,9})|(\d{1,7})", re.ASCII)  # history shows 8 characters of a run id
_PUBLISHED = f"tags.`{STATUS}` = 'published' AND tags.`{COMMAND}` = 'run'"
_STATISTICS = ("missing", "mean", "sd", "min", "max")
_ROUNDING = 1e-9  # sums over the same rows in another order differ by less, relatively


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
            settings=_settings(store, run),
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
        "config": _setting_changes(a.settings, b.settings),
        "methods": _changes(_methods(a.fit), _methods(b.fit), "column"),
        "learned": _changes(_learned(a.fit), _learned(b.fit), "column", "group", "value"),
        "same_fit": _maps(a.fit) == _maps(b.fit) if a.fit and b.fit else None,
        "data": _changes(a.statistics, b.statistics, "column", "statistic"),
        "same_data": same_data,
    }


def _pair(store: Store, first: str | None, second: str | None) -> tuple[Run, Run]:
    if first is not None:
        return _named(store, first), _named(store, second)
    published = list(islice(store.runs(_PUBLISHED, page_size=2), 2))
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


def _settings(store: Store, run: Run) -> dict[str, Any] | None:
    """Return a run's settings. Those that its release did not have yet take their defaults."""
    if not (text := store.artifact(run.info.run_id, CONFIG_FILE)):
        return None
    defaults = {
        key: field.get_default(call_default_factory=True)
        for key, field in Settings.model_fields.items()
        if not field.is_required()
    }
    logged, _ = yaml_text.parse(text.decode(), CONFIG_FILE)
    return _over(_plain(defaults), logged)


def _over(default: Any, logged: Any) -> Any:
    if isinstance(default, dict) and isinstance(logged, dict):
        return default | {key: _over(default.get(key), value) for key, value in logged.items()}
    return logged


def _setting_changes(
    a: dict[str, Any] | None, b: dict[str, Any] | None
) -> list[dict[str, Any]] | None:
    if a is None or b is None:
        return None
    return [
        {"key": ".".join(path), "a": _plain(before), "b": _plain(after)}
        for path, before, after in _leaves(a, b)
        if before != after
    ]


def _leaves(a: Any, b: Any, *path: str) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Yield each key's path and its two values, going as deep as both are mappings."""
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from _leaves(a.get(key), b.get(key), *path, str(key))
    else:
        yield path, a, b


def _statistics(store: Store, run: Run) -> Values | None:
    """Return the source's statistics. An unchanged run has those of the run that it repeated."""
    if run.data.tags.get(STATUS) == "unchanged" and (dataset := _dataset(run)):
        earlier = store.runs(f"{_PUBLISHED} AND attributes.start_time <= {run.info.start_time}")
        repeated = (each for each in earlier if _dataset(each) == dataset)
        run = next(repeated, run)
    result = store.result_of(run.info.run_id)
    if not result or not result["columns"]:
        return None
    return {
        (column, statistic): facts["before"].get(statistic)
        for column, facts in result["columns"].items()
        for statistic in _STATISTICS
    }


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


def _changes(a: Values | None, b: Values | None, *labels: str) -> list[dict[str, Any]] | None:
    """Return a row for each value that differs, with its place under `labels`."""
    if a is None or b is None:
        return None
    rows = []
    for place in a | b:
        pair = {"a": _plain(a.get(place)), "b": _plain(b.get(place))}
        if not _same(pair["a"], pair["b"]):
            rows.append(dict(zip(labels, place, strict=True)) | pair)
    return rows


def _plain(value: Any) -> Any:
    """Return a value as JSON can hold it."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return to_jsonable_python(value, fallback=str, inf_nan_mode="strings")


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=_ROUNDING)
    return a == b
