"""Recording a run that had nothing to do."""

from ducknorm.report.markdown import markdown
from ducknorm.result import ResultJson
from ducknorm.tracking.logged_run import LoggedRun
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import MODEL_RUN


def log_unchanged(recorder: Recorder, published: LoggedRun) -> ResultJson:
    """Log a small run that repeats the published one's result, to show that the schedule fired."""
    assert published.result
    result: ResultJson = published.result | {
        "status": "unchanged",
        "run_id": recorder.id,
        "model_uri": published.model_uri,
        "tracking_uri": recorder.store.uri,
        "notes": [],
    }
    metrics = {key: value for key, value in published.run.data.metrics.items() if "/" not in key}
    recorder.log(metrics=metrics, tags={MODEL_RUN: published.model_run})
    recorder.end("unchanged", markdown(result))
    return result
