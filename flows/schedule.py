"""The flow that `ducknorm serve` deploys, and the process that keeps a deployment for each YAML."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from prefect import flow, get_client, get_run_logger
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.runtime import deployment as this_deployment
from prefect.runtime import flow_run
from prefect.schedules import Cron, Interval
from prefect.states import Cancelled, Failed, State
from prefect.types.entrypoint import EntrypointType

from ducknorm.config.extends import files_of
from ducknorm.config.load import load
from ducknorm.config.schedule import Schedule
from ducknorm.errors import DucknormError, InputError
from ducknorm.flows.abandoned import close_abandoned, process_tag
from ducknorm.flows.overrides import Overrides, read_overrides
from ducknorm.flows.rejection import state_of
from ducknorm.flows.run_names import run_name
from ducknorm.request import Request
from ducknorm.result import ResultJson
from ducknorm.runtime import environment
from ducknorm.runtime.child import exit_with_descendants, stop_with_parent
from ducknorm.runtime.prefect_internals import omit_traceback_of_failed_state

_POLL_SECONDS = 2
_WORKING_DIRECTORY = "DUCKNORM_SERVED_FROM"
"""Holds `serve`'s working directory, which a run enters only once Prefect has its settings."""
_OVERLAPS = "Another run of this pipeline was still going."
_SCHEDULED = "scheduled"


def _name_of_run() -> str:
    """Return the name for the run that is starting. One started by hand ends in its given name."""
    pipeline, given = str(this_deployment.name), flow_run.name or ""
    if given.startswith(f"{pipeline} · "):  # it is being retried
        return given
    overrides = {}
    with suppress(InputError):  # the run itself reports a bad line
        overrides = read_overrides(flow_run.parameters.get("overrides"))
    trial = bool(overrides) and not flow_run.parameters.get("publish")
    label = _SCHEDULED if "auto-scheduled" in flow_run.tags else given
    return run_name(pipeline, overrides, trial, label)


@flow(name="ducknorm-run", flow_run_name=_name_of_run, persist_result=False)
def scheduled(
    config: str,
    overrides: Overrides = "",
    publish: bool = False,
    force: bool = False,
    rechoose: bool = False,
    refit: bool = False,
    accept: bool = False,
) -> ResultJson | State:
    """Normalize a table, as its YAML is now.

    Args:
        config: The pipeline's YAML file.
        overrides: One key=value a line, such as normalize=quantile. They make the run a trial.
            With none, the run publishes.
        publish: Publish in spite of overrides.
        force: Run even if nothing has changed.
        rechoose: Let auto choose its methods afresh.
        refit: Learn again, whatever the YAML's refit says. Ends a rollback's pin.
        accept: Publish although a guard objects.
    """
    omit_traceback_of_failed_state()
    os.chdir(os.environ[_WORKING_DIRECTORY])
    with process_tag() as process, get_client(sync_client=True) as client:
        client.update_flow_run(flow_run.id, tags=[*flow_run.tags, process])
        try:
            changes = read_overrides(overrides)
            request = Request(
                load(config, changes, flag="overrides"),
                overrides=changes,
                publish=publish,
                force=force,
                rechoose=rechoose,
                refit=refit,
                accept=accept,
            )
            return _run(request, fell_due=client.read_flow_run(flow_run.id).auto_scheduled)
        except DucknormError as error:
            get_run_logger().error("%s", error)
            return Failed(message=str(error))


def _run(request: Request, fell_due: bool) -> ResultJson | State:
    with environment.importing():
        from ducknorm.flows.normalize import normalize_and_report
    environment.hush()
    pipeline = request.config
    if fell_due and pipeline.state.is_running(pipeline.name):  # as `ducknorm run`, say
        return Cancelled(message=_OVERLAPS)
    result = normalize_and_report(request)
    return state_of(request, result) or result


