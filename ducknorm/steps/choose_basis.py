"""Deciding what a run takes from earlier ones: a whole fit, `auto`'s choices, or nothing."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.steps.find_published import Published
from ducknorm.steps.open_source import Source, given_fit
from ducknorm.steps.open_workspace import Workspace
from ducknorm.tracking.logged_run import REUSED, LoggedRun
from ducknorm.transforms.evaluation.classes import Task
from ducknorm.transforms.mismatch import mismatches
from ducknorm.transforms.predictions import target_fit
from ducknorm.transforms.recipe import make_recipe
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

    @property
    def frozen_fit(self) -> TableFit | None:
        """The fit, if it is to be applied as it is."""
        return (self.narrowed or self.fit) if self.reuse is Reuse.FIT else None

    @property
    def task(self) -> Task | None:
        """What the earlier run took the target for."""
        return self.earlier.task if self.earlier else None


def choose_basis(workspace: Workspace, source: Source, published: Published) -> Basis:
    """Pick the fit to build on, and how much of it to reuse. A frozen fit is never relearned."""
    basis = _choose(workspace, source, published)
    if workspace.request.inverse_target and basis.fit:
        return replace(basis, narrowed=target_fit(basis.fit))
    return basis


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


def _same_goal(last: LoggedRun, config: Config) -> bool:
    """Tell whether `auto` chose for the target and model that the config has now."""
    settings = config.settings
    same_target = (last.param("target") or "").lower() == (settings.target or "").lower()
    same_model = last.param("model") == settings.evaluate.model
    same_task = settings.evaluate.task in (None, last.task)
    return last.learned_as(config) or (same_target and same_model and same_task)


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
