"""The `incremental` key."""

import datetime as dt
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from ducknorm.config.base import Section
from ducknorm.config.schedule import Interval

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")


def _lookback(value: Any) -> Any:
    """Read a bare number as a number, and anything else as a length of time."""
    if isinstance(value, int | float) or _NUMBER.fullmatch(str(value).strip()):
        return float(value)
    try:
        return TypeAdapter(Interval).validate_python(value)
    except ValueError:
        raise ValueError(
            f"{value!r} is neither a number nor a fixed length of time, such as 6h, 3d or 2w."
        ) from None


class Incremental(Section):
    column: str
    """A date, timestamp, number or partition key that grows as rows are added."""
    lookback: Annotated[
        float | dt.timedelta, BeforeValidator(_lookback, json_schema_input_type=float | str)
    ] = Field(default=0.0)
    """How far before the last published value to read again: 3d, or a number for a number."""

    @model_validator(mode="after")
    def _not_negative(self) -> Self:
        length = self.lookback
        if not 0 <= (length.total_seconds() if isinstance(length, dt.timedelta) else length) < 1e19:
            raise ValueError("lookback must be 0 or more, and finite")
        return self
