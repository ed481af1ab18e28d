"""The `overrides` parameter of a deployment: its input in Prefect's form, and reading it."""

from typing import Annotated, Any

from pydantic import Field

from ducknorm.config.load import parse_overrides

Overrides = (
    Annotated[str, Field(title="key=value lines")]
    | Annotated[dict[str, Any], Field(title="mapping (API only)")]
    | None
)
"""The form has a tab for each of these types, and no input on that of a mapping."""


def read_overrides(given: Overrides) -> dict[str, Any]:
    """Return the overrides by key. Each line of a text is read as `--set` reads its value."""
    if not isinstance(given, str):
        return given or {}
    overrides: dict[str, Any] = {}
    for number, line in enumerate(given.splitlines(), start=1):
        if line.strip():
            overrides |= parse_overrides([line], flag=f"overrides, line {number}:")
    return overrides
