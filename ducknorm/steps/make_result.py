"""Gathering what the steps found into the run's one result."""

from dataclasses import asdict

from ducknorm.errors import listed
from ducknorm.result import Result, ResultJson, Status
from ducknorm.steps.match_rows import Matched
from ducknorm.steps.open_source import Source
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.validate import Verdict
from ducknorm.transforms.fitter import small_groups


def make_result(
    workspace: Workspace,
    source: Source,
    run_id: str,
    verdict: Verdict,
    warnings: list[str],
    notes: list[str],
    batch: Matched | None = None,
) -> ResultJson:
    """Return the result, with secrets hidden. A run that may publish has the status `checked`."""
    status: Status = "trial" if workspace.request.trial else "checked"
    evidence = verdict.evidence
    scores = evidence and evidence.scores
    small = small_groups(evidence.fit) if evidence and evidence.learned_rows else []
    result = Result(
        status=status if verdict.passed else "rejected",
        name=workspace.config.name,
        rows=batch.rows_after if batch else source.snapshot.rows,
        batch=batch.to_json() if batch else None,
        source=source.snapshot.label,
        output=workspace.output.label,
        run_id=run_id,
        tracking_uri=workspace.store.uri,
        columns=verdict.columns,
        checks=verdict.checks,
        warnings=warnings,
        notes=notes,
        r2=scores.to_json() if scores else None,
        examples=[f"Small groups: {listed(small)}."] if small else [],
    )
    addresses = {key: getattr(result, key) for key in ("name", "run_id", "tracking_uri")}
    return workspace.config.variables.hide_in(asdict(result)) | addresses
