"""Recognizing columns such as `month`, which move by nature as a table grows."""

import re

_RANGES = {
    **dict.fromkeys(("year", "yr", "isoyear"), (1000, 2999)),
    **dict.fromkeys(("quarter", "qtr"), (1, 4)),
    **dict.fromkeys(("month", "mon", "mnth", "mo", "monthofyear"), (1, 12)),
    **dict.fromkeys(("week", "wk", "isoweek", "weekofyear"), (0, 53)),
    **dict.fromkeys(("day", "mday", "dayofmonth"), (1, 31)),
    **dict.fromkeys(("doy", "yday", "dayofyear"), (1, 366)),
    **dict.fromkeys(("dow", "wday", "weekday", "isodow", "dayofweek"), (0, 7)),
    **dict.fromkeys(("hour", "hourofday"), (0, 24)),
    "minute": (0, 59),
}
_PERIODS = {"per", "a", "by", "each", "this", "last", "next", "past", "prev", "previous"}
"""Words that make a name an amount over a period, as in `sales_per_month`."""


def is_calendar_part(name: str) -> bool:
    """Whether the name is that of a part of a date or time, such as `month` or `saleDayOfWeek`."""
    return _range_of(name) is not None


def calendar_range(name: str, low: float, high: float) -> tuple[int, int] | None:
    """Return the values that a calendar part can take, or None if the column is not one.

    Its values from `low` to `high` must agree with its name. It may count from 0.
    """
    ends = _range_of(name)
    if ends is None or not (float(low).is_integer() and float(high).is_integer()):
        return None
    first = 0 if low == 0 and ends[0] == 1 else ends[0]
    return (first, ends[1]) if first <= low and high <= ends[1] else None


def _range_of(name: str) -> tuple[int, int] | None:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]
    for start in range(len(words)):
        if ends := _RANGES.get("".join(words[start:])):
            before = words[start - 1] if start else ""
            return None if before in _PERIODS or before.isdigit() else ends
    return None
