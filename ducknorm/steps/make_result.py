"""Gathering what the steps found into the run's one result."""

from dataclasses import asdict

from ducknorm.result import Result, ResultJson, Status
from ducknorm.steps.evaluate import Evaluation
from ducknorm.steps.fit_or_reuse import Fitted
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.profile_rows import Profile
from ducknorm.steps.transform import Staged
from ducknorm.steps.validate import Verdict


def make_result(
    workspace: Workspace,
    profile: Profile,
    fitted: Fitted,
    evaluation: Evaluation,
    staged: Staged,
    verdict: Verdict,
) -> ResultJson:
    """Return the result, with secrets hidden. A run that may publish has the status `checked`."""
    status: Status = "trial" if workspace.request.trial else "checked"
    result = Result(
        status=status if verdict.passed else "rejected",
        name=workspace.config.name,
        rows=profile.source.snapshot.rows,
        source=profile.source.snapshot.label,
        output=workspace.output.label,
        run_id=staged.stamp.run_id,
        tracking_uri=workspace.store.uri,
        columns=verdict.columns,
        checks=verdict.checks,
        warnings=[*profile.warnings, *fitted.warnings, *staged.warnings],
        notes=[*fitted.notes, *evaluation.notes],
        r2=evaluation.scores.to_json() if evaluation.scores else None,
    )
    addresses = {key: getattr(result, key) for key in ("name", "run_id", "tracking_uri")}
    return workspace.config.variables.hide_in(asdict(result)) | addresses
