"""Running several pipelines from one command. One failure does not stop the others."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from ducknorm.cli.terminal import Terminal
from ducknorm.cli.views import show_summary
from ducknorm.config.config import Config
from ducknorm.config.load import load, parse_overrides
from ducknorm.errors import DucknormError
from ducknorm.flows.session import session
from ducknorm.pipeline.asking import run_request
from ducknorm.pipeline.faults import explained
from ducknorm.pipeline.request import Request

CHECKS_FAILED = 1


@contextmanager
def loaded(path: Path, assignments: Sequence[str] | None = None) -> Iterator[Config]:
    config = load(path, parse_overrides(assignments or ()))
    with explained(config):
        yield config


def run_all(
    terminal: Terminal,
    paths: Sequence[Path],
    assignments: Sequence[str],
    from_run: str | None = None,
    publish: bool = False,
    rechoose: bool = False,
    force: bool = False,
) -> None:
    overrides, requests = parse_overrides(assignments), []
    for path in list[Path | None](paths) or [None]:
        try:
            requests.append(run_request(path, overrides, from_run, publish, rechoose, force))
        except DucknormError as error:
            terminal.fail(error, path)
    perform_all(terminal, requests)


def perform_all(terminal: Terminal, requests: Sequence[Request]) -> None:
    for state, batch in groupby(requests, lambda request: request.config.state):
        if not os.environ.get("PREFECT_API_URL"):  # keeps the user's own profiles out of it
            os.environ["PREFECT_HOME"] = str(state.make("prefect"))
        with session(state, terminal.debug) as run_flow:
            gc.freeze()
            for request in batch:
                try:
                    summary = run_flow(request)
                except DucknormError as error:
                    terminal.fail(error, request.config.path)
                    continue
                show_summary(terminal, summary, request.config.path)
                if summary["status"] == "rejected":
                    terminal.exit_code = max(terminal.exit_code, CHECKS_FAILED)
