"""`ducknorm compare`: every method on the same folds, each as an MLflow run. Publishes nothing."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.pipeline import recording
from ducknorm.pipeline.reading import Reading, look
from ducknorm.pipeline.request import progress
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import Store
from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.evaluation.models import Model
from ducknorm.transforms.evaluation.scores import evaluate
from ducknorm.transforms.fitter import fit_batch
from ducknorm.transforms.methods import METHODS
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.selection.planner import make_plan
from ducknorm.transforms.spec import PLANNERS, Spec

_AS_CONFIGURED = "as configured"


def compare(config: Config, models: Sequence[Model]) -> list[dict[str, Any]]:
    """A row for each candidate and model, best first within a model."""
    if not config.settings.target:
        raise InputError(
            config.problem(
                "compare ranks methods by R², so it needs a target. Add `target: <column>`.",
                "target",
            )
        )
    reading = look(config)
    if not (sample := reading.scored_sample()) or not reading.recipe.specs:
        raise InputError(
            config.problem(
                " ".join(["there is nothing to compare.", *reading.warnings()]), "target"
            )
        )
    store, batch, board = Store(config.state, config.name), uuid.uuid4().hex[:8], []
    for model in models or [config.settings.evaluate.model]:
        rows = [
            _score(store, batch, reading, sample, model, label, recipe)
            for label, recipe in _candidates(reading.recipe)
        ]
        board += sorted(rows, key=lambda row: -row["r2"]["after"] if row["r2"] else float("inf"))
    return board


def _candidates(recipe: Recipe) -> Iterator[tuple[str, Recipe]]:
    written = [name for name in METHODS if name != "curve"] + [
        {"quantile": {"distribution": "uniform"}},
        *PLANNERS,
    ]
    plain = [
        replace(recipe, specs=dict.fromkeys(recipe.specs, Spec.parse(each)), target_spec=None)
        for each in written
    ]
    yield from (
        (str(Spec.parse(each)), candidate) for each, candidate in zip(written, plain, strict=True)
    )
    if recipe not in plain:
        yield _AS_CONFIGURED, recipe


def _score(
    store: Store,
    batch: str,
    reading: Reading,
    sample: Sample,
    model: Model,
    label: str,
    recipe: Recipe,
) -> dict[str, Any]:
    config = reading.config
    progress.get()(f"scoring {label} with {model}")
    row: dict[str, Any] = {
        "model": model,
        "method": label,
        "r2": None,
        "problem": None,
        "run_id": None,
        "tracking_uri": store.uri,
    }
    plan = make_plan(recipe, sample, model)
    try:  # a method that cannot take the data is shown with the reason, not dropped
        fit_batch(plan.recipe, sample.batch, sample.grouping)
    except InputError as error:
        return row | {
            "problem": config.variables.hide(str(error).splitlines()[0].partition(":")[0])
        }
    if not (scores := evaluate(recipe, sample, model, config.settings.evaluate.folds)):
        return row | {"problem": "the target varies in too few folds"}
    shown = (
        config
        if label == _AS_CONFIGURED
        else config.changed(
            normalize=next(iter(recipe.specs.values())).written(),
            columns={},
            normalize_target="none",
        )
    )
    recorder = Recorder(
        store,
        shown.changed(evaluate=config.filled()["evaluate"] | {"model": model}),
        "compare",
        f"{label} · {model}",
        locked=False,
    )
    changed = {} if label == _AS_CONFIGURED else {"normalize": label, "normalize_target": "none"}
    recording.log_setup(recorder, reading, model=model, **changed)
    methods = {
        column: "monotone" if spec.label.endswith("curve+zscore") else str(spec)
        for column, spec in plan.recipe.specs.items()
    }
    recording.log_methods(recorder, methods, reading.snapshot.rows, scores)
    recorder.log(tags={"ducknorm.comparison": batch})
    recorder.end("compared", scores.verdict())
    return row | {"r2": scores.to_json(), "run_id": recorder.id}
