"""Comparing what two runs recorded, for `diff` and the report."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_jsonable_python

from ducknorm.config import yaml_text
from ducknorm.config.schema import Settings
from ducknorm.result import ResultJson
from ducknorm.tracking.recorder import COMMAND
from ducknorm.tracking.store import CONFIG_FILE, STATUS

Values = dict[tuple[str | None, ...], Any]
"""Values by their place, such as (column, statistic)."""

PUBLISHED = f"tags.`{STATUS}` = 'published' AND tags.`{COMMAND}` = 'run'"
_STATISTICS = ("missing", "mean", "sd", "min", "max")
_ROUNDING = 1e-9  # sums over the same rows in another order differ by less, relatively


def settings_in(text: bytes | None) -> dict[str, Any] | None:
    """Return a logged config's settings, with defaults for those that its release lacked."""
    if not text:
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
    """Return a row for each setting that differs."""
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


def statistics_in(result: ResultJson | None) -> Values | None:
    """Return the statistics of the source's columns, if the run got as far as measuring them."""
    if not result or not result["columns"]:
        return None
    return {
        (column, statistic): facts["before"].get(statistic)
        for column, facts in result["columns"].items()
        for statistic in _STATISTICS
    }


def methods_in(result: ResultJson) -> Values | None:
    """Return each column's method, if the run got as far as having any."""
    return {(column,): facts["method"] for column, facts in result["columns"].items()} or None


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
