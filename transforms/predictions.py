"""Turning a column of predictions of the normalized target into the target's own column."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ducknorm.errors import InputError, suggest
from ducknorm.transforms.names import Names
from ducknorm.transforms.recipe import Policy, target_output
from ducknorm.transforms.sql.quoting import as_double, clipped, number
from ducknorm.transforms.table_fit import TableFit

# A target that was empty at fit has no range to hold predictions in, so they become missing.
_HELD_IN_RANGE = Policy(out_of_range="clip", on_invalid="missing")


def target_fit(fit: TableFit) -> TableFit:
    """Return the target's part of a fit, whose inverse holds values within the fitted range."""
    if fit.target_column is None:
        raise InputError(
            "this fit has no normalized target, so predictions are already in the target's units. "
            "To normalize it, set normalize_target and fit again with a target."
        )
    block, _ = fit.places[fit.target_column]
    choices = {column: fit.choices[column] for column in block.columns if column in fit.choices}
    return TableFit((block,), _HELD_IN_RANGE, target=fit.target, inputs=fit.inputs, choices=choices)


def refuse_both(inverse: bool, inverse_target: bool, names: str) -> None:
    """Refuse the two inverses together. `names` is what the interface calls them."""
    if inverse and inverse_target:
        raise InputError(
            f"give only one of {names}. The first turns back every normalized column, and the "
            "second only predictions of the target."
        )


@dataclass(frozen=True)
class Predictions:
    """Where a table holds predictions. The result has the other columns, and then the target."""

    column: str
    target: str
    replaced: str | None = None
    """The table's own column of the target's name, if it has one besides the predictions."""

    @classmethod
    def find(cls, fit: TableFit, columns: Iterable[str] | None) -> Self:
        """Find `<target>_normalized`, or a lone column. None stands for an unseen table."""
        assert fit.target is not None
        expected = target_output(fit.target)
        present = Names([expected] if columns is None else columns)
        if found := present.find(expected):
            return cls(found, fit.target, present.find(fit.target))
        if len(present.names) == 1:
            (lone,) = present.names
            if Names(fit.inputs).find(lone) in (None, fit.target):
                return cls(lone, fit.target)
        raise InputError(
            f"the table has no column {expected!r}. Give the predictions that name. "
            f"{suggest(expected, present.names)}"
        )

    @property
    def warnings(self) -> list[str]:
        if self.replaced is None:
            return []
        return [f"{self.replaced!r} is replaced by the predictions. Rename it to keep both."]

    def passes_through(self, column: str) -> bool:
        return column not in (self.column, self.replaced)

    def sql(self, from_text: bool = False) -> str:
        """Return SQL that reads them. Infinities become finite, to be held in range like others."""
        value = f"nullif({as_double(self.column, from_text=from_text)}, 'nan'::DOUBLE)"
        return clipped(value, number(-sys.float_info.max), number(sys.float_info.max))
