"""The rules that judge one column of the source against its history."""

import math
import re
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ducknorm.errors import counted
from ducknorm.expectations.gates import Fact
from ducknorm.expectations.guard_history import ColumnHistory
from ducknorm.result import figure
from ducknorm.transforms.calendar_parts import calendar_range
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.summaries.traits import TAIL, is_placeholder

# Each margin trades faults that are missed against healthy batches that are blocked.
MISSING_OVER_MOST = 0.3
MISSING_OVER_MEDIAN = 0.7  # still guards a column that was empty once
MISSING_OVER_LAST = 0.1  # lets a share that was just accepted go on
SCALE_FACTOR = 6  # under the 10 of a slipped digit, and over what seasons do
STUCK_OVER_MOST = 0.4
CODE_SHARE = 0.02
PLACEHOLDERS_OVER_MOST = 0.05  # wider than `CODE_SHARE`, since the value is within the range
_LEAST_COPIES = 3  # fewer equal values are outliers, not a code
_LONG_BURST = 10  # fewer odd rows can be healthy, even in a column that has had none
_BURST_FACTOR = 4  # a few rows must pass the scale's limit by this much, which /100 still does
_COUNTS_ON = 2  # a `day` up to this many times 31 may count days since a start
_NEARLY_ALL = 0.9  # a column whose commonest value had this share moves in steps


@dataclass(frozen=True)
class Finding:
    """A fact that is out of its bounds, and a sentence that says so."""

    fact: Fact
    wording: str
    may_be_a_burst: bool
    """Whether a few neighbouring rows of healthy data can look like this."""


@dataclass(frozen=True)
class JudgedColumn:
    name: str
    sample: Floats
    """Less `offset`."""
    offset: float
    rows: int
    past: ColumnHistory
    growth: float
    """The table's row count over that of the last published one, and at least 1."""

    @cached_property
    def values(self) -> Floats:
        return self.sample[np.isfinite(self.sample)] + self.offset

    @cached_property
    def distinct(self) -> tuple[Floats, np.ndarray]:
        """The distinct values in order, and their counts."""
        values, counts = np.unique(self.sample[np.isfinite(self.sample)], return_counts=True)
        return values + self.offset, counts

    @cached_property
    def calendar(self) -> tuple[int, int] | None:
        return calendar_of(self.name, self.past)

    @property
    def moves_in_steps(self) -> bool:
        return self.past.is_counter or (self.past.most_alike or 1) > _NEARLY_ALL

    @property
    def noise(self) -> float:
        """Twice the largest standard error of the difference from an earlier share."""
        return math.sqrt(1 / max(len(self.values), 1) + 1 / max(self.past.count, 1))

    def in_rows(self, sampled: float) -> str:
        """Say how many rows `sampled` rows of the sample stand for."""
        return some_rows(sampled / len(self.sample), self.rows, len(self.sample) == self.rows)


def calendar_of(name: str, past: ColumnHistory) -> tuple[int, int] | None:
    """Return the values that the column can take, if it has been a calendar part so far."""
    if past.low is None or past.high is None:
        return None
    return calendar_range(name, past.low, past.high)


def some_rows(share: float, rows: int, is_exact: bool) -> str:
    about = "" if is_exact else "about "
    return f"{about}{round(share * rows):,} of {counted(rows, 'row')} ({share:.0%})"


def missing(column: JudgedColumn) -> Iterator[Finding]:
    """Find a share of missing values far above the earlier batches'."""
    past = column.past
    if past.most_missing is None:
        return
    usual = statistics.median(past.missing)
    lately = max(usual + MISSING_OVER_MEDIAN, max(past.missing[-3:]) + MISSING_OVER_LAST)
    limit = min(past.most_missing + MISSING_OVER_MOST, lately) + len(column.sample) ** -0.5
    count = int(np.isnan(column.sample).sum())
    if (share := count / len(column.sample)) > limit:
        yield Finding(
            Fact("the share of missing values", share, high=limit),
            f"it used to be missing in about {usual:.0%} of rows, and is now missing in "
            f"{column.in_rows(count)}",
            may_be_a_burst=past.most_missing > 0 or count < _LONG_BURST,
        )


def scale(column: JudgedColumn) -> Iterator[Finding]:
    """Find values of another order of magnitude, as after a change of unit."""
    if column.calendar:
        yield from _off_the_calendar(column, *column.calendar)
        return
    past, sizes = column.past, np.abs(column.values[column.values != 0])
    if not len(sizes):
        return
    factor = SCALE_FACTOR * (column.growth if past.is_counter else 1)
    if past.largest_size is not None:
        low = min(past.sizes) / SCALE_FACTOR
        high = max(past.largest_size, *past.sizes) * factor
        count = max(int((sizes < low).sum()), int((sizes > high).sum()))
        # The median is clearly past a limit when half the values are, and three standard errors.
        if count > len(sizes) / 2 + 1.5 * math.sqrt(len(sizes)):
            size, usual = float(np.median(sizes)), statistics.median(past.sizes)
            change = "larger" if size > high else "smaller"
            yield Finding(
                Fact("the median nonzero magnitude", size, low, high),
                f"its typical size used to be {figure(usual)}, and is now {figure(size)}, as if "
                f"its unit had changed: values are far {change} in {column.in_rows(count)}",
                may_be_a_burst=low / _BURST_FACTOR < size < high * _BURST_FACTOR,
            )
    if past.largest_peak is not None:
        peak = max([past.largest_peak, *past.sizes])
        huge = sizes[sizes > peak * factor]
        expected = TAIL * len(column.values)
        if len(huge) > (limit := expected + 2 * math.sqrt(expected)):
            yield Finding(
                Fact("the count of sampled values that are far too large", len(huge), high=limit),
                f"its size used to be rarely over {figure(peak)}, and is now around "
                f"{figure(float(np.median(huge)))} in {column.in_rows(len(huge))}",
                may_be_a_burst=len(huge) < _LONG_BURST,
            )


