"""Ending a run whose source was refused, before anything was learned or written."""

from ducknorm.result import ResultJson
from ducknorm.steps.close_record import close_record
from ducknorm.steps.guarded import Guarded
from ducknorm.steps.make_result import make_result
from ducknorm.steps.match_rows import Matched
from ducknorm.steps.open_source import Source
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.validate import verdict_of_guards
from ducknorm.tracking.contents import log_findings
from ducknorm.tracking.recorder import Recorder


def reject(
    workspace: Workspace,
    recorder: Recorder,
    source: Source,
    guarded: Guarded,
    batch: Matched | None = None,
) -> ResultJson:
    """Record the guards' objections."""
    verdict = verdict_of_guards(guarded)
    result = make_result(workspace, source, recorder, verdict, [], guarded.notes, batch)
    log_findings(recorder, result, None, verdict.records, guarded.statistics)
    return close_record(workspace, recorder, verdict, result)
