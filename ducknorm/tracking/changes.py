"""What differs between the records of two runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mlflow.entities import Dataset, Run
from pydantic_core import to_jsonable_python

from ducknorm.config import yaml_text
from ducknorm.config.schema import Settings
from ducknorm.result import ResultJson
from ducknorm.tracking.run_facts import model_run
from ducknorm.tracking.store import COMMAND, CONFIG_FILE, STATUS, Store
from ducknorm.transforms.describe import describe_all
from ducknorm.transforms.table_fit import TableFit

Values = dict[tuple[str | None, ...], Any]
"""Values by their place, such as (column, statistic)."""

PUBLISHED = f"tags.`{STATUS}` = 'published' AND tags.`{COMMAND}` = 'run'"
_STATISTICS = ("missing", "mean", "sd", "min", "max")
_ROUNDING = 1e-9  # sums over the same rows in another order differ by less, relatively


@dataclass(frozen=True)
class Side:
    """What one run recorded, read when first asked for. A part that it did not record is None."""

    store: Store
    run: Run

    @cached_property
    def result(self) -> ResultJson | None:
        return self.store.result_of(self.run.info.run_id)

    @cached_property
    def settings(self) -> dict[str, Any] | None:
        return _settings(self.store, self.run)

    @cached_property
    def fit(self) -> TableFit | None:
        fitted_in = model_run(self.run)
        return self.store.fit_of(fitted_in) if self.store.run(fitted_in) else None

    @cached_property
    def statistics(self) -> Values | None:
        return _statistics(self.store, self.run)

    @property
    def method_names(self) -> Values:
        """Each column's method as the summary has it, which spares reading a large fit."""
        columns = self.result["columns"] if self.result else {}
        return {(column,): facts["method"] for column, facts in columns.items()}

    @property
    def source(self) -> str | None:
        dataset = _dataset(self.run)
        return dataset.name if dataset else None

    @property
    def digest(self) -> str | None:
        dataset = _dataset(self.run)
        return dataset.digest if dataset else None


def all_changes(a: Side, b: Side) -> dict[str, Any]:
    """Return the changes in each part. A part that one side lacks is None."""
    return {
        "config": setting_changes(a.settings, b.settings),
        "methods": changes(_methods(a.fit), _methods(b.fit), "column"),
        "learned": changes(_learned(a.fit), _learned(b.fit), "column", "group", "value"),
        "same_fit": _maps(a.fit) == _maps(b.fit) if a.fit and b.fit else None,
        "data": changes(a.statistics, b.statistics, "column", "statistic"),
        "same_data": a.digest == b.digest if a.digest and b.digest else None,
    }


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


def setting_changes(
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
        earlier = store.runs(f"{PUBLISHED} AND attributes.start_time <= {run.info.start_time}")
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


def changes(a: Values | None, b: Values | None, *labels: str) -> list[dict[str, Any]] | None:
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
