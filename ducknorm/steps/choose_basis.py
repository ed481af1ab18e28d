"""Deciding what a run takes from earlier ones: a whole fit, `auto`'s choices, or nothing."""

from dataclasses import dataclass
from enum import Enum, auto

from ducknorm.errors import DucknormError
from ducknorm.steps.open_workspace import Workspace
from ducknorm.tracking.logged_run import REUSED, LoggedRun
from ducknorm.transforms.table_fit import TableFit


class Reuse(Enum):
    NOTHING = auto()
    CHOICES = auto()
    FIT_UNLESS_DRIFTED = auto()
    FIT = auto()


@dataclass(frozen=True)
class Basis:
    reuse: Reuse
    earlier: LoggedRun | None = None
    notes: tuple[str, ...] = ()

    @property
    def fit(self) -> TableFit | None:
        return self.earlier.fit if self.earlier else None

    @property
    def frozen_fit(self) -> TableFit | None:
        """The fit, if it is to be applied as it is."""
        return self.fit if self.reuse is Reuse.FIT else None


_BY_REFIT = {"always": Reuse.CHOICES, "on_drift": Reuse.FIT_UNLESS_DRIFTED, "never": Reuse.FIT}


def choose_basis(workspace: Workspace, published: LoggedRun | None) -> Basis:
    """Pick the earlier run to build on, and how much of it to reuse."""
    request, config, store = workspace.request, workspace.config, workspace.store
    if request.command == "apply":
        version, _ = store.registered_fit(request.version)
        return Basis(Reuse.FIT, LoggedRun.find(store, version.run_id))
    if request.rechoose:
        return Basis(Reuse.NOTHING)
    if repeated := LoggedRun.find(store, request.from_run):
        if not repeated.fit:  # it was `unchanged`
            repeated = LoggedRun.find(store, repeated.model_run) or repeated
        if not repeated.fit or not repeated.learned_as(config):
            return Basis(Reuse.NOTHING)
        return Basis(Reuse.FIT if repeated.tag(REUSED) else Reuse.CHOICES, repeated)
    if not published and (current := store.version(None)):  # the output was dropped, not the fit
        published = LoggedRun.find(store, current.run_id)
    if not published:
        return Basis(Reuse.NOTHING)
    reuse = _BY_REFIT[config.settings.refit]
    if not published.learned_as(config):
        note = "Refitted, because the config now asks for another fit."
        return Basis(Reuse.NOTHING, notes=() if reuse is Reuse.CHOICES else (note,))
    if reuse is not Reuse.CHOICES and not published.fit:
        raise DucknormError(
            f"the fit of MLflow run {published.id} is gone. Restore it, or refit with --rechoose."
        )
    return Basis(reuse, published)
