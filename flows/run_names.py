"""The names that flow runs have in Prefect."""

import json
from collections.abc import Mapping
from typing import Any

_MOST_CHARACTERS = 50  # of overrides: Prefect's pages cut a name at about 70


def run_name(
    pipeline: str, overrides: Mapping[str, Any], trial: bool = False, label: str = ""
) -> str:
    """Return a name that says what the run is, such as `houses · trial · normalize=log`."""
    changes = ", ".join(f"{key}={_as_text(value)}" for key, value in overrides.items())
    if len(changes) > _MOST_CHARACTERS:
        changes = f"{changes[:_MOST_CHARACTERS]}…"
    parts = pipeline, "trial" if trial else "", changes, label
    return " · ".join(filter(None, parts))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
