"""Recording a run that had nothing to publish."""

from ducknorm.report.links import report_route
from ducknorm.report.markdown import markdown
from ducknorm.result import ResultJson
from ducknorm.steps.addresses import addresses
from ducknorm.steps.choose_basis import Basis
from ducknorm.steps.find_published import Published
from ducknorm.steps.is_unchanged import was_rolled_back
from ducknorm.steps.profile_rows import Profile
from ducknorm.tracking.contents import BATCH_METRICS
from ducknorm.tracking.logged_run import PINNED
from ducknorm.tracking.ownership import claim_name
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import MODEL_RUN

_HELD = (
    "This source and config are the ones that were rolled back, so they are not published again. "
    "Mend either, or publish them anyway with --force."
)


def log_unchanged(
    recorder: Recorder, profile: Profile, published: Published, basis: Basis
) -> ResultJson:
    """Log a small run that repeats the published one's result, to show that the schedule fired."""
    last = published.last
    assert last and last.result
    held = [_HELD] if was_rolled_back(profile, published) else []
    result: ResultJson = last.result | {
        "status": "unchanged",
        **addresses(recorder, reported_in=last.id),
        "batch": None,
        "model_uri": last.model_uri,
        "notes": [*held, *published.notes, *(basis.notes if basis.pinned else ())],
    }
    logged = last.run.data.metrics
    metrics = {key: logged[key] for key in logged if "/" not in key and key not in BATCH_METRICS}
    pin = {PINNED: last.pinned_under} if basis.pinned else {}
    recorder.log(metrics=metrics, tags={MODEL_RUN: last.model_run} | pin)
    claim_name(recorder.store, recorder.config)
    route = report_route(recorder.experiment, last.id)
    applies = f"[The report of run {last.id[:8]}]({route}) still applies."
    recorder.end("unchanged", f"{applies}\n\n{markdown(result, route)}")
    return result
