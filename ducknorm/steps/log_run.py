"""Logging all that later runs need, before the output's stamp names this one."""

from ducknorm.result import ResultJson
from ducknorm.runtime.progress import say
from ducknorm.steps.fit_or_reuse import Fitted
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.profile_rows import Profile
from ducknorm.steps.validate import Verdict
from ducknorm.tracking import contents, logged_run
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import FIT_FILE, MODEL_RUN
from ducknorm.transforms import serialize


def log_run(
    workspace: Workspace,
    recorder: Recorder,
    profile: Profile,
    fitted: Fitted,
    verdict: Verdict,
    result: ResultJson,
) -> ResultJson:
    """Log the fit, the findings and the digests. Returns the result with the model's address."""
    say("logging")
    config, earlier = workspace.config, fitted.reused_from
    fit_json = serialize.dumps(fitted.fit)
    tags = {
        logged_run.CONFIG_DIGEST: config.digest(),
        logged_run.LEARNING_DIGEST: config.learning_digest(),
        logged_run.SOURCE_DIGEST: profile.digest,
    }
    if result["status"] == "checked":
        tags[logged_run.OUTPUT_DIGEST] = workspace.output.fingerprint(staged=True)
    model_uri = None
    if earlier and earlier.fit:
        tags[logged_run.REUSED] = earlier.model_run
        if workspace.request.command == "apply" or earlier.fit.policy == fitted.fit.policy:
            model_uri = earlier.model_uri
        if model_uri:
            tags[MODEL_RUN] = earlier.model_run
    # The model goes before the metrics, or MLflow links each one to it.
    result = result | {"model_uri": model_uri or recorder.model(fit_json)}
    recorder.log(tags=tags)
    contents.log_findings(recorder, result, verdict.evidence.scores, verdict.record)
    recorder.files({FIT_FILE: fit_json} | contents.result_file(result))
    if fitted.fit.choices:
        recorder.files({"pinned.yaml": contents.pinned_yaml(config, fitted.fit)})
    return result
