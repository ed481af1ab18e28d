"""The few statistics of a batch's columns that guards compare from one batch to the next."""

from dataclasses import dataclass

import numpy as np

from ducknorm.transforms.kernels.jit import Bools, Floats

TAIL = 0.05  # a thinner tail would let one outlier set the scale; a thicker, hide a partial fault
_PLACEHOLDERS = [
    *(1 - 10.0**digits for digits in range(2, 10)),
    *(10.0**digits - 1 for digits in range(4, 10)),
]
"""-99, -999 and so on, and the positive ones that are too long to be a common price."""


@dataclass(frozen=True)
class Traits:
    """Each field has an entry for each column, NaN if the column has no values to tell it.

    Shares are of all rows for `missing`, and otherwise of the finite values.
    """

    count: Floats
    missing: Floats
    zeros: Floats
    alike: Floats
    """The share of the commonest value, or of values that equal the one before if that is more."""
    placeholders: Floats
    size: Floats
    """The median magnitude of the nonzero values."""
    peak: Floats
    """The magnitude that only `TAIL` of the nonzero values exceed."""
    low: Floats
    high: Floats


def traits_of(values: Floats, offsets: Floats) -> Traits:
    """Measure one or more rows of each column, from which `offsets` were subtracted."""
    finite = np.where(np.isfinite(values), values, np.nan)
    count = np.isfinite(finite).sum(axis=1)
    filled = np.where(count, count, np.nan)
    ordered = np.sort(finite, axis=1)
    # A column that holds one value for each day shows it in runs, even in a block of many days.
    in_runs = (finite[:, 1:] == finite[:, :-1]).sum(axis=1)
    alike = np.maximum(_longest_run(ordered), in_runs) / filled
    ordered += offsets[:, None]
    zeros = (ordered == 0).sum(axis=1)
    sizes = np.sort(np.where(ordered == 0, np.nan, np.abs(ordered)), axis=1)
    return Traits(
        count=count.astype(float),
        missing=np.isnan(values).mean(axis=1),
        zeros=zeros / filled,
        alike=alike,
        placeholders=is_placeholder(ordered).sum(axis=1) / filled,
        size=_ranked(sizes, count - zeros, 0.5),
        peak=_ranked(sizes, count - zeros, 1 - TAIL),
        low=ordered[:, 0],
        high=_ranked(ordered, count, 1),
    )


def is_placeholder(values: Floats) -> Bools:
    """Whether each value is one that often stands for a missing one, such as -999."""
    return np.isin(values, _PLACEHOLDERS)


def _longest_run(ordered: Floats) -> Floats:
    places = np.arange(ordered.shape[1])
    begins = np.ones(ordered.shape, bool)
    begins[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    return (places - np.maximum.accumulate(begins * places, axis=1)).max(axis=1) + 1


def _ranked(ordered: Floats, count: Floats, share: float) -> Floats:
    ranks = np.ceil(share * np.maximum(count - 1, 0)).astype(int)
    return ordered[np.arange(len(ordered)), ranks]
