"""The commands that keep running: `serve` and `ui`."""

import os
import tempfile
import time
import webbrowser
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from ducknorm.config.config import Config
from ducknorm.config.load import load
from ducknorm.config.variables import without_password
from ducknorm.errors import InputError, listed, raise_all
from ducknorm.failures import explained
from ducknorm.flows.launch import client_variables, own_settings, require_api
from ducknorm.runtime import environment, servers
from ducknorm.runtime.child import Child, Server
from ducknorm.runtime.state import State

Show = Callable[..., None]
"""Prints lines."""


def ui(show: Show, path: Path, port: int | None, browser: bool) -> None:
    config = load(path)
    with suppress(KeyboardInterrupt), ExitStack() as held:
        children, (link,) = _mlflow(held, [config], port)
        show(f"MLflow: {link}", *["Press Ctrl-C to stop."] * len(children))
        if browser:
            webbrowser.open(link)
        _watch(children, until=lambda: not children)


def serve(
    show: Show, paths: Sequence[Path], prefect_port: int | None, mlflow_port: int | None
) -> None:
    configs = _load_all(paths)
    state = configs[0].state
    with suppress(KeyboardInterrupt), ExitStack() as held:
        server = None
        if api := os.environ.get("PREFECT_API_URL"):
            with own_settings(state, None):
                require_api()
            lines = [f"Prefect: {without_password(api).rstrip('/').removesuffix('/api')}"]
        else:
            ports = servers.ports(prefect_port, servers.PREFECT_PORT)
            server = held.enter_context(servers.start_prefect(state, True, ports))
            password_file = state.prefect_home / "password"
            lines = [f"Prefect: {server.url}  (the password is in {password_file})"]
        uis, links = _mlflow(held, configs, mlflow_port)
        children: list[Child] = [*uis]
        if server:
            server.wait("/api/health")
            children.append(server)
        ready = Path(held.enter_context(tempfile.TemporaryDirectory()), "ready")
        pipelines = [text for config in configs for text in (str(config.path), config.name)]
        log = state.make("logs") / "runs.log"
        command = "ducknorm.flows.schedule", [str(ready), os.getcwd(), *pipelines]
        variables = os.environ | client_variables(state, server) | _ui_variable(uis)
        scheduler = Child("the scheduler", *command, variables, log, folder=log.parent)
        children.append(held.enter_context(scheduler))
        _watch(children, until=ready.exists)
        for config, link in zip(configs, links, strict=True):
            lines += [f"{config.name}: {_when(config)}", f"  MLflow: {link}"]
        show(*lines, f"Runs are logged to {log}. Press Ctrl-C to stop.")
        _watch(children, until=lambda: False)


def _load_all(paths: Sequence[Path]) -> list[Config]:
    configs, problems = [], []
    for path in paths:
        try:
            configs.append(load(path))
        except InputError as error:
            problems.append(str(error))
    names = [config.name for config in configs]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        problems.append(
            f"more than one pipeline is named {listed(repeated)}. Give each its own `name`."
        )
    raise_all(problems)
    return configs


def _mlflow(
    held: ExitStack, configs: Sequence[Config], port: int | None
) -> tuple[list[Server], list[str]]:
    """Start a UI for each state folder, unless a team has one. Returns them, and the links."""
    remote = os.environ.get("MLFLOW_TRACKING_URI", "").startswith("http")
    uis: dict[State, Server] = {}
    for config in [] if remote else configs:
        if config.state not in uis:
            ports = servers.ports(None if uis else port, servers.MLFLOW_PORT)
            uis[config.state] = held.enter_context(servers.start_mlflow(config.state, ports))
    with environment.importing():
        from ducknorm.tracking.store import Store
    environment.hush()
    links = []
    for config in configs:
        with explained(config):
            store = Store(config.state, config.name)
            site = store.uri if remote else uis[config.state].url
            token = None if remote else config.state.mlflow_token()
            links.append(servers.runs_link(site, store.experiment(), token))
    for server in uis.values():
        server.wait("/health")
    return list(uis.values()), links


def _ui_variable(uis: Sequence[Server]) -> dict[str, str]:
    """Give scheduled runs the local UI's address, for their links, if they all share one."""
    return {"DUCKNORM_MLFLOW_UI": uis[0].url} if len(uis) == 1 else {}


def _when(config: Config) -> str:
    if not (schedule := config.settings.schedule):
        return "no schedule; start it from Prefect's UI"
    if schedule.cron:
        return f"cron {schedule.cron} ({schedule.timezone})"
    return f"every {schedule.interval}"


def _watch(children: Sequence[Child], until: Callable[[], bool]) -> None:
    """Wait, and fail if a child dies, so that a service manager restarts the whole."""
    while not until():
        for child in children:
            if child.process.poll() is not None:
                raise child.failure()
        time.sleep(0.2)
