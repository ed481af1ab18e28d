"""A fit applied to a table in memory, with its columns matched by name."""

import warnings
from collections.abc import Iterable
from typing import Any

from ducknorm.errors import DucknormWarning, InputError, listed, suggest
from ducknorm.transforms.frames import Frame
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.missing_values import without_codes
from ducknorm.transforms.names import Names
from ducknorm.transforms.table_fit import TableFit


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, DucknormWarning, stacklevel=4)


def match_columns(fit: TableFit, present: Names, inverse: bool) -> dict[str, str]:
    """Map each fitted column that is to be computed to the table's column that it is read from.

    The inverse takes any subset. The forward direction needs every feature, but not the target.
    """
    if fit.target is None and list(present.names) == fit.columns:
        return dict(zip(fit.columns, fit.columns, strict=True))
    found = {c: present.find(c if inverse else fit.source_of(c)) for c in fit.columns}
    matched = {column: source for column, source in found.items() if source is not None}
    absent = [c for c in fit.columns if c not in matched and c != fit.target_column]
    if absent and not (inverse and matched):
        raise InputError(_absent_message(absent, present, "was fitted"))
    return matched


def match_groups(fit: TableFit, present: Names, columns: Iterable[str]) -> list[str]:
    """Return the table's group key columns, if any of `columns` is fitted by group."""
    if not fit.grouping or all(fit.places[column][0].grouped is None for column in columns):
        return []
    found = {name: present.find(name) for name in fit.grouping.columns}
    if absent := [name for name, match in found.items() if match is None]:
        raise InputError(_absent_message(absent, present, "the fit is grouped by"))
    return [match for match in found.values() if match is not None]


def _absent_message(absent: list[str], present: Names, role: str) -> str:
    hint = suggest(absent[0], present.names)
    return f"the table lacks {listed(absent)}, which {role}. Add or rename it, or refit. {hint}"


def apply_to_frame(fit: TableFit, frame: Frame, inverse: bool = False) -> Any:
    present = Names(frame.names)
    matched = match_columns(fit, present, inverse)
    shifted = [c for c in matched if fit.source_of(c) in fit.offsets] if fit.offsets else []
    offsets = {matched[column]: fit.offsets[fit.source_of(column)] for column in shifted}
    values, owned = frame.matrix(list(matched.values()), {} if inverse else offsets)
    if fit.missing_values and not inverse:
        sources = [fit.source_of(column) for column in matched]
        values, owned = without_codes(values, sources, fit.missing_values, fit.offsets), True
    groups = None
    if fit.grouping and (keys := match_groups(fit, present, matched)):
        groups = fit.grouping.codes([frame.column(key) for key in keys])
    out = checked_apply(fit, Batch(values, groups), list(matched), inverse, owned)
    if not inverse and fit.target_column in matched:
        matched[fit.target_column] = fit.target_column
    return frame.with_columns(list(matched.values()), out, offsets if inverse else {})


def checked_apply(
    fit: TableFit, batch: Batch, names: list[str], inverse: bool, in_place: bool
) -> Floats:
    out, tally = fit.apply(batch, names, inverse, in_place)
    warn(tally.enforce(fit, names, inverse))
    return out
