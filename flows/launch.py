"""Getting ready to run flows: the Prefect API is the caller's, a team's, or one started here.

This module loads no Prefect, so that a local server starts while the libraries are being imported.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ducknorm.config.variables import without_password
from ducknorm.errors import DucknormError
from ducknorm.request import Request
from ducknorm.result import ResultJson
from ducknorm.runtime import environment
from ducknorm.runtime.progress import say
from ducknorm.runtime.servers import start_prefect
from ducknorm.runtime.state import State


def _inside_a_flow() -> bool:
    context = sys.modules.get("prefect.context")
    return bool(context and (context.FlowRunContext.get() or context.TaskRunContext.get()))


@contextmanager
def launch(state: State, verbose: bool = False) -> Iterator[Callable[[Request], ResultJson]]:
    """Connect to Prefect, and lend `run_flow` for the pipelines of this state folder."""
    with ExitStack() as held:
        say("starting")
        has_api = _inside_a_flow() or os.environ.get("PREFECT_API_URL")
        server = None if has_api else held.enter_context(start_prefect(state))
        with environment.importing():
            from prefect import settings

            from ducknorm.flows.normalize import run_flow
            from ducknorm.flows.prefect_api import flush_records, off_the_console
        environment.hush()
        if not verbose and not _inside_a_flow():
            held.enter_context(off_the_console())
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
        yield run_flow


def require_api() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        try:
            client.hello().raise_for_status()
        except Exception as error:
            cause = str(error).partition("\n")[0] or type(error).__name__
            message = (
                f"cannot use the Prefect API at {client.api_url} ({cause}). Check that it is up "
                "and that your credentials are set, or unset PREFECT_API_URL to use a local server."
            )
            raise DucknormError(without_password(message)) from None
