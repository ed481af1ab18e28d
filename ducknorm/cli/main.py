"""The commands and their options."""

import io
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from ducknorm import __version__
from ducknorm.cli import options, records, views
from ducknorm.cli.options import Assignments, ConfigPath, Debug, Format, Json
from ducknorm.cli.terminal import Terminal
from ducknorm.runtime import environment

app = typer.Typer(
    help="Normalize DuckDB table columns, check the result, and record whether it helped.",
    epilog="Exit codes: 0 done, 1 checks failed, 2 bad config or input, 3 anything else.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # its panels show every flag as taking a <bool>
    pretty_exceptions_enable=False,
)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    debug: Debug = False,
) -> None:
    Terminal.always_debug = debug
    if version:
        print(f"ducknorm {__version__}")
        raise typer.Exit


@app.command()
def demo(
    folder: options.DemoFolder = Path("demo"), json: Json = False, debug: Debug = False
) -> None:
    """Build a small real warehouse and its YAML, and run it."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.pipelines import run_all
        from ducknorm.commands.run import run_request
        from ducknorm.demo import CAVEAT, build

        run_all(terminal, [run_request(build(folder), {}, force=True)])
        terminal.note(CAVEAT)


@app.command()
def init(
    data: options.Data,
    table: options.Table = None,
    target: options.Target = None,
    output: options.Destination = None,
    source_options: options.SourceOptions = None,
    keep: options.Kept = None,
    debug: Debug = False,
) -> None:
    """Write a commented, working YAML from the data."""
    with Terminal(False, debug) as terminal:
        from ducknorm.commands.init import init

        views.show_starter(
            terminal, *init(data, table, target, output, source_options or (), keep or ())
        )


@app.command()
def plan(
    configs: options.ConfigPaths,
    assignments: Assignments = None,
    no_data: options.NoData = False,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Check the configs, and show what each column would get. Writes nothing."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.pipelines import going_on, loaded
        from ducknorm.commands.check_configs import Claims, plan_without_data
        from ducknorm.commands.plan import plan

        claims = Claims()
        for path in configs:
            with going_on(terminal, path), loaded(path, assignments) as pipeline:
                claims.add(pipeline)
                if not no_data:
                    views.show_plan(terminal, plan(pipeline))
                else:
                    views.show_valid(terminal, plan_without_data(pipeline), path)


@app.command()
def run(
    configs: options.AnyConfigs = None,
    assignments: Assignments = None,
    from_run: options.FromRun = None,
    publish: options.Publish = False,
    rechoose: options.Rechoose = False,
    force: options.Force = False,
    refit: options.Refit = False,
    accept: options.Accept = False,
    adopt: options.Adopt = False,
    watch: options.Watch = False,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Fit, check, log and publish."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.pipelines import going_on, run_all
        from ducknorm.commands.run import run_request
        from ducknorm.config.load import parse_overrides

        overrides = parse_overrides(assignments or ())
        flags = {"publish": publish, "rechoose": rechoose, "force": force}
        flags |= {"refit": refit, "accept": accept, "adopt": adopt}
        if watch:
            from ducknorm.cli.watch import watch_one

            return watch_one(terminal, configs or [], overrides, from_run, flags)
        requests = []
        for path in list[Path | None](configs or ()) or [None]:
            with going_on(terminal, path):
                requests.append(run_request(path, overrides, from_run, **flags))
        run_all(terminal, requests)


@app.command()
def apply(
    config: ConfigPath,
    output: Annotated[str, typer.Option(help="A table, or a Parquet file.")],
    source: Annotated[
        str | None, typer.Option(help="A table, a file or folder, or {query: ...}.")
    ] = None,
    version: options.Version = None,
    inverse: options.Inverse = False,
    inverse_target: options.InverseTarget = False,
    accept: options.Accept = False,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Use a logged fit on other rows, without learning from them."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.pipelines import run_all
        from ducknorm.commands.apply import apply_request

        request = apply_request(config, source, output, version, inverse, accept, inverse_target)
        run_all(terminal, [request])


@app.command()
def rollback(
    config: ConfigPath,
    to: options.ToVersion = None,
    accept: options.Accept = False,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Put back the previous output and its fit, and pin that fit."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.pipelines import going_on, loaded, run_all
        from ducknorm.commands.run import run_request

        with going_on(terminal, config):
            if to:
                return run_all(terminal, [run_request(config, {}, version=to, accept=accept)])
            with loaded(config) as pipeline:
                with environment.importing():
                    from ducknorm.commands.rollback import rollback
                environment.hush()
                views.show_rollback(terminal, rollback(pipeline))


app.command()(records.history)
app.command()(records.diff)


@app.command()
def compare(
    config: ConfigPath,
    models: options.Models = None,
    assignments: Assignments = None,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Rank every method on the same folds. Publishes nothing."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.pipelines import loaded
        from ducknorm.transforms.evaluation.models import named_model

        names = dict.fromkeys(name.strip() for each in models or () for name in each.split(","))
        asked = [named_model(name, "--model") for name in names]
        with loaded(config, assignments) as pipeline:
            with environment.importing():
                from ducknorm.commands.compare import compare
            environment.hush()
            views.show_leaderboard(terminal, compare(pipeline, asked), config)


@app.command()
def export(
    config: ConfigPath,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.sql,
    source: Annotated[str | None, typer.Option(help="The table that the SQL reads.")] = None,
    columns: options.Columns = None,
    version: options.Version = None,
    inverse: options.Inverse = False,
    inverse_target: options.InverseTarget = False,
    debug: Debug = False,
) -> None:
    """Print the current fit as DuckDB SQL or JSON."""
    with Terminal(False, debug) as terminal:
        from ducknorm.cli.pipelines import loaded

        with loaded(config) as pipeline:
            with environment.importing():
                from ducknorm.commands.export import export
            names = [name.strip() for name in columns.split(",")] if columns else None
            terminal.raw(export(pipeline, form, version, inverse, source, names, inverse_target))


@app.command()
def serve(
    configs: options.ConfigPaths,
    prefect_port: options.PrefectPort = None,
    mlflow_port: options.MlflowPort = None,
    debug: Debug = False,
) -> None:
    """Run the pipelines on their schedules, with the Prefect and MLflow UIs."""
    with Terminal(False, debug) as terminal:
        from ducknorm.commands.serve import serve

        serve(terminal.show, configs, prefect_port, mlflow_port)


@app.command()
def ui(
    config: ConfigPath,
    port: options.MlflowPort = None,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    debug: Debug = False,
) -> None:
    """Open the MLflow UI on this pipeline's runs."""
    with Terminal(False, debug) as terminal:
        from ducknorm.commands.serve import ui

        ui(terminal.show, config, port, browser and terminal.out.is_terminal)


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from ducknorm.config.json_schema import json_schema

    print(json_schema(), end="")


def _repeat_lost_signal(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops an interrupt that arrives during a finalizer, so send it again."""
    if isinstance(unraisable.exc_value, Exception):
        return sys.__unraisablehook__(unraisable)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM)).start()


def main() -> None:
    sys.unraisablehook = _repeat_lost_signal
    environment.prepare()
    # Its idle threads spin on the cores that ours need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):  # a scheduler's locale may have no R² or arrows
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    code = 0
    try:
        app()
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    # Everything has been closed by now, and unloading the libraries would take over a second.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
