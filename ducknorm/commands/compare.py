"""`ducknorm compare`: every method on the same folds, as nested MLflow runs. Publishes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.runtime.progress import say
from ducknorm.steps.profile_rows import Profile, SampledSource, profile_read_only
from ducknorm.tracking import contents
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import Store
from ducknorm.transforms.evaluation.models import Model
from ducknorm.transforms.evaluation.scores import Scores, evaluate
from ducknorm.transforms.fit_table import fit_table
from ducknorm.transforms.methods import METHODS
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.spec import PLANNERS, Spec

_UNIFORM = {"quantile": {"distribution": "uniform"}}
_METHODS = [*(name for name in METHODS if name != "curve"), _UNIFORM, *PLANNERS]


@dataclass(frozen=True)
class Candidate:
    """One method under one model, with its scores or the reason that it has none."""

    spec: Spec | None
    """None stands for the methods as configured."""
    model: Model
    scores: Scores | None = None
    methods: tuple[tuple[str, str], ...] = ()
    """Each column, with what was fitted to it."""
    problem: str | None = None

    @property
    def label(self) -> str:
        return str(self.spec or "as configured")

    @property
    def name(self) -> str:
        return f"{self.label} · {self.model}"

    @property
    def r2(self) -> float:
        return self.scores.after if self.scores else float("-inf")


def compare(config: Config, models: Sequence[Model]) -> list[dict[str, Any]]:
    """Return a row for each candidate and model, best first within a model."""
    if not config.settings.target:
        message = "compare ranks methods by R², so it needs a target. Add `target: <column>`."
        raise InputError(config.problem(message, "target"))
    profile = profile_read_only(config)
    if not profile.samples.scored or not profile.recipe.specs:
        message = " ".join(["there is nothing to compare.", *profile.warnings])
        raise InputError(config.problem(message, "target"))
    specs: list[Spec | None] = [Spec.parse(method) for method in _METHODS]
    if all(_with_method(profile.recipe, spec) != profile.recipe for spec in specs):
        specs.append(None)
    store = Store(config.state, config.name)
    board = []
    for model in dict.fromkeys(models or [config.settings.evaluate.model]):
        candidates = [_score(profile, model, spec) for spec in specs]
        board += sorted(candidates, key=lambda candidate: -candidate.r2)
    run_ids = _log_comparison(store, profile, [each for each in board if each.scores])
    return [
        {
            "model": candidate.model,
            "method": candidate.label,
            "tracking_uri": store.uri,
            "r2": candidate.scores.to_json() if candidate.scores else None,
            "problem": candidate.problem,
            "run_id": run_ids.get(candidate.name),
        }
        for candidate in board
    ]


def _with_method(recipe: Recipe, spec: Spec | None) -> Recipe:
    """Give every feature this method. None leaves the recipe as configured."""
    if spec is None:
        return recipe
    return replace(recipe, specs=dict.fromkeys(recipe.specs, spec), target_spec=None)


def _score(profile: Profile, model: Model, spec: Spec | None) -> Candidate:
    assert profile.samples.scored
    config = profile.source.config
    candidate = Candidate(spec, model)
    say(f"scoring {candidate.label} with {model}")
    recipe = replace(_with_method(profile.recipe, spec), model=model)
    try:  # a method that cannot take the data is shown with the reason, not dropped
        fit = fit_table(recipe, SampledSource(profile)).fit
    except InputError as error:
        cause = str(error).splitlines()[0].partition(":")[0]
        return replace(candidate, problem=config.variables.hide(cause))
    scores = evaluate(recipe, profile.samples.scored, model, config.settings.evaluate.folds)
    if not scores:
        return replace(candidate, problem="the target varies in too few folds")
    methods = dict.fromkeys(recipe.specs, "none")
    methods |= {column: fit.description_of(column) for column in methods if column in fit.places}
    methods |= {column: "monotone" for column in fit.columns if fit.method_of(column) == "monotone"}
    return replace(candidate, scores=scores, methods=tuple(methods.items()))


def _log_comparison(store: Store, profile: Profile, scored: list[Candidate]) -> dict[str, str]:
    """Log a parent with the best one's figures, and nest each under it. Returns ids by name."""
    if not scored:
        return {}
    say("logging")
    best = max(scored, key=lambda candidate: candidate.r2)
    parent = _log(store, profile, best, f"compare · best: {best.name}")
    # MLflow lists the newest first.
    return {each.name: _log(store, profile, each, each.name, parent) for each in reversed(scored)}


def _log(
    store: Store, profile: Profile, candidate: Candidate, name: str, parent: str | None = None
) -> str:
    """Log a candidate as a run that `--from-run` can repeat, and return the run's id."""
    assert candidate.scores
    config, snapshot = profile.source.config, profile.source.snapshot
    shown = config.changed(evaluate=config.filled()["evaluate"] | {"model": candidate.model})
    params = {}
    if spec := candidate.spec:
        shown = shown.changed(normalize=spec.written(), columns={}, normalize_target="none")
        params = {"normalize": candidate.label, "normalize_target": "none"}
    recorder = Recorder(store, shown, "compare", name, locked=False, parent=parent)
    contents.log_setup(recorder, snapshot, profile.digest, model=candidate.model, **params)
    contents.log_methods(recorder, dict(candidate.methods), snapshot.rows, candidate.scores)
    recorder.end("compared", candidate.scores.verdict())
    return recorder.id
