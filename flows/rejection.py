"""The state in which a rejected run, and its `validate` task, end in Prefect."""

from collections.abc import Sequence

from prefect.states import Failed, State

from ducknorm.errors import counted
from ducknorm.request import Request
from ducknorm.result import Check

_NEXT_STEPS = {
    "guard": "If the source is broken, mend it. If the change is real, run once with --accept.",
    "source": "Mend the source, or change this entry of source_checks.",
}
"""By the part of a check's name before the dot."""
_OTHERWISE = "Mend the source, or change the column's method or the check."
_MOST_NAMED = 5  # the message is a line of a page or an alert, and the summary has the rest


def rejected_state(request: Request, checks: Sequence[Check]) -> State | None:
    """Return a Failed state that says what blocks and what to do, or None if nothing blocks."""
    blocking = [check for check in checks if check.blocks]
    if not blocking:
        return None
    first, *others = blocking
    sentences = [f"{str(first).rstrip('.')}.", _next_step(first)]
    if others:
        sentences.append(_also_failed(others))
    sentences.append("This was a trial." if request.trial else "Nothing was published.")
    return Failed(message=request.config.variables.hide(" ".join(sentences)))


def _next_step(check: Check) -> str:
    family = check.name.partition(".")[0]
    return _NEXT_STEPS.get(family, _OTHERWISE)


def _also_failed(checks: Sequence[Check]) -> str:
    names = [f"{each.name} of {each.column}" if each.column else each.name for each in checks]
    if unnamed := names[_MOST_NAMED:]:
        names[_MOST_NAMED:] = [f"and {counted(len(unnamed), 'other')}"]
    return f"Also failed: {', '.join(names)}."
