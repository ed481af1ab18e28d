"""Deciding what a run takes from earlier ones: a whole fit, `auto`'s choices, or nothing."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from ducknorm.config.config import Config
from ducknorm.errors import InputError, listed
from ducknorm.steps.find_published import Published
from ducknorm.steps.open_source import Source, given_fit
from ducknorm.steps.open_workspace import Workspace
from ducknorm.tracking.logged_run import REUSED, TASK, LoggedRun
from ducknorm.transforms.evaluation.classes import Task
from ducknorm.transforms.mismatch import mismatches
from ducknorm.transforms.predictions import target_fit
from ducknorm.transforms.recipe import make_recipe
from ducknorm.transforms.selection.choice import ONE_SCALE
from ducknorm.transforms.table_fit import TableFit


class Reuse(Enum):
    NOTHING = auto()
    CHOICES = auto()
    FIT_UNLESS_DRIFTED = auto()
    FIT = auto()


@dataclass(frozen=True)
class Basis:
    reuse: Reuse
    fit: TableFit | None = None
    earlier: LoggedRun | None = None
    """The run whose registered model may serve this one too."""
    notes: tuple[str, ...] = ()
    pinned: bool = False
    narrowed: TableFit | None = None
    """The part of the fit to apply, where that is not all of it."""
    task: Task | None = None
    """What the published pipeline takes its target for."""

    @property
    def frozen_fit(self) -> TableFit | None:
        """The fit, if it is to be applied as it is."""
        return (self.narrowed or self.fit) if self.reuse is Reuse.FIT else None


def choose_basis(workspace: Workspace, source: Source, published: Published) -> Basis:
    """Pick the fit to build on, and how much of it to reuse. A frozen fit is never relearned."""
    request, last = workspace.request, published.last
    basis = _choose(workspace, source, published)
    if request.inverse_target and basis.fit:
        return replace(basis, narrowed=target_fit(basis.fit))
    if not last or request.rechoose or request.command == "apply":
        return basis
    was_detected = _same_target(last, request.config) and not last.param("task")
    notes = (*basis.notes, *_upgrade_advice(basis, last))
    return replace(basis, task=last.task if was_detected else None, notes=notes)


def _upgrade_advice(basis: Basis, last: LoggedRun) -> list[str]:
    """Say what `--rechoose` would bring, in the run that follows one of the first release."""
    choices = basis.fit.choices if basis.fit and not last.tag(TASK) else {}
    unscaled = [column for column, made in choices.items() if not made.get(ONE_SCALE)]
    advice = (
        f"The published meaning of {listed(unscaled)} is kept. --rechoose would give each mean 0, "
        "sd 1 and safer tails, which suits more models. Retrain yours after it."
    )
    return [advice] if unscaled else []


def _choose(workspace: Workspace, source: Source, published: Published) -> Basis:
    request, config, store = workspace.request, workspace.config, workspace.store
    last = published.last
    if config.settings.fit and not request.version:
        note = f"Nothing was learned from these rows: the fit is {config.settings.fit}."
        return Basis(Reuse.FIT, given_fit(config), last, (note,))
    if request.command == "apply" or request.version:
        version, _ = store.registered_fit(request.version)
        earlier = LoggedRun.find(store, version.run_id)
        return _building_on(earlier, Reuse.FIT, config, pinned=request.command == "run")
    if request.rechoose:
        return Basis(Reuse.NOTHING)
    if request.refit:
        return _building_on(
            last if last and _same_goal(last, config) else None, Reuse.CHOICES, config
        )
    pinned = bool(last and last.pinned_under)
    frozen = pinned or config.settings.refit == "never"
    if request.from_run and (request.trial or not frozen):
        return _repeating(LoggedRun.find(store, request.from_run), config)
    if frozen and (published.in_output or last or store.version(None)):
        if not (problem := _frozen_problem(source, last)):
            return _building_on(last, Reuse.FIT, config, pinned)
        if not request.trial:
            cause = "is pinned by a rollback" if pinned else "is frozen by `refit: never`"
            raise InputError(config.problem(f"the fit {cause}, but {problem}"))
        return Basis(Reuse.NOTHING, notes=("This trial learned its own fit.",))
    on_drift = config.settings.refit == "on_drift"
    if last and last.fit and last.learned_as(config):
        return _building_on(last, Reuse.FIT_UNLESS_DRIFTED if on_drift else Reuse.CHOICES, config)
    if on_drift and (last or published.in_output):
        cause = "the config now asks for another fit" if last and last.fit else "the fit is gone"
        return Basis(Reuse.NOTHING, notes=(f"Refitted, because {cause}.",))
    return Basis(Reuse.NOTHING)


def _building_on(
    earlier: LoggedRun | None, reuse: Reuse, config: Config, pinned: bool = False
) -> Basis:
    if not earlier or not earlier.fit:
        return Basis(Reuse.NOTHING)
    fit = replace(earlier.fit, policy=config.settings.policy)
    fit = fit.with_codes(config.settings.missing_values)
    if reuse is not Reuse.FIT:
        return Basis(reuse, fit, earlier)
    note = f"Nothing was learned from these rows: the fit is {earlier.fit_label}."
    if pinned:
        note = f"The fit is pinned by a rollback, to what {earlier.fit_label} learned."
        note += "" if config.settings.refit == "never" else " --refit ends the pin."
    if (earlier.fit.policy, earlier.fit.missing_values) != (fit.policy, fit.missing_values):
        note += " Today's missing_values, out_of_range and on_invalid replace its own."
    return Basis(reuse, fit, earlier, (note,), pinned)


def _same_target(last: LoggedRun, config: Config) -> bool:
    return (last.param("target") or "").lower() == (config.settings.target or "").lower()


def _same_goal(last: LoggedRun, config: Config) -> bool:
    """Tell whether `auto` chose for the target, task and model that the config has now."""
    asked = config.settings.evaluate
    same_model = last.param("model") == asked.model and asked.task in (None, last.task)
    return last.learned_as(config) or (_same_target(last, config) and same_model)


def _repeating(run: LoggedRun | None, config: Config) -> Basis:
    if run and not run.fit:  # it was `unchanged`
        run = LoggedRun.find(run.store, run.model_run)
    if not run or not run.learned_as(config):
        return Basis(Reuse.NOTHING)
    return _building_on(run, Reuse.FIT if run.tag(REUSED) else Reuse.CHOICES, config)


def _frozen_problem(source: Source, last: LoggedRun | None) -> str | None:
    """Say why the published fit cannot serve the config, and what to do."""
    config, snapshot = source.config, source.snapshot
    if not last or not last.fit:
        return (
            f"MLflow at {config.state.tracking_uri} no longer holds it. Restore the state folder, "
            "name an exported copy under `fit:`, or learn a new one with --refit."
        )
    if last.learned_as(config) or last.pinned_under == config.learning_digest():
        return None
    kinds = {**snapshot.kinds, **last.fit.inputs}
    recipe = make_recipe(config.settings.fit_options, kinds, snapshot.keys, config.origin.locate)
    asked = mismatches(recipe, last.fit, config.settings.columns)
    if config.variables.hide(config.settings.fit_where or "") != (last.param("fit_where") or ""):
        asked.append("another fit_where")
    if not asked:
        return None
    return (
        f"the config now asks for {', '.join(asked[:5])}. Undo the edit, or learn a new fit with "
        "--refit (which keeps auto's choices) or --rechoose."
    )
