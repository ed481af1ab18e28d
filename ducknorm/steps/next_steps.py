"""What to do about each kind of check that blocks a run."""

import os
from collections.abc import Iterator
from dataclasses import replace

from ducknorm.request import Request
from ducknorm.result import Check, NextStep
from ducknorm.steps.command_line import command_line, shell_line
from ducknorm.steps.validate import Verdict


def next_steps(request: Request, verdict: Verdict) -> list[NextStep]:
    """Return the steps for the blocking checks, in their order and without repeats."""
    kinds: dict[tuple[str, str], Check] = {}
    for check in verdict.checks:
        if check.blocks:
            kinds.setdefault((check.name, check.cause), check)
    steps = [step for check in kinds.values() for step in _steps_for(check, request, verdict)]
    return list(dict.fromkeys(steps))


def _steps_for(check: Check, request: Request, verdict: Verdict) -> Iterator[NextStep]:
    if check.cause == "expiry":
        return _for_expired_rows(request)
    if check.name.startswith("guard."):
        return _for_a_guard(request)
    rule = check.name.removeprefix("source.")
    if rule in ("between", "normality", "r2") or rule.startswith("expect_"):
        return _for_a_rule(check, request, verdict)
    if check.name == "out_of_range":
        return _for_leaving_the_range(request, verdict)
    if check.name == "rows":
        return _for_lost_rows(request)
    return _for_a_broken_promise(check, request, verdict)


def _for_a_guard(request: Request) -> Iterator[NextStep]:
    yield _mend_the_source(request)
    if request.trial:
        effect = "let the trial go on"
    elif request.command == "apply":
        effect = "write these rows anyway"
    else:
        effect = "publish it, which also makes it the new normal"
    yield NextStep(f"If the change is real, {effect}:", command_line(request, "--accept"))


def _for_expired_rows(request: Request) -> Iterator[NextStep]:
    text = "To keep the old rows, do without the rebuild, or restore them in the source. Then run:"
    yield NextStep(text, shell_line(request, "run", str(request.config.path)))
    yield NextStep("To drop them from the output:", command_line(request, "--accept"))


def _for_a_rule(check: Check, request: Request, verdict: Verdict) -> Iterator[NextStep]:
    """Yield the steps for one of the user's own checks."""
    key = "source_checks" if check.name.startswith("source.") else "checks"
    written_at = request.config.origin.places.get((key,), request.config.path.name)
    place = f"under {key} in {os.path.basename(written_at).rpartition(':')[0] or written_at}"
    if (key,) in request.config.origin.overridden:
        place = f"in the override of {key}"
    if check.cause == "unjudged":
        text = (
            "The rule could not be judged. See that the column has values of the type that the "
            f"rule expects, and mend the source or the rule {place}. Running by hand shows any "
            "error in full:"
        )
        yield NextStep(text, command_line(request))
        return
    yield _mend_the_source(request)
    if check.name == "r2":
        text = "If the source is right, see whether another method scores better:"
        yield NextStep(text, shell_line(request, "compare", str(request.config.path)))
    elif check.name == "normality":
        yield from _another_method(check, request, verdict, "quantile")
    yield NextStep(
        f"If the rule is too strict, loosen it {place}, or give it severity: warning, and run "
        "again. --accept does not override it."
    )


def _for_leaving_the_range(request: Request, verdict: Verdict) -> Iterator[NextStep]:
    yield _mend_the_source(request)
    if _may_learn(request) and not _learned(verdict):
        text = "If the new values are real, learn the range again. This changes every row's value:"
        yield NextStep(text, command_line(request, "--refit"))
    yield NextStep(
        f"To let such values through, add out_of_range: extend to {request.config.path.name}, and "
        "run again. In place of extend, clip holds them at the range's ends, and missing makes "
        "them NULL."
    )


def _for_lost_rows(request: Request) -> Iterator[NextStep]:
    text = "See that the source has rows, and that nothing writes to it meanwhile. Then run again:"
    yield NextStep(text, command_line(request))


def _for_a_broken_promise(check: Check, request: Request, verdict: Verdict) -> Iterator[NextStep]:
    text = (
        "The method could not handle the column's values. Look in the source for ones that are "
        "huge, infinite or nearly all alike. If they are wrong, mend them and run again:"
    )
    yield NextStep(text, command_line(request))
    method = "robust" if check.name == "distribution" else "quantile"
    yield from _another_method(check, request, verdict, method)


def _another_method(
    check: Check, request: Request, verdict: Verdict, method: str
) -> Iterator[NextStep]:
    """Yield a trial of `method` on the check's column, where the run could learn it."""
    if not (_may_learn(request) and verdict.evidence and check.column):
        return
    is_target = check.column == verdict.evidence.fit.target_column
    key = "normalize_target" if is_target else f"columns.{check.column}"
    overrides = request.overrides | {key: method}
    refit = request.refit or not _learned(verdict)
    trial = replace(request, overrides=overrides, publish=False, refit=refit)
    text = (
        "If the source is right, try another method. This publishes nothing; if it passes, put "
        f"the setting in {request.config.path.name}:"
    )
    yield NextStep(text, command_line(trial))


def _mend_the_source(request: Request) -> NextStep:
    text = "If the source is wrong, mend it or the job that loads it, and run again:"
    return NextStep(text, command_line(request))


def _may_learn(request: Request) -> bool:
    return request.command == "run" and not request.version and not request.config.settings.fit


def _learned(verdict: Verdict) -> bool:
    return bool(verdict.evidence and verdict.evidence.learned_rows)
