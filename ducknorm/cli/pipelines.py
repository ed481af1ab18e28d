"""Loading and running the pipelines that a command names."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from ducknorm.cli.terminal import Terminal
from ducknorm.cli.views import show_summary
from ducknorm.config.config import Config
from ducknorm.config.load import load, parse_overrides
from ducknorm.errors import DucknormError
from ducknorm.failures import explained
from ducknorm.flows.launch import launch
from ducknorm.request import Request

CHECKS_FAILED = 1


@contextmanager
def loaded(path: Path, assignments: Sequence[str] | None = None) -> Iterator[Config]:
    """Lend the config, and keep its secrets out of any failure."""
    config = load(path, parse_overrides(assignments or ()))
    with explained(config):
        yield config


@contextmanager
def going_on(terminal: Terminal, path: Path | None) -> Iterator[None]:
    """Report one pipeline's failure, without stopping the others."""
    try:
        yield
    except DucknormError as error:
        terminal.fail(error, path)


def run_all(terminal: Terminal, requests: Sequence[Request]) -> None:
    for state, batch in groupby(requests, lambda request: request.config.state):
        with launch(state, terminal.debug) as run_flow:
            gc.freeze()
            for request in batch:
                with going_on(terminal, request.config.path):
                    result = run_flow(request)
                    show_summary(terminal, result, request.config.path)
                    if result["status"] == "rejected":
                        terminal.exit_code = max(terminal.exit_code, CHECKS_FAILED)
