"""`ducknorm.run`: what `ducknorm run` does, from Python."""

import contextvars
from asyncio import get_running_loop
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

from ducknorm.commands.run import run_request
from ducknorm.flows.launch import launch
from ducknorm.request import Request
from ducknorm.result import ResultJson
from ducknorm.runtime import caller


def run(
    config: str | PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    from_run: str | None = None,
    publish: bool = False,
    rechoose: bool = False,
    force: bool = False,
    refit: bool = False,
    accept: bool = False,
    adopt: bool = False,
) -> ResultJson:
    """Run a pipeline, and return the summary that `--json` prints.

    A run that fails its checks returns with the status `rejected`. Bad config or data raises
    `InputError`, and any other failure `DucknormError`. Inside a Prefect flow this is a subflow.
    Calls from several threads take turns.
    """
    with caller.borrowed():
        flags = {"publish": publish, "rechoose": rechoose, "force": force}
        flags |= {"refit": refit, "accept": accept, "adopt": adopt}
        request = run_request(Path(config), dict(overrides or {}), from_run, **flags)
        try:
            get_running_loop()
        except RuntimeError:
            return _run(request)
        with ThreadPoolExecutor(1) as thread:  # a notebook's event loop must not be blocked on
            return thread.submit(contextvars.copy_context().run, _run, request).result()


def _run(request: Request) -> ResultJson:
    with launch(request.config.state) as run_flow:
        return run_flow(request)
