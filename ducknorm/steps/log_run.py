"""Logging all that later runs need, before the output's stamp names this one."""

import json

from ducknorm.result import ResultJson
from ducknorm.runtime.progress import say
from ducknorm.steps.choose_basis import Basis
from ducknorm.steps.guarded import Guarded
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.profile_rows import Profile
from ducknorm.steps.validate import Verdict
from ducknorm.tracking import contents, logged_run
from ducknorm.tracking.ownership import claim_name
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import FIT_FILE, MODEL_RUN
from ducknorm.transforms import serialize


def log_run(
    workspace: Workspace,
    recorder: Recorder,
    profile: Profile,
    basis: Basis,
    guarded: Guarded,
    verdict: Verdict,
    result: ResultJson,
) -> ResultJson:
    """Log the fit, the findings and the digests. Returns the result with the model's address."""
    assert verdict.evidence
    say("logging")
    config, scores = workspace.config, verdict.evidence.scores
    fit = basis.fit if basis.narrowed and basis.fit else verdict.evidence.fit
    fit_json = serialize.dumps(fit)
    reused = basis.earlier if basis.frozen_fit else None
    model_uri = _serving_model(workspace, reused, fit_json) if reused else None
    tags = {
        logged_run.CONFIG_DIGEST: config.digest(),
        logged_run.LEARNING_DIGEST: config.learning_digest(),
        logged_run.SOURCE_DIGEST: profile.digest,
        logged_run.SPLIT_DIGEST: profile.split_digest,
        logged_run.REUSED: reused and (reused.tag(logged_run.REUSED) or reused.model_run),
        logged_run.PINNED: basis.pinned and config.learning_digest(),
        logged_run.TASK: (scores.task if scores else basis.task) or "none",
        logged_run.ACCEPTED: guarded.accepted and "true",
        MODEL_RUN: reused and model_uri and reused.model_run,
    }
    # The model goes before the metrics, or MLflow links each one to it.
    result = result | {"model_uri": model_uri or recorder.model(fit_json)}
    files = {FIT_FILE: fit_json} | contents.result_file(result)
    if fit.choices:
        files["pinned.yaml"] = contents.pinned_yaml(config, fit, scores)
    if result["status"] == "checked" and workspace.request.command == "run":
        tags[logged_run.OUTPUT_DIGEST] = workspace.output.fingerprint(staged=True)
        files[logged_run.GUARDS_FILE] = json.dumps(guarded.memory)
        claim_name(workspace.store, config)
    recorder.log(tags={key: value for key, value in tags.items() if value})
    contents.log_findings(recorder, result, scores, verdict.records, guarded.statistics)
    recorder.files(files)
    return result


def _serving_model(
    workspace: Workspace, earlier: logged_run.LoggedRun, fit_json: str
) -> str | None:
    """Return the earlier run's registered model, unless this run needs one of its own."""
    applies_it = workspace.request.command == "apply" and not workspace.config.settings.fit
    is_same = applies_it or (earlier.fit and serialize.dumps(earlier.fit) == fit_json)
    return earlier.model_uri if is_same else None
