"""The Prefect API that a command's flows report to: the caller's, a team's, or one started here.

This module loads no Prefect, so that a local server starts while the libraries are being imported.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ducknorm.config.variables import without_password
from ducknorm.errors import DucknormError
from ducknorm.pipeline.faults import explained
from ducknorm.pipeline.request import Request, progress
from ducknorm.result import Summary
from ducknorm.runtime import environment
from ducknorm.runtime.servers import start_prefect
from ducknorm.runtime.state import State


def _run(request: Request) -> Summary:
    from prefect import tags

    from ducknorm.flows.housekeeping import process_tag
    from ducknorm.flows.normalize import run_flow

    with explained(request.config), tags("ducknorm", process_tag()):
        return run_flow(request)


def _inside_a_flow() -> bool:
    context = sys.modules.get("prefect.context")
    return bool(context and (context.FlowRunContext.get() or context.TaskRunContext.get()))


@contextmanager
def session(state: State, verbose: bool = False) -> Iterator[Callable[[Request], Summary]]:
    """Lends a function that runs the flow for pipelines of this state folder."""
    with ExitStack() as held:
        progress.get()("starting")
        has_api = _inside_a_flow() or os.environ.get("PREFECT_API_URL")
        server = None if has_api else held.enter_context(start_prefect(state))
        with environment.importing():
            from prefect import settings

            import ducknorm.flows.normalize  # noqa: F401
            from ducknorm.flows.housekeeping import flush_records
        environment.hush()
        if not verbose and not _inside_a_flow():
            held.enter_context(environment.prefect_off_the_console())
        updates: dict[Any, Any] = {settings.PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: False}
        if server:
            server.wait("/api/health")
            updates |= {
                settings.PREFECT_API_URL: f"{server.url}/api",
                settings.PREFECT_API_AUTH_STRING: state.prefect_password(),
            }
        elif not _inside_a_flow():  # Prefect read the environment when it was first imported
            for key in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "PREFECT_API_KEY"):
                updates |= {getattr(settings, key): os.environ[key]} if key in os.environ else {}
        held.enter_context(settings.temporary_settings(updates))
        if not _inside_a_flow():
            held.callback(flush_records)
        if not server:
            require_api()
        yield _run


def require_api() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        try:
            client.hello().raise_for_status()
        except Exception as error:
            raise DucknormError(
                without_password(
                    f"cannot use the Prefect API at {client.api_url} "
                    f"({str(error).splitlines()[0] if str(error) else type(error).__name__}). "
                    "Check that it is up and that your credentials are set, or unset "
                    "PREFECT_API_URL to use a local server."
                )
            ) from None
