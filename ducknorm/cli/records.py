"""The commands that read the record, `history` and `diff`, and their views."""

import json as json_text
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any

from rich.table import Table
from rich.text import Text
from typer import Argument, Option

from ducknorm.cli.options import ConfigPath, ConfigPaths, Debug, Json
from ducknorm.cli.terminal import Terminal
from ducknorm.result import figure
from ducknorm.runtime import environment

Row = dict[str, Any]
Limit = Annotated[
    int | None,
    Option(min=1, help="Runs to show of each pipeline. The default is 20, or 1 each of several."),
]
First = Annotated[str | None, Argument(metavar="A", help="A version (3 or v3), or a run id.")]
Second = Annotated[str | None, Argument(metavar="B", help="The default is the current version.")]

_USUAL_LIMIT = 20
_SHORT_ID = 8
_MOST_ROWS = 40
_NONE = "–"
_STYLES = {"published": "green", "rejected": "red", "error": "red", "killed": "red"}


def history(
    configs: ConfigPaths, limit: Limit = None, json: Json = False, debug: Debug = False
) -> None:
    """List runs, newest first. With several configs, the latest of each."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.pipelines import going_on, loaded

        with environment.importing():
            from ducknorm.commands.history import history
        environment.hush()
        several = len(configs) > 1
        each = limit or (1 if several else _USUAL_LIMIT)
        runs: list[Row] = []
        for path in configs:
            with going_on(terminal, path), loaded(path) as pipeline:
                runs += map(asdict, history(pipeline, each))
        show_history(terminal, runs, several)


def diff(
    config: ConfigPath, a: First = None, b: Second = None, json: Json = False, debug: Debug = False
) -> None:
    """Show what changed between two versions or runs. The default is the last two published."""
    with Terminal(json, debug) as terminal:
        from ducknorm.cli.pipelines import going_on, loaded

        with going_on(terminal, config), loaded(config) as pipeline:
            with environment.importing():
                from ducknorm.commands.diff import diff
            environment.hush()
            show_diff(terminal, diff(pipeline, a, b))


def show_history(terminal: Terminal, runs: Sequence[Row], several: bool) -> None:
    """Print a line for each run, and under it what went wrong."""
    if terminal.as_json:
        for run in runs:
            terminal.json(run)
        return
    if not runs:
        return
    header = ["when", "status", "version", "rows", "R²", "run"]
    lines = [_history_cells(run) for run in runs]
    if several:
        header = ["pipeline", *header]
        lines = [[run["name"], *cells] for run, cells in zip(runs, lines, strict=True)]
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    terminal.show(_aligned(header, widths), style="dim")
    for run, cells in zip(runs, lines, strict=True):
        terminal.show(_aligned(cells, widths), style=_STYLES.get(run["status"], ""))
        if run["problem"]:
            terminal.show(f"    {run['problem']}")


def _history_cells(run: Row) -> list[str]:
    numbers = [_count(run["rows"]), _r2(run["r2_after"])]
    return [_when(run), _status(run), _version(run), *numbers, run["run_id"][:_SHORT_ID]]


def _aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    return "  ".join(map(str.ljust, cells, widths)).rstrip()


def _when(run: Row) -> str:
    return datetime.fromisoformat(run["started"]).astimezone().strftime("%Y-%m-%d %H:%M %Z")


def _status(run: Row) -> str:
    marks = [mark for mark in ("accepted", "pinned") if run[mark]]
    if run["command"] == "apply" and run["status"] != "applied":
        marks.insert(0, "apply")
    status = run["status"].replace("_", " ")
    return f"{status} ({', '.join(marks)})" if marks else status


def _version(run: Row) -> str:
    if run["version"] is None:
        return _NONE
    return f"v{run['version']} (current)" if run["current"] else f"v{run['version']}"


def _count(value: int | None) -> str:
    return _NONE if value is None else f"{value:,}"


def _r2(value: float | None) -> str:
    return _NONE if value is None else f"{value:.3f}"


def show_diff(terminal: Terminal, changes: Row) -> None:
    """Print the two runs side by side, and then each part's changes."""
    if terminal.as_json:
        return terminal.json(changes)
    sides = {"A": changes["a"], "B": changes["b"]}
    labels = ("when", "status", "version", "rows", "R²", "run", "raw R²", "source")
    columns = [
        [*_history_cells(run), _r2(run["r2_before"]), run["source"] or _NONE]
        for run in sides.values()
    ]
    terminal.show(_table((changes["name"], *sides), zip(labels, *columns, strict=True)))
    for label, run in sides.items():
        if run["problem"]:
            terminal.show(f" {label}: {run['problem']}")
    same_fit = "the same" if changes["same_fit"] else "they differ only in the curves' knots"
    same_data = "the same" if changes["same_data"] else "it differs, with the same statistics"
    _show_part(terminal, "Config", changes["config"], "the same")
    _show_part(terminal, "Methods", changes["methods"], "the same")
    _show_part(terminal, "Learned values", changes["learned"], same_fit)
    _show_part(terminal, "Data", [] if changes["same_data"] else changes["data"], same_data)


def _show_part(terminal: Terminal, title: str, rows: list[Row] | None, if_empty: str) -> None:
    if not rows:
        finding = "not recorded for both" if rows is None else if_empty
        return terminal.show("", Text.assemble((f"{title}: ", "bold"), f"{finding}."))
    lines = _by_subject(rows)
    terminal.show("", title, style="bold")
    terminal.show(_table((), lines[:_MOST_ROWS]))
    if len(lines) > _MOST_ROWS:
        terminal.show(f" ... and {len(lines) - _MOST_ROWS:,} more, in --json")


def _by_subject(rows: Sequence[Row]) -> list[tuple[str, str]]:
    """Return each setting, column or group once, with all its changes in a line."""
    changes: dict[str, list[str]] = {}
    for row in rows:
        subject = row.get("key") or row["column"]
        if row.get("group") is not None:
            subject = f"{subject} [{row['group']}]"
        measure = row.get("value") or row.get("statistic")
        if measure:
            change = f"{measure} {' → '.join(_told_apart(row['a'], row['b']))}"
        else:
            change = f"{_written(row['a'])} → {_written(row['b'])}"
        changes.setdefault(subject, []).append(change)
    return [(subject, ", ".join(own)) for subject, own in changes.items()]


def _told_apart(a: Any, b: Any) -> list[str]:
    """Return two values as text, with more digits where the usual ones agree."""
    short = [figure(value) if isinstance(value, float) else _written(value) for value in (a, b)]
    return short if short[0] != short[1] else [f"{a:.10g}", f"{b:.10g}"]


def _written(value: Any) -> str:
    if value is None:
        return _NONE
    return value if isinstance(value, str) else json_text.dumps(value, ensure_ascii=False)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=None, show_header=bool(header), header_style="bold")
    for title in header:
        table.add_column(Text(title))
    for row in rows:
        table.add_row(*(Text(cell, overflow="fold") for cell in row))
    return table
