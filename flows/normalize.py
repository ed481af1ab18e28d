"""The flow behind `run` and `apply`."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from threadpoolctl import threadpool_limits

from ducknorm.flows.cluster import dask_client
from ducknorm.flows.housekeeping import artifact_key, close_abandoned
from ducknorm.pipeline.faults import explained
from ducknorm.pipeline.request import Request
from ducknorm.pipeline.run import Run
from ducknorm.report.markdown import markdown
from ducknorm.result import Summary, failed_checks, headline

R = TypeVar("R")


class Rejected(Exception):
    """Fails the flow run. The summary goes on to whoever started it."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(
            "; ".join(str(check) for check in failed_checks(summary)[:5] if check.blocks)
        )
        self.summary = summary


def _task(name: str, step: Callable[[Run], R]) -> Callable[[Run], R]:
    @task(name=name, description=step.__doc__, cache_policy=NO_CACHE, persist_result=False)
    def perform(run: Run) -> R:
        with explained(run.config):
            return step(run)

    return perform


open_source = _task("open source", Run.open)
read = _task("read", Run.read)
is_unchanged = _task("compare with published", Run.is_unchanged)
record_unchanged = _task("log", Run.record_unchanged)
fit = _task("fit", Run.fit)
evaluate = _task("evaluate", Run.evaluate)
transform = _task("transform", Run.transform)
validate = _task("validate", Run.validate)
log = _task("log", Run.log)
publish = _task("publish", Run.publish)


def _steps(run: Run) -> Summary:
    open_source(run)
    read(run)
    if is_unchanged(run):
        return record_unchanged(run)
    fit(run)
    evaluate(run)
    transform(run)
    passed = validate(run)
    log(run)
    if passed and not run.request.trial:
        publish(run)
    return run.finish()


def perform(request: Request) -> Summary:
    """The body of a flow run, whether a person or a schedule started it."""
    config = request.config
    with explained(config), ExitStack() as held:
        close_abandoned()
        held.enter_context(threadpool_limits(1))  # BLAS threads spin on the cores that ours need
        run = held.enter_context(Run(request, held.enter_context(dask_client(config))))
        run.tags["prefect.flow_run_id"] = str(flow_run.id)
        summary = _steps(run)
    get_run_logger().info("%s", headline(summary))
    try:
        create_markdown_artifact(markdown(summary), artifact_key(config.name), headline(summary))
    except (
        Exception
    ):  # the work is done and recorded in MLflow; losing Prefect now must not hide that
        summary["warnings"].append("Prefect could not be reached to record this summary.")
    if summary["status"] == "rejected":
        raise Rejected(summary)
    return summary


def run_flow(request: Request) -> Summary:
    """Run the flow here and now. Its parameters are only for the record."""
    results: list[Summary] = []

    @flow(
        name=f"ducknorm-{request.command}", flow_run_name=request.config.name, persist_result=False
    )
    def normalize(config: str, overrides: dict[str, Any]) -> None:
        results.append(perform(request))

    try:
        normalize(str(request.config.path), request.config.variables.hide_in(request.overrides))
    except Rejected as rejected:
        return rejected.summary
    except Exception:
        if not results:
            raise
    return results[0]
