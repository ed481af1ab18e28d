"""The flow that `ducknorm serve` deploys. It reads its YAML afresh at every run."""

from typing import Any

from prefect import flow, get_client
from prefect.runtime import flow_run

from ducknorm.config.load import load
from ducknorm.flows.housekeeping import process_tag
from ducknorm.pipeline.request import Request
from ducknorm.result import Summary
from ducknorm.runtime import environment


@flow(name="ducknorm-run", persist_result=False)
def scheduled(
    config: str,
    overrides: dict[str, Any] | None = None,
    publish: bool = False,
    force: bool = False,
    rechoose: bool = False,
) -> Summary:
    """Normalize a table.

    Args:
        config: The pipeline's YAML file.
        overrides: As with `--set`, such as {"normalize": "zscore"}. They make the run a trial.
        publish: Publish in spite of overrides.
        force: Run even if nothing has changed.
        rechoose: Let auto choose its methods afresh.
    """
    with get_client(sync_client=True) as client:
        client.update_flow_run(flow_run.id, tags=[*flow_run.tags, process_tag()])
    request = Request(
        load(config, overrides), "run", overrides or {}, None, publish, rechoose, force
    )
    with environment.importing():
        from ducknorm.flows.normalize import perform
    environment.hush()
    return perform(request)
