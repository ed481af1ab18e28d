"""The keys of `guard`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ducknorm.config.base import OneOrMany, Section


def _level(value: Any) -> Any:
    word = str(value).strip().lower()
    levels = {"error": "error", "true": "error", "warning": "warning", "false": False, "off": False}
    if word not in levels:
        raise ValueError(f"expected error, warning or false, not {value!r}.")
    return levels[word]


Level = Annotated[Literal["error", "warning", False], BeforeValidator(_level)]


class R2Guard(Section):
    severity: Level = "error"
    max_fall: float = Field(default=0.2, ge=0)
    """How far R² may fall from the last published run's."""


def _level_or_mapping(value: Any) -> Any:
    return value if isinstance(value, dict | R2Guard) else {"severity": value}


class Guard(Section):
    """What each guard does when it objects: error blocks, warning reports, false turns it off."""

    columns: Level = "error"
    rows: Level = "error"
    missing: Level = "error"
    scale: Level = "error"
    stuck: Level = "error"
    code: Level = "error"
    duplicates: Level = "error"
    r2: Annotated[
        R2Guard, BeforeValidator(_level_or_mapping, json_schema_input_type=Level | R2Guard)
    ] = R2Guard(severity="warning")
    exclude: OneOrMany = []
    """Names or globs of columns that no guard judges."""

    @property
    def levels(self) -> dict[str, str]:
        """The severity of each guard that is on."""
        levels = self.model_dump(exclude={"exclude"}) | {"r2": self.r2.severity}
        return {name: level for name, level in levels.items() if level}


def one_level_for_all(value: Any) -> Any:
    """Expand `guard: false` or `guard: warning`. `guard: true` is the defaults."""
    if isinstance(value, dict | Guard):
        return value
    names = Guard.model_fields.keys() - {"exclude"}
    return {} if value is True else dict.fromkeys(names, _level(value))
