"""Reading the earlier runs that a report compares with."""

from datetime import UTC, datetime

from mlflow.entities import Run

from ducknorm.report.past import Past, PastRun
from ducknorm.steps.open_workspace import Workspace
from ducknorm.tracking.changes import PUBLISHED, Side, changes, setting_changes
from ducknorm.tracking.recorder import Recorder

CHARTED_RUNS = 20  # more would crowd the chart at a phone's width


def look_back(workspace: Workspace, recorder: Recorder) -> Past | None:
    """Return the recent published runs, and the changes since the one that made the output."""
    if workspace.request.command == "apply":  # its rows are not the pipeline's
        return None
    store = workspace.store
    found = store.client.search_runs([recorder.experiment], PUBLISHED, max_results=CHARTED_RUNS)
    runs = {run.info.run_id: run for run in found}
    if not runs:
        return None
    last = found[0]
    if stamp := workspace.stamp:  # after a rollback, the output is not the newest run's
        last = runs.get(stamp.run_id) or store.run(stamp.run_id) or last
    then, now = Side(store, last), Side(store, recorder.run)
    methods = then.method_names or None, now.method_names or None
    return Past(
        recent=[_past_run(run) for run in reversed(found)],
        last=_past_run(last),
        settings=setting_changes(then.settings, now.settings),
        methods=changes(*methods, "column"),
        statistics=changes(then.statistics, now.statistics, "column", "statistic"),
        last_was_batch=bool(then.result and then.result.get("batch")),
    )


def _past_run(run: Run) -> PastRun:
    metrics = run.data.metrics
    started = datetime.fromtimestamp(run.info.start_time / 1000, UTC)
    return PastRun(run.info.run_id, started, metrics.get("rows"), metrics.get("r2_after"))
