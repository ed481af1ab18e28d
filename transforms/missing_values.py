"""Numbers that stand for a missing value, such as -999: declaring them, and noticing them."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ducknorm.errors import InputError
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.names import Names
from ducknorm.transforms.summaries.traits import is_placeholder

Codes = Mapping[str, Sequence[float]]
"""The codes of each column, or of each name or glob. An empty list says that there are none."""

_LEAST_SHARE, _LEAST_COPIES = 0.01, 3  # a rarer extreme value is more likely an outlier
_FAR = 6  # times the width of the other values: closer, and a real second cluster would be refused
_FEWEST_OTHERS = (
    10  # with fewer distinct values, the column is more likely categories than a measure
)


def parse_codes(written: Any) -> Codes:
    """Check a number, a list of numbers, or a mapping from names or globs to those."""
    if written is None:
        return {}
    by_selector = written if isinstance(written, Mapping) else {"*": written}
    lists = {
        key: v if isinstance(v, list | tuple | np.ndarray) else [v]
        for key, v in by_selector.items()
    }
    return {str(selector): list(map(_number, codes)) for selector, codes in lists.items()}


def _number(code: Any) -> float:
    if isinstance(code, bool) or not isinstance(code, Real) or not np.isfinite(float(code)):
        raise InputError(
            f"missing_values takes numbers, as in [-999] or {{depth: [-999]}}, not {code!r}. Text "
            "that marks a missing value in a file goes under the source's option nullstr."
        )
    return int(code) if isinstance(code, int | np.integer) else float(code)


def resolve_codes(asked: Codes, names: Names, read: Iterable[str]) -> dict[str, list[float]]:
    """Return the codes of each column that is `read`. A name beats globs, and globs add up."""
    by_glob: dict[str, list[float]] = {}
    by_name: dict[str, list[float]] = {}
    read = dict.fromkeys(read) if asked else {}
    for selector, codes in asked.items():
        exact = names.find(selector)
        if exact is not None and exact not in read:
            problem = f"{exact!r} is not normalized, so it passes through as it is. Remove it here."
            names.complain(("missing_values", selector), problem)
        for column in names.select(selector, "missing_values", selector):
            (by_glob if exact is None else by_name).setdefault(column, []).extend(codes)
    found = by_glob | by_name
    return {column: sorted(set(found[column])) for column in read if column in found}


def as_read(codes: Sequence[float], offset: int = 0) -> list[float]:
    """Return the floats that the codes become when a column is read, less its offset."""
    if offset:
        return [float(int(code) - offset) for code in codes if code == int(code)]
    with np.errstate(over="ignore"):  # a FLOAT column holds -999.9 less exactly
        singles = [float(np.float32(code)) for code in codes if not isinstance(code, int)]
    return sorted({*map(float, codes), *filter(np.isfinite, singles)})


def without_codes(
    values: Floats, columns: Sequence[str], codes: Codes, offsets: Mapping[str, int]
) -> Floats:
    """Return a copy of a batch's values, with NaN for each column's codes."""
    out = values.copy()
    for row, column in zip(out, columns, strict=True):
        for code in as_read(codes.get(column, ()), offsets.get(column, 0)):
            row[row == code] = np.nan
    return out


def suspected_codes(values: Floats) -> dict[float, float]:
    """Return the extreme values that look like codes, with the share of rows that each holds."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    common = counts >= max(_LEAST_SHARE * len(values), _LEAST_COPIES)
    found = {}
    kept = np.arange(len(distinct))
    while len(kept) > 1:
        ends = ((kept[0], kept[1:]), (kept[-1], kept[:-1]))
        apart = [
            (i, rest) for i, rest in ends if common[i] and _is_apart(distinct[i], distinct[rest])
        ]
        if not apart:
            break
        i, kept = apart[0]
        found[float(distinct[i])] = float(counts[i] / len(values))
    return found


def _is_apart(value: float, others: Floats) -> bool:
    low, high = float(others[0]), float(others[-1])
    gap = max(low - float(value), float(value) - high)
    if is_placeholder(np.array(value)) and abs(value) >= 99:
        return gap > min(high - low, abs(value) / 2) or value < 0 <= low
    return value != 0 and len(others) >= _FEWEST_OTHERS and gap > _FAR * (high - low)
