"""Getting a run its fit."""

from dataclasses import dataclass

from ducknorm.runtime.progress import say
from ducknorm.steps.choose_basis import Basis
from ducknorm.steps.profile_rows import Profile, ProfiledSource
from ducknorm.transforms.fit_table import fit_table
from ducknorm.transforms.fitter import fit_warnings
from ducknorm.transforms.table_fit import TableFit


@dataclass(frozen=True)
class Fitted:
    fit: TableFit
    overruled: list[str]
    """The columns that kept their published method, where a fresh choice would differ."""
    warnings: list[str]


def fit_or_reuse(profile: Profile, basis: Basis) -> Fitted:
    """Learn a fit from every row, or take the earlier one."""
    if basis.frozen_fit:
        return Fitted(basis.frozen_fit, [], [])
    say("choosing methods" if profile.recipe.has_planners else "fitting")
    learned = fit_table(profile.recipe, ProfiledSource(profile), basis.fit)
    return Fitted(learned.fit, learned.overruled, fit_warnings(learned.fit))
