"""The state in which a rejected run, and its `validate` task, end in Prefect."""

from collections.abc import Sequence

from prefect.states import Failed, State

from ducknorm.errors import counted
from ducknorm.request import Request
from ducknorm.result import Check, NextStep, ResultJson, failed_checks

_MOST_NAMED, _MOST_STEPS = 5, 3  # the message is a line of an alert; the summary has the rest


def rejected_state(
    request: Request, checks: Sequence[Check], steps: Sequence[NextStep]
) -> State | None:
    """Return a Failed state that says what blocks and what to do, or None if nothing blocks."""
    blocking = [check for check in checks if check.blocks]
    if not blocking:
        return None
    first, *others = blocking
    sentences = [
        f"{str(first).rstrip('.')}.",
        *(
            f"{step.text} `{step.command}`." if step.command else step.text
            for step in steps[:_MOST_STEPS]
        ),
    ]
    if others:
        sentences.append(_also_failed(others))
    sentences.append("This was a trial." if request.trial else "Nothing was published.")
    return Failed(message=request.config.variables.hide(" ".join(sentences)))


def state_of(request: Request, result: ResultJson) -> State | None:
    """Return the Failed state of a result that is rejected."""
    steps = [NextStep(**step) for step in result.get("next_steps", ())]
    return rejected_state(request, failed_checks(result), steps)


def _also_failed(checks: Sequence[Check]) -> str:
    names = [each.subject for each in checks]
    if unnamed := names[_MOST_NAMED:]:
        names[_MOST_NAMED:] = [f"and {counted(len(unnamed), 'other')}"]
    return f"Also failed: {', '.join(names)}."
