"""Keeping Prefect's records of a run: its tasks and its summary."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import State

from ducknorm.failures import explained
from ducknorm.flows.rejection import rejected_state
from ducknorm.report.markdown import markdown
from ducknorm.request import Request
from ducknorm.result import ResultJson, headline
from ducknorm.steps.next_steps import next_steps
from ducknorm.steps.validate import Verdict, validate

P = ParamSpec("P")
R = TypeVar("R")


class TaskRunner:
    """Calls steps as Prefect tasks.

    Prefect keeps a task's parameters and result long after the run, so it is shown neither.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        self._pending: list[Any] = []

    def __call__(self, step: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        self._pending.append(partial(step, *args, **kwargs))
        _task_for(step, TaskRunner._run_pending)(self)
        return self._pending.pop()

    def judge(self, step: Callable[P, Verdict], *args: P.args, **kwargs: P.kwargs) -> Verdict:
        """Call a step as the task `validate`, which fails if a check blocks.

        The step's value is returned either way, so that a rejected run is still logged.
        """
        self._pending.append(partial(step, *args, **kwargs))
        _task_for(validate, TaskRunner._judge_pending)(self)
        return self._pending.pop()

    def _run_pending(self) -> None:
        with explained(self._request.config):
            self._pending.append(self._pending.pop()())

    def _judge_pending(self) -> State | None:
        self._run_pending()
        verdict = self._pending[-1]
        return rejected_state(self._request, verdict.checks, next_steps(self._request, verdict))


@cache
def _task_for(
    step: Callable[..., Any], body: Callable[[TaskRunner], Any]
) -> Callable[[TaskRunner], Any]:
    """Return a task that runs `body`, under the name and description of `step`."""
    options: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
    name = step.__name__.replace("_", " ")
    return task(name=name, description=step.__doc__, **options)(body)


def attach_summary(result: ResultJson) -> bool:
    """Show the result on the flow run. Returns False if Prefect could not be reached."""
    key = "-".join(["ducknorm", *re.findall("[a-z0-9]+", result["name"].lower())])
    try:
        create_markdown_artifact(markdown(result), key, headline(result))
    except Exception:  # the work is done and recorded in MLflow, which this must not hide
        return False
    return True
