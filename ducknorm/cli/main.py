"""The commands and their options."""

import io
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ducknorm import __version__
from ducknorm.cli.terminal import Terminal
from ducknorm.runtime import environment

app = typer.Typer(
    help="Normalize DuckDB table columns, check the result, and record whether it helped.",
    epilog="Exit codes: 0 done, 1 checks failed, 2 bad config or input, 3 anything else.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="The pipeline's YAML file.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show tracebacks and library logs.")]
Version = Annotated[
    int | None, typer.Option(min=1, help="A model version, instead of the current one.")
]
Inverse = Annotated[bool, typer.Option("--inverse", help="Turn normalized values back.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override a setting, such as evaluate.model=knn."
    ),
]


class Format(StrEnum):
    sql = "sql"
    json = "json"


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
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to build it.")] = Path(
        "demo"
    ),
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Build a small real warehouse and its YAML, and run it."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.running import run_all
        from ducknorm.demo import CAVEAT, build

        run_all(terminal, [build(folder)], [], force=True)
        terminal.note(CAVEAT)


@app.command()
def init(
    data: Annotated[
        Path, typer.Argument(metavar="DB_OR_FILE", help="DuckDB, CSV, Parquet or JSON Lines.")
    ],
    table: Annotated[
        str | None, typer.Option(help="The default is the one with the most numbers.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The column that a model would predict.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The YAML file to write.")
    ] = None,
    debug: Debug = False,
) -> None:
    """Write a commented, working YAML from the data."""
    with Terminal(False, debug) as terminal:
        from ducknorm.cli.views import show_starter
        from ducknorm.commands.init import write_starter

        show_starter(terminal, write_starter(data, table, target, output))


@app.command()
def plan(
    config: ConfigPath, assignments: Assignments = None, json: Json = False, debug: Debug = False
) -> None:
    """Show what each column would get. Writes nothing."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.running import loaded
        from ducknorm.cli.views import show_plan

        with loaded(config, assignments) as pipeline:
            from ducknorm.commands.plan import preview

            show_plan(terminal, preview(pipeline))


@app.command()
def run(
    configs: Annotated[
        list[Path] | None, typer.Argument(metavar="CONFIG...", help="YAML files.")
    ] = None,
    assignments: Assignments = None,
    from_run: Annotated[
        str | None, typer.Option(metavar="ID", help="Repeat a logged run's config.")
    ] = None,
    publish: Annotated[
        bool, typer.Option("--publish", help="Publish in spite of --set or --from-run.")
    ] = False,
    rechoose: Annotated[bool, typer.Option("--rechoose", help="Choose and fit afresh.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Run even if nothing has changed.")
    ] = False,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Fit, check, log and publish."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.running import run_all

        run_all(terminal, configs or [], assignments or [], from_run, publish, rechoose, force)


@app.command()
def apply(
    config: ConfigPath,
    output: Annotated[str, typer.Option(help="A table, or a Parquet file.")],
    source: Annotated[str | None, typer.Option(help="A table, a file, or {query: ...}.")] = None,
    version: Version = None,
    inverse: Inverse = False,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Use a logged fit on other rows, without learning from them."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.running import perform_all
        from ducknorm.pipeline.asking import apply_request

        perform_all(terminal, [apply_request(config, source, output, version, inverse)])


@app.command()
def compare(
    config: ConfigPath,
    models: Annotated[
        list[str] | None, typer.Option("--model", help="ridge, bayesian_ridge or knn. Repeatable.")
    ] = None,
    assignments: Assignments = None,
    json: Json = False,
    debug: Debug = False,
) -> None:
    """Rank every method on the same folds. Publishes nothing."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.running import loaded
        from ducknorm.cli.views import show_leaderboard
        from ducknorm.transforms.evaluation.models import named_model

        asked = [
            named_model(name.strip(), "--model")
            for names in models or ()
            for name in names.split(",")
        ]
        with loaded(config, assignments) as pipeline:
            with environment.importing():
                from ducknorm.commands import compare
            environment.hush()
            show_leaderboard(
                terminal, compare.compare(pipeline, list(dict.fromkeys(asked))), config
            )


@app.command()
def export(
    config: ConfigPath,
    form: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.sql,
    source: Annotated[str | None, typer.Option(help="The table that the SQL reads.")] = None,
    version: Version = None,
    inverse: Inverse = False,
    debug: Debug = False,
) -> None:
    """Print the current fit as DuckDB SQL or JSON."""
    with Terminal(False, debug) as terminal:
        from ducknorm.cli.running import loaded

        with loaded(config) as pipeline:
            with environment.importing():
                from ducknorm.commands import export
            terminal.raw(export.export(pipeline, form, version, inverse, source))


@app.command()
def serve(
    configs: Annotated[list[Path], typer.Argument(metavar="CONFIG...", help="YAML files.")],
    prefect_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The default is 4200, if free.")
    ] = None,
    mlflow_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The default is 5000, if free.")
    ] = None,
    debug: Debug = False,
) -> None:
    """Run the pipelines on their schedules, with the Prefect and MLflow UIs."""
    with Terminal(False, debug) as terminal:
        from ducknorm.cli import serving

        serving.serve(terminal, configs, prefect_port, mlflow_port)


@app.command()
def ui(
    config: ConfigPath,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The default is 5000, if free.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    debug: Debug = False,
) -> None:
    """Open the MLflow UI on this pipeline's runs."""
    with Terminal(False, debug) as terminal:
        from ducknorm.cli import serving

        serving.ui(terminal, config, port, browser)


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from ducknorm.config.json_schema import json_schema

    print(json_schema(), end="")


def main() -> None:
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
