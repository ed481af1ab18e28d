"""`ducknorm rollback`: the previous output and its fit, put back without reading the source."""

from typing import Any

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.report.markdown import escaped
from ducknorm.request import Request
from ducknorm.steps.find_published import find_published
from ducknorm.steps.open_workspace import Workspace, open_workspace
from ducknorm.tracking import logged_run
from ducknorm.tracking.logged_run import LoggedRun
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import MODEL_RUN
from ducknorm.warehouse.outputs import Stamp

_REBUILD = "`ducknorm rollback --to N` rebuilds it under version N; `ducknorm history` lists them."
_MEND = "Mend any bad rows in the source before it next grows, or they will be published again."


def rollback(config: Config) -> dict[str, Any]:
    """Put the previous output back, point the alias at its fit, and pin that fit.

    The pin is written first, on the run that made the previous output. It has no effect until the
    output's stamp names that run, so the one atomic swap changes output, fit and pin together.
    """
    with open_workspace(Request(config, "rollback")) as workspace:
        store, output = workspace.store, workspace.output
        undone = find_published(workspace).last
        stamp = _previous_stamp(workspace)
        restored = _usable_run(workspace, stamp)
        rows = restored.rows if restored else stamp.rows
        recorder = Recorder(store, config, "rollback")
        recorder.log(metrics={"rows": rows}, tags={logged_run.RESTORED: stamp.run_id})
        if restored:
            _pin(restored, undone, recorder)
        output.restore_previous()
        version = restored and store.make_current(restored.run)
        done = f"Rolled back: {output.label} again holds the {rows:,} rows of run {stamp.run_id}."
        recorder.end("rolled_back", escaped(config.variables.hide(done)))
    fit_note = f"Later runs use {config.settings.fit}, so put the older fit there if it changed."
    if version and not config.settings.fit:
        fit_note = f"Version {version.version} is current, and pinned until `ducknorm run --refit`."
    return {
        "status": "rolled_back",
        "name": config.name,
        "output": config.variables.hide(output.label),
        "rows": rows,
        "run_id": recorder.id,
        "restored_run_id": stamp.run_id,
        "model_uri": version and store.uri_of(version),
        "tracking_uri": store.uri,
        "notes": config.variables.hide_in([done, fit_note, _MEND]),
    }


def _pin(restored: LoggedRun, undone: LoggedRun | None, recorder: Recorder) -> None:
    recorder.log(tags={MODEL_RUN: restored.model_run})
    digests = logged_run.CONFIG_DIGEST, logged_run.SOURCE_DIGEST
    marks = {
        logged_run.RESTORED_BY: recorder.id,
        logged_run.RESTORED_UNDER: recorder.config.learning_digest(),
        logged_run.UNDONE: " ".join(str(undone and undone.tag(key)) for key in digests),
    }
    for key, value in marks.items():
        recorder.client.set_tag(restored.id, key, value)


def _previous_stamp(workspace: Workspace) -> Stamp:
    config = workspace.config
    if (stamp := workspace.output.previous()) and stamp.pipeline == config.name:
        return stamp
    cause = "only one is kept, and a rollback uses it up"
    if not config.settings.keep_previous:
        cause = "keep_previous is false"
    raise InputError(f"{workspace.output.label} has no previous output: {cause}. {_REBUILD}")


def _usable_run(workspace: Workspace, stamp: Stamp) -> LoggedRun | None:
    """Return the run that made the previous output. Only under `fit:` can it be done without."""
    run = LoggedRun.find(workspace.store, stamp.run_id)
    if run and run.fit and run.model_uri and run.run.info.lifecycle_stage == "active":
        return run
    if workspace.config.settings.fit:
        return None
    raise InputError(
        f"the previous {workspace.output.label} was made by run {stamp.run_id}, whose fit is no "
        f"longer in MLflow. Restore the run and its model version. Otherwise, {_REBUILD}"
    )