def _off_the_calendar(column: JudgedColumn, first: int, last: int) -> Iterator[Finding]:
    values = column.values[column.values != 0]
    odd = values[(values < first) | (values > _COUNTS_ON * last) | (values % 1 != 0)]
    if len(odd) > (limit := TAIL * len(column.values)):
        yield Finding(
            Fact("the count of sampled values that no calendar has", len(odd), high=limit),
            f"it used to hold whole numbers within {first} to {last}, and now holds values such "
            f"as {odd[0]:.12g} in {column.in_rows(len(odd))}",
            may_be_a_burst=len(odd) < _LONG_BURST,
        )


def stuck(column: JudgedColumn) -> Iterator[Finding]:
    """Find zero, or any one value, in a far larger share of the rows than before."""
    past, (values, counts) = column.past, column.distinct
    if past.most_zeros is None or past.most_alike is None or not len(values):
        return
    suspects = []
    if not _may_rest_at_zero(column):
        suspects.append((0.0, int(counts[values == 0].sum()), past.most_zeros, "it used to be 0"))
    if not column.calendar:
        was = "one value used to be found"
        suspects.append((values[counts.argmax()], int(counts.max()), past.most_alike, was))
    for value, count, most, was in suspects:
        share, limit = count / len(column.values), most + STUCK_OVER_MOST + column.noise
        if share > limit:
            yield Finding(
                Fact(f"the share of {value:.12g}", share, high=limit),
                f"{was} in at most {most:.0%} of rows, and it is now {value:.12g} in "
                f"{column.in_rows(count)}",
                may_be_a_burst=value != 0 or most > 0 or count < _LONG_BURST,
            )


def _may_rest_at_zero(column: JudgedColumn) -> bool:
    """Whether a calendar part can be 0 in a whole batch: a weekday, or the hour of hourly ones."""
    if column.calendar is None or column.calendar[0] > 0:
        return False
    is_weekday = column.calendar[1] == 7
    return is_weekday or column.moves_in_steps


def code(column: JudgedColumn) -> Iterator[Finding]:
    """Find one frequent value that is no measurement, such as -999 for a missing one."""
    past, (values, counts) = column.past, column.distinct
    if past.low is None or past.high is None:
        return
    least = max(CODE_SHARE * len(column.sample), _LEAST_COPIES)
    suspect = (values < past.low) | (values > past.high) | is_placeholder(values)
    for i in np.flatnonzero(suspect & (counts >= least)):
        value, count = float(values[i]), int(counts[i])
        if past.low <= value <= past.high:
            most = past.most_placeholders
            limit = math.inf if most is None else 2 * most + PLACEHOLDERS_OVER_MOST
            is_code = count / len(column.values) > limit
            was = f"it used to be {value:.12g} in at most {most or 0:.0%} of rows"
        else:
            is_code = _stands_apart(column, value, count, past.low, past.high)
            was = f"it used to lie between {figure(past.low)} and {figure(past.high)}"
        if is_code:
            yield Finding(
                Fact(f"the count of {value:.12g} in the sample", count, high=least - 1),
                f"{was}, and is now {value:.12g} in {column.in_rows(count)}, which looks like a "
                "code for a missing value",
                may_be_a_burst=not is_placeholder(values[i]),
            )


def _stands_apart(column: JudgedColumn, value: float, count: int, low: float, high: float) -> bool:
    """Whether a value is well outside the earlier range, with no others leading there."""
    if column.calendar:
        low, high = column.calendar[0], _COUNTS_ON * column.calendar[1]
    if low <= value <= high:
        return False
    end = low if value < low else high
    gap = abs(value - end)
    direction = math.copysign(1, value - end)
    is_nines = re.fullmatch(r"-?99+(\.9+)?", f"{value:.12g}") and value * direction > 0
    if is_nines and gap > abs(value) / 3:
        return True
    outward = (column.values - end) * direction
    neighbours = int((outward > gap / 4).sum()) - count
    if neighbours > count / 4 or count > _NEARLY_ALL * len(column.values):
        return False  # a trend, a new unit or a stuck column, which other guards tell apart
    if column.calendar:
        return True
    if value < 0 <= low:
        return value == -1 or gap > min(column.past.sizes, default=0) or low > 0
    is_far = abs(value) > SCALE_FACTOR * abs(end) and gap > (column.past.largest_size or 0)
    return is_far or (not column.moves_in_steps and gap > SCALE_FACTOR * (high - low))


RULES: dict[str, Callable[[JudgedColumn], Iterator[Finding]]] = {
    "missing": missing,
    "code": code,
    "stuck": stuck,
    "scale": scale,
}
"""A code upsets the scale too, so the rules that name a cause most exactly come first."""
