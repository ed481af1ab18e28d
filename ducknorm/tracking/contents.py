"""What goes into a run's MLflow record."""

import json
from typing import Any

from ducknorm.config import yaml_text
from ducknorm.config.config import Config
from ducknorm.expectations.gx_runner import data_docs
from ducknorm.result import ResultJson, failed_checks, without_examples
from ducknorm.tracking.recorder import Recorder, key_names
from ducknorm.tracking.store import SUMMARY_FILE
from ducknorm.transforms.evaluation.scores import Scores
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse.source import Snapshot

BATCH_METRICS = ("rows_written", "rows_added", "rows_replaced", "rows_removed")
CHARTED_COLUMNS = 50
"""Later columns have their skew in columns.json only: MLflow's charts slow down."""


def log_setup(recorder: Recorder, snapshot: Snapshot, digest: str | None, **changed: Any) -> None:
    """Log the settings and the source. `changed` overrides parameters."""
    settings = recorder.config.settings
    params = {
        "normalize": settings.normalize,
        "normalize_target": settings.normalize_target,
        "model": settings.evaluate.model,
        "folds": settings.evaluate.folds,
        "task": settings.evaluate.task,
        "with": ", ".join(settings.evaluate.with_) or None,
        "source": snapshot.label,
        "target": settings.target,
        "by": ", ".join(settings.by) or None,
        "fit_where": settings.fit_where,
        "fill_missing": settings.fill_missing,
        "out_of_range": settings.policy.out_of_range,
        "on_invalid": settings.on_invalid,
    }
    recorder.log({key: value for key, value in (params | changed).items() if value is not None})
    if digest:
        recorder.dataset(snapshot.label, digest, snapshot.rows, snapshot.types)


def log_methods(
    recorder: Recorder, methods: dict[str, str], rows: int, scores: Scores | None
) -> None:
    keys = key_names(methods)
    params = {f"method.{keys[column]}": method for column, method in methods.items()}
    recorder.log(params, (scores.metrics() if scores else {}) | {"rows": rows})


def log_findings(
    recorder: Recorder,
    result: ResultJson,
    scores: Scores | None,
    records: list[dict[str, Any]],
    guard_statistics: list[dict[str, Any]],
) -> None:
    """Log the methods, the columns' statistics, the checks, and Great Expectations' `records`."""
    keys = key_names(result["columns"])
    methods: dict[str, str] = {}
    metrics: dict[str, float | None] = {}
    table = []
    for i, (column, facts) in enumerate(result["columns"].items()):
        methods[column] = "monotone" if facts["method"] == "monotone" else facts["description"]
        sides = ("before", "after")
        flat = {f"{key}_{side}": value for side in sides for key, value in facts[side].items()}
        table.append(
            {"column": column, "method": methods[column], "reason": facts["reason"]} | flat
        )
        if i < CHARTED_COLUMNS:
            metrics |= {f"skew_{side}/{keys[column]}": facts[side].get("skew") for side in sides}
    log_methods(recorder, methods, result["rows"], scores)
    blocks = [check.blocks for check in failed_checks(result)]
    metrics |= {"checks_failed": blocks.count(True), "checks_warned": blocks.count(False)}
    batch = result["batch"] or {}
    metrics |= {key: count for key, count in batch.items() if key in BATCH_METRICS}
    recorder.log({"range": f"{batch['column']} {batch['range']}"} if batch else {}, metrics)
    if subject := _subject(result, recorder.trial):
        recorder.set_subject(subject)
    recorder.tables({"columns.json": table, "guard_statistics.json": guard_statistics})
    record = {
        key: [item for each in records for item in each[key]] for key in ("suites", "results")
    }
    hidden = recorder.config.variables.hide_in(record)
    files: dict[str, Any] = {f"expectations/{key}.json": hidden[key] for key in hidden}
    if recorder.config.settings.data_docs:
        files |= {f"data_docs/{file}": page for file, page in data_docs(hidden).items()}
    recorder.files(files)


def _subject(result: ResultJson, trial: bool) -> str | None:
    """Return what says more than the method in a run's name. A trial is known by its overrides."""
    if trial:
        return None
    if check := next((check for check in failed_checks(result) if check.blocks), None):
        return f"{check.name} of {check.column}" if check.column else check.name
    batch = result["batch"]
    return f"batch {batch['column']} {batch['range']}" if batch else None


def pinned_yaml(config: Config, fit: TableFit, scores: Scores | None) -> str:
    """Return the config with every chosen method written out, so that nothing is left to choose."""
    filled = config.filled()
    filled["evaluate"] |= {"task": scores.task} if scores else {}
    chosen = {column: choice["method"] for column, choice in fit.choices.items()}
    if fit.target_column in chosen:
        filled["normalize_target"] = chosen.pop(fit.target_column)
    folded = {column.lower() for column in chosen}
    named = {key: spec for key, spec in filled["columns"].items() if key.lower() not in folded}
    return yaml_text.dump(filled | {"columns": named | chosen})


def result_file(result: ResultJson) -> dict[str, str]:
    return {SUMMARY_FILE: json.dumps(without_examples(result), ensure_ascii=False)}
