"""Ending a run's record, once its fate is known."""

from ducknorm.report.links import report_route
from ducknorm.report.markdown import markdown
from ducknorm.report.page import page
from ducknorm.result import ResultJson, without_examples
from ducknorm.steps.look_back import look_back
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.validate import Verdict
from ducknorm.tracking.contents import result_file
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import REPORT_FILE
from ducknorm.tracking.version_description import describe_version


def close_record(
    workspace: Workspace, recorder: Recorder, verdict: Verdict, result: ResultJson
) -> ResultJson:
    """Register a published fit, write the report, and end the MLflow run."""
    store, config = workspace.store, workspace.config
    if result["status"] == "published" and workspace.request.command == "run":
        version = store.make_current(store.client.get_run(recorder.id))
        describe_version(store, version)
        result = result | {"model_uri": store.uri_of(version)}
    past = look_back(workspace, recorder)
    report = page(without_examples(result), verdict.evidence, past)
    if not (path := recorder.local_path(REPORT_FILE)):
        path = config.state.make("reports") / f"{config.name}.html"
        path.write_text(report, encoding="utf-8")
    result = result | {"report": str(path)}
    recorder.files({REPORT_FILE: report} | result_file(result))
    recorder.end(result["status"], markdown(result, report_route(recorder.experiment, recorder.id)))
    return result
