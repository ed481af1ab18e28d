"""`ducknorm compare`: every method on the same folds, each as an MLflow run. Publishes nothing."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.runtime.progress import say
from ducknorm.steps.profile_rows import Profile, SampledSource, profile_read_only
from ducknorm.tracking import contents
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import Store
from ducknorm.transforms.evaluation.models import Model
from ducknorm.transforms.evaluation.scores import evaluate
from ducknorm.transforms.fit_table import fit_table
from ducknorm.transforms.methods import METHODS
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.spec import PLANNERS, Spec

_UNIFORM = {"quantile": {"distribution": "uniform"}}
_METHODS = [*(name for name in METHODS if name != "curve"), _UNIFORM, *PLANNERS]


def compare(config: Config, models: Sequence[Model]) -> list[dict[str, Any]]:
    """Return a row for each candidate and model, best first within a model."""
    if not config.settings.target:
        message = "compare ranks methods by R², so it needs a target. Add `target: <column>`."
        raise InputError(config.problem(message, "target"))
    profile = profile_read_only(config)
    if not profile.samples.scored or not profile.recipe.specs:
        message = " ".join(["there is nothing to compare.", *profile.warnings])
        raise InputError(config.problem(message, "target"))
    candidates: list[Spec | None] = [Spec.parse(method) for method in _METHODS]
    if all(_with_method(profile.recipe, spec) != profile.recipe for spec in candidates):
        candidates.append(None)
    store = Store(config.state, config.name)
    comparison = uuid.uuid4().hex[:8]
    board = []
    for model in models or [config.settings.evaluate.model]:
        rows = [_score(store, comparison, profile, model, spec) for spec in candidates]
        board += sorted(rows, key=lambda row: -row["r2"]["after"] if row["r2"] else float("inf"))
    return board


def _with_method(recipe: Recipe, spec: Spec | None) -> Recipe:
    """Give every feature this method. None leaves the recipe as configured."""
    if spec is None:
        return recipe
    return replace(recipe, specs=dict.fromkeys(recipe.specs, spec), target_spec=None)


def _score(
    store: Store, comparison: str, profile: Profile, model: Model, spec: Spec | None
) -> dict[str, Any]:
    """Score one candidate, and log it as a run."""
    assert profile.samples.scored
    config, snapshot = profile.source.config, profile.source.snapshot
    label = str(spec or "as configured")
    say(f"scoring {label} with {model}")
    row: dict[str, Any] = {"model": model, "method": label, "tracking_uri": store.uri}
    row |= dict.fromkeys(("r2", "problem", "run_id"))
    recipe = replace(_with_method(profile.recipe, spec), model=model)
    try:  # a method that cannot take the data is shown with the reason, not dropped
        learned = fit_table(recipe, SampledSource(profile))
    except InputError as error:
        cause = str(error).splitlines()[0].partition(":")[0]
        return row | {"problem": config.variables.hide(cause)}
    scores = evaluate(recipe, profile.samples.scored, model, config.settings.evaluate.folds)
    if not scores:
        return row | {"problem": "the target varies in too few folds"}
    shown = config.changed(evaluate=config.filled()["evaluate"] | {"model": model})
    params = {}
    if spec:
        shown = shown.changed(normalize=spec.written(), columns={}, normalize_target="none")
        params = {"normalize": label, "normalize_target": "none"}
    recorder = Recorder(store, shown, "compare", f"{label} · {model}", locked=False)
    contents.log_setup(recorder, snapshot, profile.digest, model=model, **params)
    curved = [c for c in learned.fit.columns if learned.fit.method_of(c) == "monotone"]
    methods = dict.fromkeys(recipe.specs, "none")
    methods |= {c: learned.fit.description_of(c) for c in methods if c in learned.fit.places}
    contents.log_methods(
        recorder, methods | dict.fromkeys(curved, "monotone"), snapshot.rows, scores
    )
    recorder.log(tags={"ducknorm.comparison": comparison})
    recorder.end("compared", scores.verdict())
    return row | {"r2": scores.to_json(), "run_id": recorder.id}
