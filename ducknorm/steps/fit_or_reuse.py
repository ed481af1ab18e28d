"""Getting a run its fit."""

from dataclasses import dataclass

from ducknorm.errors import listed
from ducknorm.runtime.progress import say
from ducknorm.steps.choose_basis import Basis
from ducknorm.steps.profile_rows import Profile, ProfiledSource
from ducknorm.tracking.logged_run import TASK
from ducknorm.transforms.fit_table import fit_table
from ducknorm.transforms.fitter import fit_warnings
from ducknorm.transforms.selection.choice import ONE_SCALE
from ducknorm.transforms.table_fit import TableFit


@dataclass(frozen=True)
class Fitted:
    fit: TableFit
    overruled: list[str]
    """The columns that kept their published method, where a fresh choice would differ."""
    warnings: list[str]
    notes: list[str]


def fit_or_reuse(profile: Profile, basis: Basis) -> Fitted:
    """Learn a fit from every row, or take the earlier one."""
    if basis.frozen_fit:
        return Fitted(basis.frozen_fit, [], [], _upgrade_advice(basis, basis.frozen_fit))
    say("choosing methods" if profile.recipe.has_planners else "fitting")
    learned = fit_table(profile.recipe, ProfiledSource(profile), basis.fit)
    notes = _upgrade_advice(basis, learned.fit)
    return Fitted(learned.fit, learned.overruled, fit_warnings(learned.fit), notes)


def _upgrade_advice(basis: Basis, fit: TableFit) -> list[str]:
    """Say what `--rechoose` would bring, in the first run after one of the first release."""
    unscaled = [column for column, made in fit.choices.items() if not made.get(ONE_SCALE)]
    if not unscaled or not basis.earlier or basis.earlier.tag(TASK):
        return []
    return [
        f"{listed(unscaled)} keep the meaning that they were published with. With --rechoose, auto "
        "would give them mean 0, sd 1 and safer tails, and score a two-valued target as classes. "
        "Retrain your model after that."
    ]
