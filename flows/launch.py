"""Getting ready to run flows: the Prefect API is the caller's, a team's, `serve`'s or a new one.

This module loads no Prefect, so that a local server starts while the libraries are being imported.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from ducknorm.config.variables import without_password
from ducknorm.errors import DucknormError
from ducknorm.request import Request
from ducknorm.result import ResultJson
from ducknorm.runtime import environment
from ducknorm.runtime.child import Server
from ducknorm.runtime.prefect_internals import (
    flush_records,
    inside_a_flow,
    off_the_console,
    settings_from_environment,
)
from ducknorm.runtime.prefect_sharing import BorrowedServer, borrow
from ducknorm.runtime.progress import say
from ducknorm.runtime.servers import start_prefect
from ducknorm.runtime.state import State

LocalServer = Server | BorrowedServer


@contextmanager
def launch(state: State, verbose: bool = False) -> Iterator[Callable[[Request], ResultJson]]:
    """Connect to Prefect, and lend `run_flow` for the pipelines of this state folder."""
    with ExitStack() as held:
        say("starting")
        is_subflow = inside_a_flow()
        has_api = is_subflow or os.environ.get("PREFECT_API_URL")
        server = None if has_api else _local_server(held, state)
        with environment.importing():
            if not is_subflow:
                held.enter_context(own_settings(state, server))
            from ducknorm.flows.normalize import run_flow
        environment.hush()
        if not is_subflow:
            if not verbose:
                held.enter_context(off_the_console())
            held.callback(flush_records)
        if isinstance(server, Server):
            server.wait("/api/health")
        else:
            require_api()
        yield run_flow


def _local_server(held: ExitStack, state: State) -> LocalServer:
    """Return the server of a running `serve`, or else start one."""
    return held.enter_context(borrow(state)) or held.enter_context(start_prefect(state))


def client_variables(state: State, server: LocalServer | None) -> dict[str, str]:
    """Return the variables that point Prefect at this state folder, and at a local server."""
    variables = {"PREFECT_HOME": str(state.make("prefect"))}
    if server:
        variables["PREFECT_API_URL"] = f"{server.url}/api"
        variables["PREFECT_API_AUTH_STRING"] = state.prefect_password()
    return variables


@contextmanager
def own_settings(state: State, server: LocalServer | None) -> Iterator[None]:
    """Use Prefect with settings of our own. A local password does not stay in the environment."""
    with ExitStack() as held:
        held.enter_context(environment.changed(client_variables(state, None)))
        with environment.changed(client_variables(state, server)):
            held.enter_context(settings_from_environment())
        yield


def require_api() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        try:
            client.hello().raise_for_status()
        except Exception as error:
            cause = str(error).partition("\n")[0] or type(error).__name__
            message = (
                f"cannot use the Prefect API at {client.api_url} ({cause}). Check that it is up "
                "and that PREFECT_API_AUTH_STRING or PREFECT_API_KEY is right, or unset "
                "PREFECT_API_URL to use a local server."
            )
            raise DucknormError(without_password(message)) from None
