"""Opening a run's record in MLflow."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ducknorm.request import Request
from ducknorm.steps.open_source import Source
from ducknorm.steps.open_workspace import Workspace
from ducknorm.tracking.contents import log_setup
from ducknorm.tracking.recorder import Recorder


@contextmanager
def start_record(
    workspace: Workspace, source: Source, digest: str | None, flow_run_id: str
) -> Iterator[Recorder]:
    """Start the MLflow run, and end it as an error if the block fails."""
    request, subject = workspace.request, _subject(workspace)
    recorder = Recorder(
        workspace.store, workspace.config, request.command, subject, trial=request.trial
    )
    try:
        recorder.log(tags={"prefect.flow_run_id": flow_run_id})
        log_setup(recorder, source.snapshot, digest)
        yield recorder
    except BaseException as error:
        with suppress(Exception):  # MLflow may be what failed; the next run then closes it
            recorder.end("error", recorder.hide(str(error) or type(error).__name__))
        raise


def _subject(workspace: Workspace) -> str:
    """Say what sets this run apart, for its name."""
    request, settings = workspace.request, workspace.config.settings
    if request.command == "apply":
        direction = "inverse to" if request.inverse else "to"
        file = workspace.config.output.file
        return f"{direction} {Path(file).name if file else workspace.output.label}"
    if request.version:
        return "rollback"
    if request.overrides:
        return _assignments(request)
    if request.from_run:
        return f"repeat of {request.from_run[:8]}"
    return settings.fit or str(settings.normalize)


def _assignments(request: Request) -> str:
    """Return the overrides as `--set` takes them."""
    hidden = request.config.variables.hide_in(request.overrides)
    return ", ".join(f"{key}={_written(value)}" for key, value in hidden.items())


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