def deployment(
    name: str, path: str, schedule: Schedule | None, active: bool = True, paused: bool = False
) -> RunnerDeployment:
    when = None
    if schedule and schedule.cron:
        when = Cron(schedule.cron, timezone=schedule.timezone, active=active)
    elif schedule and schedule.interval:
        when = Interval(schedule.interval, timezone=schedule.timezone, active=active)
    return RunnerDeployment.from_flow(
        scheduled,
        name=name,
        schedules=[when] if when else [],
        paused=paused,
        parameters={"config": path},
        tags=["ducknorm"],
        description=f"Runs `{Path(path).name}`, as it is when the run starts.",
        concurrency_limit=ConcurrencyLimitConfig(
            limit=1, collision_strategy=ConcurrencyLimitStrategy.ENQUEUE
        ),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


async def _deploy(
    runner: Runner, name: str, path: str, schedule: Schedule | None, resume: bool = False
) -> None:
    """Create or update a deployment. What was switched off in Prefect stays off.

    Stopping `serve` pauses its deployments, so starting it has to `resume` them.
    """
    async with get_client() as client:
        active, paused = True, False
        with suppress(ObjectNotFound):
            before = await client.read_deployment_by_name(f"{scheduled.name}/{name}")
            active = all(each.active for each in before.schedules)
            paused = before.paused and not resume
        identifier = await runner.aadd_deployment(deployment(name, path, schedule, active, paused))
        open_states = {"type": {"any_": ["SCHEDULED", "RUNNING"]}}
        ours = {"deployment_id": {"any_": [identifier]}, "state": open_states}
        runs = await client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(ours))
        running = [run for run in runs if run.state and run.state.is_running()]
        for run in runs:  # in a copied folder, an overdue run still names the original's YAML
            if run not in running and run.parameters.get("config", path) != path:
                await client.delete_flow_run(run.id)
        limit = (await client.read_deployment(identifier)).global_concurrency_limit
        # A run that was killed with its server never gave its slot back.
        if limit and limit.active_slots and not running:
            freed = GlobalConcurrencyLimitUpdate(active_slots=0)
            await client.update_global_concurrency_limit(limit.name, freed)


async def _cancel_overlapping(names: list[str]) -> None:
    """Cancel the runs that fell due during another. Those started by hand go on waiting."""
    waiting = FlowRunFilter.model_validate(
        {"state": {"name": {"any_": ["AwaitingConcurrencySlot"]}}}
    )
    ours = DeploymentFilter.model_validate(
        {"name": {"any_": names}, "tags": {"all_": ["ducknorm"]}}
    )
    async with get_client() as client:
        for run in await client.read_flow_runs(flow_run_filter=waiting, deployment_filter=ours):
            if run.auto_scheduled and run.deployment_id:
                pipeline = (await client.read_deployment(run.deployment_id)).name
                await client.update_flow_run(run.id, name=run_name(pipeline, {}, label=_SCHEDULED))
                await client.set_flow_run_state(run.id, Cancelled(message=_OVERLAPS))


async def _follow(
    runner: Runner, names: dict[str, str], deployed: dict[str, Schedule | None]
) -> None:
    """Cancel overlapping runs, and deploy edits of `schedule`. A broken file keeps its schedule."""
    seen: dict[str, list[int]] = {}
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        with suppress(Exception):
            await _cancel_overlapping(list(names.values()))
        for path, name in names.items():
            with suppress(Exception):  # Prefect may be down for a moment; the next turn retries
                modified = [file.stat().st_mtime_ns for file in files_of(Path(path))]
                if modified != seen.get(path):
                    if (schedule := _schedule(path, deployed[path])) != deployed[path]:
                        await _deploy(runner, name, path, schedule)
                    deployed[path], seen[path] = schedule, modified


def _schedule(path: str, otherwise: Schedule | None) -> Schedule | None:
    try:
        return load(path).settings.schedule
    except InputError:
        return otherwise


async def main(ready: Path, names: dict[str, str]) -> None:
    await asyncio.to_thread(close_abandoned)
    runner = Runner("ducknorm", query_seconds=_POLL_SECONDS, prefetch_seconds=0, limit=None)
    deployed = {path: _schedule(path, None) for path in names}
    for path, name in names.items():
        await _deploy(runner, name, path, deployed[path], resume=True)
    ready.touch()
    following = asyncio.create_task(_follow(runner, names, deployed))
    try:
        await runner.start()
    finally:
        following.cancel()


if __name__ == "__main__":
    from ducknorm.flows import (
        schedule as module,  # Prefect finds the flow by its module's real name
    )

    stop_with_parent(lambda: os.kill(os.getpid(), signal.SIGTERM), grace=10)
    names = dict(zip(sys.argv[3::2], sys.argv[4::2], strict=True))
    os.environ[_WORKING_DIRECTORY] = sys.argv[2]
    with suppress(SystemExit):
        asyncio.run(module.main(Path(sys.argv[1]), names))
    exit_with_descendants()
