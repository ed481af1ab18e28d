"""Settling `refit: on_drift`."""

from dataclasses import replace

from ducknorm.errors import listed
from ducknorm.steps.choose_basis import Basis, Reuse
from ducknorm.steps.guarded import Guarded
from ducknorm.steps.profile_rows import Profile


def check_drift(basis: Basis, profile: Profile, guarded: Guarded) -> Basis:
    """Keep the earlier fit, unless columns have drifted, come, gone or got their first values."""
    assert basis.fit and basis.earlier
    fit, columns = basis.fit, profile.columns
    moved = sorted(set(columns.computed) ^ set(fit.columns))
    moved += [check.column for check in guarded.drift if check.column and not check.passed]
    for i, column in zip(columns.positions, columns.computed, strict=True):
        was_empty = column in fit.reference and not fit.reference[column]["values"]
        if was_empty and profile.survey.moments.count[i]:
            moved.append(column)
    if moved:
        note = f"Refitted, because {listed(moved)} drifted or changed."
        return replace(basis, reuse=Reuse.CHOICES, notes=(note,))
    note = f"Nothing drifted, so nothing was learned: the fit is {basis.earlier.fit_label}."
    return replace(basis, reuse=Reuse.FIT, notes=(note,))
