"""Gathering what the steps found into the run's one result."""

from dataclasses import asdict

from ducknorm.errors import listed
from ducknorm.result import Result, ResultJson, Status
from ducknorm.steps.addresses import addresses
from ducknorm.steps.command_line import assignments
from ducknorm.steps.left_alone import left_alone
from ducknorm.steps.match_rows import Matched
from ducknorm.steps.next_steps import next_steps
from ducknorm.steps.open_source import Source
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.validate import Verdict
from ducknorm.tracking.recorder import Recorder
from ducknorm.transforms.fitter import small_groups


def make_result(
    workspace: Workspace,
    source: Source,
    recorder: Recorder,
    verdict: Verdict,
    warnings: list[str],
    notes: list[str],
    batch: Matched | None = None,
) -> ResultJson:
    """Return the result, with secrets hidden. A run that may publish has the status `checked`."""
    request = workspace.request
    status: Status = "trial" if request.trial else "checked"
    evidence = verdict.evidence
    scores = evidence and evidence.scores
    small = small_groups(evidence.fit) if evidence and evidence.learned_rows else []
    has_columns = evidence and not request.inverse
    result = Result(
        status=status if verdict.passed else "rejected",
        name=workspace.config.name,
        rows=batch.rows_after if batch else source.snapshot.rows,
        batch=batch.to_json() if batch else None,
        source=source.snapshot.label,
        output=workspace.output.label,
        columns=verdict.columns,
        checks=verdict.checks,
        warnings=warnings,
        notes=notes,
        r2=scores.to_json() if scores else None,
        target=workspace.config.settings.target,
        trial=request.trial,
        overrides=assignments(request),
        left_alone=left_alone(source, verdict.columns) if has_columns else {},
        next_steps=next_steps(request, verdict),
        examples=[f"Small groups: {listed(small)}."] if small else [],
    )
    hidden = workspace.config.variables.hide_in(asdict(result))
    return hidden | {"name": result.name} | addresses(recorder)
