"""Finding the expectations that GX accepts as written, but cannot run on any pandas frame."""

from typing import Any

import pandas as pd

from ducknorm.expectations.gx_runner import Validator, build_expectation, is_builtin

_MADE_UP_VALUES = ([1.0, 2.0, 4.0], ["a", "b", "c"], pd.date_range("2000-01-01", periods=3))


def why_unrunnable(name: str, arguments: dict[str, Any], columns: list[str]) -> str | None:
    """Return GX's complaint if it makes the same one about numbers, text and times."""
    if not is_builtin(name):
        return None
    unconditional = {key: value for key, value in arguments.items() if key != "row_condition"}
    expectation = build_expectation(name, unconditional)
    problems = set()
    with Validator("trial") as validator:
        for values in _MADE_UP_VALUES:
            frame = pd.DataFrame(dict.fromkeys(columns or ["x"], values))
            result = validator.run_privately(None, frame, expectation)
            if not result["problem"]:
                return None
            problems.add(result["problem"])
    return " ".join(problems.pop().split()).rstrip(".") if len(problems) == 1 else None
