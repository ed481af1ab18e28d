"""`ducknorm run --watch`: a trial whenever the YAML is saved, with everything kept loaded."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ducknorm.cli.pipelines import going_on
from ducknorm.cli.terminal import Terminal
from ducknorm.cli.views import show_summary
from ducknorm.commands.run import run_request
from ducknorm.config.extends import files_of, read
from ducknorm.errors import InputError
from ducknorm.flows.launch import launch
from ducknorm.request import Request
from ducknorm.result import ResultJson, failed_checks
from ducknorm.runtime.state import State

_POLL_SECONDS = 0.05
_MOST_CHANGES = 20


def watch_one(
    terminal: Terminal,
    paths: Sequence[Path],
    overrides: dict[str, Any],
    from_run: str | None,
    flags: dict[str, Any],
) -> None:
    """Run trials until interrupted. Between them nothing is locked."""
    if len(paths) != 1 or from_run:
        raise InputError("--watch follows one YAML file. Name one, and leave out --from-run.")
    if flags["publish"]:
        raise InputError("--watch never publishes. Leave out --publish, and run once you are done.")
    (path,) = paths
    read(path)  # a file that is not there is more likely a typo than worth waiting for
    with launch(State.beside(path.absolute()), terminal.debug) as run_flow:
        gc.freeze()
        last = None
        while True:
            seen = _saves(files_of(path))
            with going_on(terminal, path):
                last = _trial(
                    terminal, run_flow, run_request(path, overrides, watching=True, **flags), last
                )
            terminal.exit_code = 0
            terminal.note(f"\nWatching {path}. Save it for another trial, or press Ctrl-C.")
            _await_save(seen)


def _trial(
    terminal: Terminal,
    run_flow: Callable[[Request], ResultJson],
    request: Request,
    last: ResultJson | None,
) -> ResultJson:
    result = run_flow(request)
    changes = list(changes_between(last, result)) if last else []
    show_summary(terminal, result | {"since_last_trial": changes}, request.config.path)
    if last and not terminal.as_json:
        hidden = len(changes) - _MOST_CHANGES
        lines = changes[:_MOST_CHANGES] + [f"and {hidden:,} more"] * (hidden > 0)
        terminal.show("", "Since the trial before:", style="bold")
        terminal.show(*(f"  {line}" for line in lines or ["the same methods, R² and checks"]))
    return result


def changes_between(before: ResultJson, after: ResultJson) -> Iterator[str]:
    """Yield a line for each difference in R², in the checks that fail, and in the methods."""
    scores = [f"{each['r2']['after']:.3f}" if each["r2"] else "none" for each in (before, after)]
    if scores[0] != scores[1]:
        yield f"R²: {scores[0]} → {scores[1]}"
    failed, failing = ({check.subject for check in failed_checks(each)} for each in (before, after))
    yield from (f"{title} now fails or warns" for title in sorted(failing - failed))
    yield from (f"{title} now passes" for title in sorted(failed - failing))
    for column in (
        before["columns"] | after["columns"] if before["columns"] and after["columns"] else ()
    ):
        was, now = (
            each["columns"].get(column, {}).get("description", "unchanged")
            for each in (before, after)
        )
        if was != now:
            yield f"{column}: {was} → {now}"


def _saves(files: Sequence[Path]) -> dict[Path, tuple[int, int] | None]:
    """Return what tells whether each file has been saved, or None for one that is not there."""
    found: dict[Path, tuple[int, int] | None] = {}
    for file in files:
        try:
            status = file.stat()
            found[file] = status.st_mtime_ns, status.st_size
        except OSError:
            found[file] = None
    return found


def _await_save(seen: dict[Path, tuple[int, int] | None]) -> None:
    """Wait until the files have changed, and then stayed so: an editor may save in steps."""
    latest = seen
    while True:
        time.sleep(_POLL_SECONDS)
        earlier, latest = latest, _saves(list(seen))
        if latest == earlier != seen:
            return
