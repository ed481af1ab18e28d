"""The flow that `ducknorm serve` deploys, and the process that keeps a deployment for each YAML."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import flow, get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.runtime import flow_run
from prefect.schedules import Cron, Interval
from prefect.types.entrypoint import EntrypointType

from ducknorm.config.load import load
from ducknorm.config.schedule import Schedule
from ducknorm.errors import InputError
from ducknorm.flows.prefect_api import close_abandoned, process_tag
from ducknorm.request import Request
from ducknorm.result import ResultJson
from ducknorm.runtime import environment
from ducknorm.runtime.child import exit_with_descendants, stop_with_parent

_POLL_SECONDS = 2


@flow(name="ducknorm-run", persist_result=False)
def scheduled(
    config: str,
    overrides: dict[str, Any] | None = None,
    publish: bool = False,
    force: bool = False,
    rechoose: bool = False,
    refit: bool = False,
    accept: bool = False,
) -> ResultJson:
    """Normalize a table, as its YAML is now.

    Args:
        config: The pipeline's YAML file.
        overrides: As with `--set`, such as {"normalize": "zscore"}. They make the run a trial.
        publish: Publish in spite of overrides.
        force: Run even if nothing has changed.
        rechoose: Let auto choose its methods afresh.
        refit: Learn again, whatever the YAML's refit says. Ends a rollback's pin.
        accept: Publish although a guard objects.
    """
    with get_client(sync_client=True) as client:
        client.update_flow_run(flow_run.id, tags=[*flow_run.tags, process_tag()])
    pipeline = load(config, overrides)
    request = Request(
        pipeline, "run", overrides or {}, None, publish, rechoose, force, refit, accept
    )
    with environment.importing():
        from ducknorm.flows.normalize import fail_if_rejected, normalize_and_report
    environment.hush()
    result = normalize_and_report(request)
    fail_if_rejected(result)
    return result


def deployment(name: str, path: str, schedule: Schedule | None) -> RunnerDeployment:
    when = None
    if schedule and schedule.cron:
        when = Cron(schedule.cron, timezone=schedule.timezone)
    elif schedule and schedule.interval:
        when = Interval(schedule.interval, timezone=schedule.timezone)
    return RunnerDeployment.from_flow(
        scheduled,
        name=name,
        schedules=[when] if when else [],
        parameters={"config": path},
        tags=["ducknorm"],
        description=f"Runs `{Path(path).name}`, as it is when the run starts.",
        concurrency_limit=ConcurrencyLimitConfig(
            limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
        ),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


async def _deploy(runner: Runner, name: str, path: str, schedule: Schedule | None) -> None:
    identifier = await runner.aadd_deployment(deployment(name, path, schedule))
    async with get_client() as client:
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


async def _follow(
    runner: Runner, names: dict[str, str], deployed: dict[str, Schedule | None]
) -> None:
    """Deploy edits of `schedule`. A broken file keeps its schedule, and fails its runs."""
    seen: dict[str, int] = {}
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        for path, name in names.items():
            with suppress(Exception):  # Prefect may be down for a moment; the next turn retries
                if (modified := os.stat(path).st_mtime_ns) != seen.get(path):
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
        await _deploy(runner, name, path, deployed[path])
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
    names = dict(zip(sys.argv[2::2], sys.argv[3::2], strict=True))
    with suppress(SystemExit):
        asyncio.run(module.main(Path(sys.argv[1]), names))
    exit_with_descendants()
