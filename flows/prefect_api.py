"""Keeping Prefect's records of a run: its tasks and its summary."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from ducknorm.config.config import Config
from ducknorm.failures import explained
from ducknorm.report.markdown import markdown
from ducknorm.result import ResultJson, headline

P = ParamSpec("P")
R = TypeVar("R")


class TaskRunner:
    """Calls steps as Prefect tasks.

    Prefect keeps a task's parameters and result long after the run, so it is shown neither.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._pending: list[Any] = []

    def __call__(self, step: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        self._pending.append(partial(step, *args, **kwargs))
        _task_for(step)(self)
        return self._pending.pop()

    def run_pending(self) -> None:
        with explained(self._config):
            self._pending.append(self._pending.pop()())


@cache
def _task_for(step: Callable[..., Any]) -> Callable[[TaskRunner], None]:
    options: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
    name = step.__name__.replace("_", " ")
    return task(name=name, description=step.__doc__, **options)(TaskRunner.run_pending)


def attach_summary(result: ResultJson) -> bool:
    """Show the result on the flow run. Returns False if Prefect could not be reached."""
    key = "-".join(["ducknorm", *re.findall("[a-z0-9]+", result["name"].lower())])
    try:
        create_markdown_artifact(markdown(result), key, headline(result))
    except Exception:  # the work is done and recorded in MLflow, which this must not hide
        return False
    return True
