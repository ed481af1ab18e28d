"""Where a run's records are, as its result gives them."""

from datetime import UTC, datetime
from typing import Any

from prefect.runtime import flow_run

from ducknorm.report.links import links
from ducknorm.tracking.recorder import Recorder


def addresses(recorder: Recorder, reported_in: str | None = None) -> dict[str, Any]:
    """Return the result's keys that locate a run. `reported_in` is the run that has its report."""
    store, config = recorder.store, recorder.config
    started = datetime.fromtimestamp(recorder.run.info.start_time / 1000, UTC)
    ids = recorder.experiment, recorder.id, reported_in or recorder.id, flow_run.id
    return {
        "run_id": recorder.id,
        "started": started.isoformat(timespec="seconds"),
        "tracking_uri": store.uri,
        "flow_run_id": flow_run.id,
        "links": links(config.state.tracking_uri, *ids),
        "config": recorder.hide(str(config.path)),
    }
