"""The `schedule` key. What it accepts, Prefect runs, and reads as it was meant."""

import datetime as dt
import re
import zoneinfo
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from ducknorm.config.base import Section
from ducknorm.errors import suggest
from ducknorm.runtime.prefect_internals import cron_parser

_UNITS = {
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    604800: "w week weeks",
}
_SECONDS = {"": 1} | {unit: length for length, units in _UNITS.items() for unit in units.split()}
_AMOUNT = re.compile(r"(\d+\.?\d*|\.\d+) *([a-zA-Z]*)")
_FIXED_DURATION = re.compile(r"P[\d.WD]*(T[\d.HMS]+)?|\d+:[\d:.]+")  # ISO 8601, or a clock's
_RANDOM_FIELD = re.compile(r"[rh](?![a-z])", re.IGNORECASE)


def _seconds(value: Any) -> Any:
    text = str(value).strip()
    if isinstance(value, dt.timedelta) or _FIXED_DURATION.fullmatch(text):
        return value
    match = _AMOUNT.fullmatch(text)
    if match and match[2].lower() in _SECONDS and match[2] != "M":  # M may be meant as months
        return float(match[1]) * _SECONDS[match[2].lower()]
    raise ValueError(
        f"{text!r} is not a fixed length of time. Write one such as 90s, 15m, 6h, 1d or 2w. For "
        'months and years use cron, as in {cron: "0 6 1 * *"}.'
    )


def _cron(text: str) -> str:
    if problem := _cron_problem(text):
        raise ValueError(
            f"{text!r} {problem}. Write five fields (minute, hour, day, month, weekday), as in "
            '"0 6 * * *".'
        )
    return text


def _cron_problem(text: str) -> str | None:
    fields = text.split()
    # Prefect takes a sixth field for seconds, which most other tools put first.
    if len(fields) != 5 and not text.startswith("@"):
        return f"has {len(fields)} fields"
    parser = cron_parser()
    if any(map(_RANDOM_FIELD.match, fields)) or not parser.is_valid(text):
        return "is not a cron schedule that Prefect accepts"
    try:
        parser(text, dt.datetime.now()).get_next()
    except ValueError:
        return "never falls due"
    return None


Interval = Annotated[dt.timedelta, BeforeValidator(_seconds, json_schema_input_type=float | str)]


class Schedule(Section):
    cron: Annotated[str, AfterValidator(_cron)] | None = None
    interval: Interval | None = None
    """Seconds, or a number with a unit: 90s, 15m, 6h, 1d."""
    timezone: str = "UTC"

    @model_validator(mode="after")
    def _valid(self) -> Self:
        if (self.cron is None) == (self.interval is None):
            raise ValueError("give cron or interval, and not both")
        if self.interval is not None and self.interval.total_seconds() < 1:
            raise ValueError("interval must be at least a second")
        if self.timezone not in (zones := zoneinfo.available_timezones() | {"UTC"}):
            hint = suggest(self.timezone, sorted(zones))
            raise ValueError(f"unknown timezone {self.timezone!r}. {hint}")
        return self
