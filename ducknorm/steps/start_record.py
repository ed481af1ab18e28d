"""Opening a run's record in MLflow."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ducknorm.steps.open_source import Source
from ducknorm.steps.open_workspace import Workspace
from ducknorm.tracking.contents import log_setup
from ducknorm.tracking.recorder import Recorder


@contextmanager
def start_record(
    workspace: Workspace, source: Source, digest: str | None, flow_run_id: str
) -> Iterator[Recorder]:
    """Start the MLflow run, and end it as an error if the block fails."""
    recorder = Recorder(workspace.store, workspace.config, workspace.request.command)
    try:
        recorder.log(tags={"prefect.flow_run_id": flow_run_id})
        log_setup(recorder, source.snapshot, digest)
        yield recorder
    except BaseException as error:
        with suppress(Exception):  # MLflow may be what failed; the next run then closes it
            recorder.end("error", recorder.hide(str(error) or type(error).__name__))
        raise
