"""The entries of `checks`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ducknorm.config.base import OneOrMany, Section, Word
from ducknorm.errors import suggest

Severity = Literal["error", "warning"]
NormalityTest = Literal["shapiro", "anderson", "dagostino", "skew", "kurtosis"]


class _Check(Section):
    severity: Annotated[Severity, Word] = "error"
    """An error blocks publishing. A warning is only reported."""


class Between(_Check):
    columns: OneOrMany = []
    """Names or globs. The default is every normalized column."""
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _has_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and not self.min <= self.max:
            raise ValueError("min is above max. Swap them.")
        return self


class Normality(_Check):
    columns: OneOrMany = []
    """Names or globs. The default is every normalized column."""
    test: Annotated[NormalityTest, Word] = "shapiro"
    min_p: float = Field(0.01, gt=0, lt=1)
    """For shapiro, anderson and dagostino."""
    max_abs: float = Field(1.0, gt=0)
    """For skew and (excess) kurtosis."""


class R2(_Check):
    max_drop: float | None = None
    """How far R² may fall below that of the raw features."""
    min: float | None = None
    """The least R² after normalizing."""

    @model_validator(mode="after")
    def _has_limit(self) -> Self:
        if self.max_drop is None and self.min is None:
            raise ValueError("give max_drop, min or both")
        return self


class Expectation(_Check):
    name: str
    arguments: dict[str, Any]


class CheckEntry(Section):
    """One of these keys, or the name of any Great Expectations expectation."""

    between: Between | None = None
    normality: Normality | None = None
    r2: R2 | None = None
    expectation: Expectation | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_check(cls, data: Any) -> Any:
        data = {data: None} if isinstance(data, str) else data
        if not isinstance(data, dict) or len(data) != 1:
            raise ValueError(
                "write one check for each list item, as in `- between: {min: -6, max: 6}`"
            )
        ((name, options),) = data.items()
        name = str(name).lower()
        options = {} if options is None else options
        if name in (own := ("between", "normality", "r2")):
            return {name: options}
        if not name.startswith("expect_"):
            raise ValueError(f"unknown check {name!r}. {suggest(name, (*own, 'expect_...'))}")
        if not isinstance(options, dict):
            raise ValueError(f"{name} takes its arguments as a mapping, such as {{column: id}}")
        arguments = {key: value for key, value in options.items() if key != "severity"}
        severity = options.get("severity")
        return {"expectation": {"name": name, "arguments": arguments, "severity": severity}}
