"""A model version's description: what changed from the version before, or else what the fit is."""

from collections import Counter
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from ducknorm.errors import counted
from ducknorm.report.markdown import escaped
from ducknorm.result import figure
from ducknorm.tracking.changes import Side, changes, setting_changes
from ducknorm.tracking.store import Store, if_present

_MOST_ITEMS = 5
_LONGEST_ITEM = 120
_MOST_CHARACTERS = 5000  # all that MLflow holds


def describe_version(store: Store, version: ModelVersion) -> None:
    """Give the version a description, unless it has one. It reads summaries, and no fit."""
    if version.description or not (side := _side(store, version)):
        return
    number = int(version.version)
    earlier = _side(store, store.version(number - 1)) if number > 1 else None
    lines = _what_changed(earlier, side, number - 1) if earlier else _what_it_is(side)
    text = "\n\n".join(map(escaped, lines))[:_MOST_CHARACTERS]
    with if_present():
        store.client.update_model_version(store.name, version.version, text)


def _side(store: Store, version: ModelVersion | None) -> Side | None:
    run = store.run(version.run_id) if version and version.run_id else None
    side = Side(store, run) if run else None
    return side if side and side.result else None


def _what_it_is(side: Side) -> list[str]:
    assert side.result
    counts = Counter(side.method_names.values())
    methods = [f"{method} on {counted(count, 'column')}" for method, count in counts.most_common()]
    source = f"{counted(side.result['rows'], 'row')} of {side.result['source']}"
    lines = [f"A fit for {source}: {_some(methods)}."]
    if r2 := side.result["r2"]:
        lines.append(f"R² {r2['before']:.3f} before, {r2['after']:.3f} after.")
    return lines


def _what_changed(a: Side, b: Side, earlier_number: int) -> list[str]:
    assert a.result and b.result
    settings = setting_changes(a.settings, b.settings) or []
    methods = changes(a.method_names, b.method_names, "column") or []
    parts = {
        "Config": [f"{row['key']} {_arrow(row)}" for row in settings],
        "Methods": [f"{row['column']} {_arrow(row)}" for row in methods],
        "Data": _data_changes(a, b),
    }
    lines = [f"{title}: {_some(items)}." for title, items in parts.items() if items]
    lines = lines or ["Refitted, with the same config, methods and data."]
    if a.result["r2"] and b.result["r2"]:
        lines.append(f"R² {a.result['r2']['after']:.3f} → {b.result['r2']['after']:.3f}.")
    return [f"Since version {earlier_number}. {lines[0]}", *lines[1:]]


def _data_changes(a: Side, b: Side) -> list[str]:
    assert a.result and b.result
    if a.digest and a.digest == b.digest:
        return []
    rows = a.result["rows"], b.result["rows"]
    items = [f"rows {rows[0]:,} → {rows[1]:,}"] if rows[0] != rows[1] else []
    moved = changes(a.statistics, b.statistics, "column", "statistic") or []
    means = [row for row in moved if row["statistic"] == "mean"]
    items += [f"mean of {row['column']} {_arrow(row)}" for row in means]
    return items or ["other values, with the same rows and means"]


def _arrow(row: dict[str, Any]) -> str:
    values = row["a"], row["b"]
    return " → ".join(
        figure(value) if value is None or isinstance(value, float) else str(value)
        for value in values
    )


def _some(items: list[str]) -> str:
    shown = "; ".join(
        item if len(item) <= _LONGEST_ITEM else f"{item[:_LONGEST_ITEM]}…"
        for item in items[:_MOST_ITEMS]
    )
    return f"{shown}; and {len(items) - _MOST_ITEMS:,} more" if len(items) > _MOST_ITEMS else shown
