"""The flow behind `run` and `apply`. Each step is the file of its name in `ducknorm/steps/`."""

from dataclasses import replace
from functools import partial
from typing import Any

from prefect import flow, get_run_logger, tags
from prefect.runtime import flow_run
from prefect.states import State

from ducknorm.expectations.user_checks import Configured
from ducknorm.failures import explained
from ducknorm.flows import prefect_api
from ducknorm.flows.abandoned import close_abandoned, process_tag
from ducknorm.flows.prefect_api import TaskRunner
from ducknorm.flows.rejection import state_of
from ducknorm.flows.run_names import run_name
from ducknorm.request import Request
from ducknorm.result import ResultJson, headline
from ducknorm.steps.check_drift import check_drift
from ducknorm.steps.check_source import check_source
from ducknorm.steps.choose_basis import Basis, Reuse, choose_basis
from ducknorm.steps.close_record import close_record
from ducknorm.steps.evaluate import evaluate
from ducknorm.steps.find_batch import find_batch, growing_stamp
from ducknorm.steps.find_published import find_published
from ducknorm.steps.fit_or_reuse import fit_or_reuse
from ducknorm.steps.guard_columns import guard_columns
from ducknorm.steps.guard_score import guard_score
from ducknorm.steps.guard_source import guard_expired, guard_source
from ducknorm.steps.guarded import Guarded
from ducknorm.steps.is_unchanged import is_unchanged
from ducknorm.steps.log_run import log_run
from ducknorm.steps.log_unchanged import log_unchanged
from ducknorm.steps.make_result import make_result
from ducknorm.steps.open_source import open_source, typed_for_fit, with_rows
from ducknorm.steps.open_workspace import open_workspace
from ducknorm.steps.profile_rows import Profile, profile_rows
from ducknorm.steps.publish import publish
from ducknorm.steps.refuse_codes import refuse_codes
from ducknorm.steps.reject import reject
from ducknorm.steps.resolve_checks import resolve_checks
from ducknorm.steps.resolve_columns import resolve_columns
from ducknorm.steps.start_record import start_record
from ducknorm.steps.transform import transform
from ducknorm.steps.validate import validate, verdict_of_guards


def normalize(request: Request) -> ResultJson:
    """Run one pipeline. The steps that take time are called as Prefect tasks.

    The basis is what the run takes from earlier ones, and the record is its MLflow run. Leaving the
    workspace discards whatever was staged and not published.
    """
    task = TaskRunner(request)
    with open_workspace(request) as workspace:
        warehouse, dask_client = workspace.warehouse, workspace.dask_client
        source = task(open_source, warehouse, request.config, dask_client, lazily=workspace.grew)
        published = find_published(workspace)
        basis = choose_basis(workspace, source, published)
        source = typed_for_fit(warehouse, source, basis.frozen_fit)
        recording = partial(start_record, workspace, flow_run_id=str(flow_run.id))
        guarded = Guarded(notes=published.notes) + guard_columns(request, source, published, basis)
        if not guarded.passed:
            task.judge(verdict_of_guards, guarded)
            source = with_rows(warehouse, source, dask_client)  # the record has its row count
            with recording(source, None) as record:
                return task(reject, workspace, record, source, guarded)

        def read_all_rows(basis: Basis) -> tuple[Profile, Configured]:
            whole = with_rows(warehouse, source, dask_client)
            inverses = request.inverse, request.inverse_target
            columns = resolve_columns(whole, basis.frozen_fit, *inverses, basis.task)
            checks = resolve_checks(request, whole, columns)
            return task(profile_rows, whole, columns, published.rows), checks

        batch = task(find_batch, workspace, source, published, basis) if workspace.grew else None
        alone = batch.alone if batch else None
        if alone:
            profile = alone.profile
            checks = resolve_checks(request, profile.source, profile.columns)
        else:
            profile, checks = read_all_rows(basis)
        if is_unchanged(workspace, profile, published, batch):
            with recording(profile.source, profile.digest) as record:
                return task(log_unchanged, record, profile, published, basis)
        refuse_codes(profile, published)
        guarded += task(guard_source, request, profile, published, basis, batch)
        guarded += check_source(request, profile, alone)
        if not guarded.passed:
            task.judge(verdict_of_guards, guarded)
            with recording(profile.source, profile.digest) as record:
                return task(reject, workspace, record, profile.source, guarded, alone)

        if basis.reuse is Reuse.FIT_UNLESS_DRIFTED:
            basis = check_drift(basis, profile, guarded)
            if batch and alone and not basis.frozen_fit:
                batch, alone = replace(batch, rebuild="the fit is new"), None
                guarded += guard_expired(request, batch)
                profile, checks = read_all_rows(basis)
            elif basis.frozen_fit and not alone:  # it is applied with its own groups and offsets
                profile, checks = read_all_rows(basis)
        fitted = task(fit_or_reuse, profile, basis)
        evaluation = task(evaluate, profile, fitted)
        guarded += guard_score(request, evaluation, published, is_batch=bool(alone))

        with recording(profile.source, profile.digest) as record:
            growing = growing_stamp(profile.source, basis, batch, record.id)
            staged = task(transform, workspace, profile, fitted.fit, record.id, growing, alone)
            verdict = task.judge(
                validate, profile, staged, fitted.fit, evaluation.scores, checks, guarded
            )
            warnings = [*profile.warnings, *fitted.warnings, *staged.warnings]
            notes = [
                *basis.notes,
                *(batch.notes if batch else ()),
                *evaluation.notes,
                *guarded.remarks,
            ]
            result = make_result(workspace, profile.source, record, verdict, warnings, notes, alone)
            result = task(log_run, workspace, record, profile, basis, guarded, verdict, result)
            if verdict.passed and not request.trial:
                result = task(publish, workspace, staged, result)
        # Outside the block: a failure from here on must not call a published run an error.
        return task(close_record, workspace, record, verdict, result)


def normalize_and_report(request: Request) -> ResultJson:
    """Run one pipeline inside a flow run, and show the result in Prefect."""
    with explained(request.config):
        close_abandoned()
        result = normalize(request)
    get_run_logger().info("%s", headline(result))
    if not prefect_api.attach_summary(result):
        result["warnings"].append("Prefect could not be reached to record this summary.")
    return result


def run_flow(request: Request) -> ResultJson:
    """Start a flow run here and now. Its parameters are only for Prefect's record."""
    pipeline = request.config
    results: list[ResultJson] = []
    shown_overrides = pipeline.variables.hide_in(request.overrides)
    name = run_name(pipeline.name, shown_overrides, trial=request.trial)

    # Given as text, the name would be a template, and an override may hold braces.
    @flow(name=f"ducknorm-{request.command}", flow_run_name=lambda: name, persist_result=False)
    def started(config: str, overrides: dict[str, Any]) -> State | None:
        results.append(normalize_and_report(request))
        return state_of(request, results[0])

    with explained(pipeline), process_tag() as process, tags("ducknorm", process):
        try:
            started(str(pipeline.path), shown_overrides)
        except Exception:  # with a result, the run was rejected or lost Prefect at its very end
            if not results:
                raise
    return results.pop()
