"""Counts of the invalid and out-of-range values and unseen groups met in applying a fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from ducknorm.errors import counted, listed, raise_all
from ducknorm.transforms import chain
from ducknorm.transforms.calendar_parts import calendar_range
from ducknorm.transforms.kernels.jit import Bools, Floats, Ints

if TYPE_CHECKING:
    from ducknorm.transforms.table_fit import TableFit

_VARIED = 4  # the field that counts new values in a series that was constant at fit


@dataclass
class Tally:
    table: Floats
    """One row for each column."""
    unseen: int = 0
    """Rows whose group the fit has not seen."""

    @classmethod
    def empty(cls, columns: int) -> Self:
        return cls(np.zeros((columns, 5)))

    @property
    def invalid(self) -> Floats:
        return self.table[:, chain.INVALID]

    @property
    def outside(self) -> Floats:
        """Each column's count of values outside the fitted range."""
        return self.table[:, chain.OUTSIDE]

    def add(self, positions: Ints, counts: Floats, constant: Bools) -> None:
        """Add rows of counts from `Chain.apply` to the columns at `positions`."""
        rows = counts.copy()
        rows[:, _VARIED] = counts[:, chain.OUTSIDE] * constant
        self._absorb(positions, rows)

    def take(self, columns: list[int]) -> Self:
        return type(self)(self.table[columns], self.unseen)

    def merge(self, other: Self) -> Self:
        merged = type(self)(self.table.copy(), self.unseen + other.unseen)
        merged._absorb(np.arange(len(self.table)), other.table)
        return merged

    def _absorb(self, positions: Ints, rows: Floats) -> None:
        for count in (chain.INVALID, chain.OUTSIDE, _VARIED):
            self.table[:, count] += np.bincount(positions, rows[:, count], len(self.table))
        examples = (chain.INVALID, chain.INVALID_EXAMPLE), (chain.OUTSIDE, chain.OUTSIDE_EXAMPLE)
        for count, example in examples:
            seen = rows[:, count] > 0
            self.table[positions[seen], example] = rows[seen, example]

    def enforce(self, fit: "TableFit", names: Sequence[str], inverse: bool = False) -> list[str]:
        """Raise what the fit's policy makes an error, and return what deserves a warning."""
        warnings = []
        if self.table.any():
            raise_all(list(self._problems(fit, names, inverse)))
            changed = [names[i] for i in np.flatnonzero(self.table[:, _VARIED]).tolist()]
            if varied := [name for name in changed if not _follows_calendar(fit, name)]:
                where = " within a group" if fit.grouping else ""
                warnings.append(
                    f"{listed(varied)}: constant at fit{where}, but other values have appeared. "
                    "The output does not follow them until a refit."
                )
        if self.unseen:
            rows = counted(self.unseen, "row")
            warnings.append(f"The fit has not seen the group of {rows}; the overall fit was used.")
        return warnings

    def _problems(self, fit: "TableFit", names: Sequence[str], inverse: bool) -> Iterator[str]:
        if fit.policy.on_invalid == "error":
            for i in np.flatnonzero(self.invalid).tolist():
                block, series = fit.places[names[i]]
                example = self.table[i, chain.INVALID_EXAMPLE]
                reason = "no finite value maps there; set out_of_range: clip" if inverse else None
                if not block.overall.count[series]:
                    reason = "it was empty at fit, so refit"
                yield invalid_message(names[i], self.invalid[i], example, str(block.spec), reason)
        if fit.policy.out_of_range == "error":
            for i in np.flatnonzero(self.outside).tolist():
                yield (
                    f"column {names[i]!r} has {counted(self.outside[i], 'value')} outside the "
                    f"fitted range, such as {self.table[i, chain.OUTSIDE_EXAMPLE]:.12g}. Refit, "
                    "or set out_of_range to extend, clip or missing."
                )


def _follows_calendar(fit: "TableFit", column: str) -> bool:
    block, series = fit.places[column]
    return bool(calendar_range(column, block.overall.low[series], block.overall.high[series]))


def invalid_message(
    column: str, count: float, example: float, method: str, reason: str | None = None
) -> str:
    if np.isinf(example):
        reason = "infinities have no place on a scale, so remove them"
    return (
        f"column {column!r} has {counted(count, 'value')} that {method} cannot take, such as "
        f"{example:.12g}: {reason or 'choose another method, such as yeojohnson'}, or set "
        "on_invalid: missing."
    )
