"""What goes into a run's MLflow record."""

import json
from typing import Any

from ducknorm.config import yaml_text
from ducknorm.config.config import Config
from ducknorm.expectations.gx_runner import data_docs
from ducknorm.pipeline.reading import Reading
from ducknorm.result import Outcome, Summary
from ducknorm.tracking.recorder import Recorder, key_names
from ducknorm.transforms.evaluation.scores import Scores
from ducknorm.transforms.table_fit import TableFit

CHARTED_COLUMNS = 50
"""Later columns have their statistics in columns.json only: MLflow's charts slow down."""


def log_setup(recorder: Recorder, reading: Reading, **changed: Any) -> None:
    """The parameters that runs and `compare`'s candidates share."""
    config, snapshot = reading.config, reading.snapshot
    settings, evaluate = config.settings, config.settings.evaluate
    params = {
        "normalize": settings.normalize,
        "normalize_target": settings.normalize_target,
        "model": evaluate.model,
        "folds": evaluate.folds,
        "source": snapshot.label,
        "target": settings.target,
        "by": ", ".join(settings.by) or None,
        "fit_where": settings.fit_where,
        "out_of_range": settings.policy.out_of_range,
        "on_invalid": settings.on_invalid,
    }
    recorder.log({key: value for key, value in (params | changed).items() if value is not None})
    recorder.dataset(snapshot.label, reading.digest, snapshot.rows, snapshot.types)


def log_methods(
    recorder: Recorder, methods: dict[str, str], rows: int, scores: Scores | None
) -> None:
    keys = key_names(methods)
    params = {f"method.{keys[column]}": method for column, method in methods.items()}
    recorder.log(params, (scores.metrics() if scores else {}) | {"rows": rows})


def log_findings(recorder: Recorder, outcome: Outcome, record: dict[str, Any]) -> None:
    columns, keys = outcome.columns, key_names(outcome.columns)
    methods = {
        c: facts["method"] if facts["method"] == "monotone" else facts["description"]
        for c, facts in columns.items()
    }
    log_methods(recorder, methods, outcome.rows, outcome.scores)
    flat = {
        column: {
            f"{key}_{side}": value
            for side in ("before", "after")
            for key, value in facts[side].items()
        }
        for column, facts in columns.items()
    }
    charted = {
        f"{key}/{keys[c]}": value
        for c in list(flat)[:CHARTED_COLUMNS]
        for key, value in flat[c].items()
    }
    failed = [check for check in outcome.checks if not check.passed]
    blocking = sum(check.blocks for check in failed)
    recorder.log(
        metrics=charted | {"checks_failed": blocking, "checks_warned": len(failed) - blocking}
    )
    recorder.table(
        "columns.json",
        [
            {"column": c, "method": methods[c], "reason": columns[c]["reason"]} | flat[c]
            for c in columns
        ],
    )
    hidden = recorder.config.variables.hide_in(record)
    files: dict[str, Any] = {
        "expectations/suites.json": hidden["suites"],
        "expectations/results.json": hidden["results"],
    }
    if recorder.config.settings.data_docs:
        files |= {f"data_docs/{file}": page for file, page in data_docs(hidden).items()}
    recorder.files(files)


def pinned_yaml(config: Config, fit: TableFit) -> str:
    """The config with every chosen method written out, so that nothing is left to choose."""
    filled = config.filled()
    chosen = {column: choice["method"] for column, choice in fit.choices.items()}
    if fit.target_column in chosen:
        filled["normalize_target"] = chosen.pop(fit.target_column)
    folded = {column.lower() for column in chosen}
    named = {
        selector: spec
        for selector, spec in filled["columns"].items()
        if selector.lower() not in folded
    }
    return yaml_text.dump(filled | {"columns": named | chosen})


def as_json(summary: Summary) -> str:
    return json.dumps(summary, ensure_ascii=False)


def shareable(config: Config, outcome: Outcome) -> Summary:
    """The summary without secrets.

    Its addresses stay whole, since they are there to be followed.
    """
    summary = outcome.summary()
    verbatim = {
        key: summary[key]
        for key in ("status", "name", "run_id", "tracking_uri", "model_uri", "report")
    }
    return config.variables.hide_in(summary) | verbatim
