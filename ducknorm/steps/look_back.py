"""Reading the earlier runs that a report compares with."""

from datetime import UTC, datetime

from mlflow.entities import Run

from ducknorm.report.past import Past, PastRun
from ducknorm.result import ResultJson
from ducknorm.steps.open_workspace import Workspace
from ducknorm.tracking import comparison
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import CONFIG_FILE

CHARTED_RUNS = 20  # more would crowd the chart at a phone's width


def look_back(workspace: Workspace, recorder: Recorder, result: ResultJson) -> Past | None:
    """Return the recent published runs, and the changes since the one that made the output."""
    if workspace.request.command == "apply":  # its rows are not the pipeline's
        return None
    store = workspace.store
    found = store.client.search_runs(
        [recorder.experiment], comparison.PUBLISHED, max_results=CHARTED_RUNS
    )
    runs = {run.info.run_id: run for run in found}
    if not runs:
        return None
    last = found[0]
    if stamp := workspace.stamp:  # after a rollback, the output is not the newest run's
        last = runs.get(stamp.run_id) or store.run(stamp.run_id) or last
    earlier = store.result_of(last.info.run_id) or {"columns": {}}
    settings = [
        comparison.settings_in(store.artifact(run_id, CONFIG_FILE))
        for run_id in (last.info.run_id, recorder.id)
    ]
    methods = [comparison.methods_in(each) for each in (earlier, result)]
    statistics = [comparison.statistics_in(each) for each in (earlier, result)]
    return Past(
        recent=[_past_run(run) for run in reversed(found)],
        last=_past_run(last),
        settings=comparison.setting_changes(*settings),
        methods=comparison.changes(methods[0], methods[1], "column"),
        statistics=comparison.changes(statistics[0], statistics[1], "column", "statistic"),
        last_was_batch=bool(earlier.get("batch")),
    )


def _past_run(run: Run) -> PastRun:
    metrics = run.data.metrics
    started = datetime.fromtimestamp(run.info.start_time / 1000, UTC)
    return PastRun(run.info.run_id, started, metrics.get("rows"), metrics.get("r2_after"))
