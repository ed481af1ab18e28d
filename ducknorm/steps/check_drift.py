"""Settling `refit: on_drift`."""

from ducknorm.errors import listed
from ducknorm.steps.choose_basis import Basis, Reuse
from ducknorm.steps.profile_rows import Profile
from ducknorm.transforms.summaries.drift import measure_drift
from ducknorm.transforms.table_fit import TableFit


def check_drift(basis: Basis, profile: Profile) -> Basis:
    """Keep the earlier fit, unless columns have drifted, come or gone."""
    assert basis.fit
    if moved := _moved(basis.fit, profile):
        note = f"Refitted, because {listed(moved)} drifted or changed."
        return Basis(Reuse.CHOICES, basis.earlier, (note,))
    return Basis(Reuse.FIT, basis.earlier)


def _moved(fit: TableFit, profile: Profile) -> list[str]:
    columns = profile.columns
    if changed := sorted(set(columns.computed) ^ set(fit.columns)):
        return changed
    found = []
    for i, column in zip(columns.positions, columns.computed, strict=True):
        shift = columns.offsets.get(column, 0) - fit.offsets.get(column, 0)
        values = profile.survey.drawn.learned.batch.values[i] + float(shift)
        drift = measure_drift(fit.reference[column], values, len(fit.columns))
        filled = profile.survey.moments.count[i] and not fit.reference[column]["values"]
        if filled or (drift and drift.found):
            found.append(column)
    return found
