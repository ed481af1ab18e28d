"""Prints each command's result, as text or as JSON."""

import os
import shlex
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from ducknorm.cli.terminal import Terminal
from ducknorm.result import Check, ResultJson, checks_line, failed_checks, headline, shape_change

_MOST_ROWS = 40
_STYLES = {
    "published": "bold green",
    "rejected": "bold red",
    "trial": "bold yellow",
    "unchanged": "bold",
}


def show_summary(terminal: Terminal, summary: ResultJson, config: Path) -> None:
    if terminal.as_json:
        return terminal.json(summary)
    title = f"{summary['name']}: {summary['rows']:,} rows from {summary['source']}"
    terminal.show("", title, style="bold")
    if summary["status"] == "rejected":
        _show_rejection(terminal, summary)
        return _show_places(terminal, summary, config)
    if summary["status"] == "unchanged":
        terminal.show(*summary["notes"])
    else:
        _show_columns(terminal, summary)
        _show_findings(terminal, summary, failed_checks(summary))
    terminal.show(headline(summary), style=_STYLES[summary["status"]])
    _show_places(terminal, summary, config)


def _show_rejection(terminal: Terminal, summary: ResultJson) -> None:
    """Print what failed and what to do, and then the rest. The columns are left to the report."""
    failed = failed_checks(summary)
    terminal.show(headline(summary), style=_STYLES["rejected"])
    _show_checks(terminal, [check for check in failed if check.blocks])
    terminal.show("", "Next step", style="bold")
    for step in summary["next_steps"]:
        terminal.show(f"  {step['text']}")
        if step["command"]:
            terminal.show(f"    {step['command']}", style="bold")
    terminal.show("")
    _show_findings(terminal, summary, [check for check in failed if not check.blocks])


def _show_places(terminal: Terminal, summary: ResultJson, config: Path) -> None:
    links = summary["links"]
    places = {
        "model": summary["model_uri"] if summary["status"] != "rejected" else None,
        "run": summary["run_id"],
        "report": links["report"] or (summary["report"] and _short_path(summary["report"])),
        "MLflow": links["mlflow"] or _command("ui", config),
        "Prefect": links["prefect"],
    }
    for label, place in places.items():
        if place:
            terminal.show(Text.assemble((f"  {label:<8}", "dim"), place))


def _show_columns(terminal: Terminal, summary: ResultJson) -> None:
    rows = [
        (column, facts["description"], shape_change(facts, "skew"), shape_change(facts, "kurtosis"))
        for column, facts in summary["columns"].items()
    ]
    table = _table(
        ("column", "method", "sample skew", "sample excess kurtosis"), rows[:_MOST_ROWS], numeric=2
    )
    terminal.show("", *([table, *_more(len(rows), "columns"), ""] if rows else []))


def _show_findings(terminal: Terminal, summary: ResultJson, failed: list[Check]) -> None:
    if r2 := summary["r2"]:
        terminal.show(Text.assemble(r2["verdict"], (f" [{r2['basis']}]", "dim")))
    terminal.show(checks_line(summary))
    _show_checks(terminal, failed)
    warnings = [_labelled("warning", text) for text in summary["warnings"]]
    examples = map(Text, summary["examples"])
    terminal.show(*warnings, *examples, *summary["notes"], "")


def _show_checks(terminal: Terminal, failed: list[Check]) -> None:
    for check in failed[:_MOST_ROWS]:
        label = "  failed" if check.blocks else "  warning"
        terminal.show(_labelled(label, str(check), check.blocks))
        if check.examples:
            terminal.show(Text(f"    {check.examples}"))
    terminal.show(*_more(len(failed), "checks"))


def show_rollback(terminal: Terminal, result: dict[str, Any]) -> None:
    if terminal.as_json:
        return terminal.json(result)
    done, *rest = result["notes"]
    terminal.show(done, style="bold green")
    terminal.show(*rest)


def show_plan(terminal: Terminal, plan: dict[str, Any]) -> None:
    if terminal.as_json:
        return terminal.json(plan)
    title = f"{plan['name']}: {plan['rows']:,} rows from {plan['source']}, to {plan['output']}"
    terminal.show(title, "", style="bold")
    rows = [
        (column, facts["type"], facts["method"] or "(unchanged)", facts["reason"])
        for column, facts in plan["columns"].items()
    ]
    terminal.show(_table(("column", "type", "method", "why"), rows), "")
    if fill := plan["fill_missing"]:
        terminal.show(
            f"Missing values of normalized features become the {fill} of the fitted rows."
        )
    terminal.show(*(_labelled("warning", text) for text in plan["warnings"]))
    note = "Nothing was written. Once published, a pipeline keeps auto's choices until --rechoose."
    terminal.show(note, style="dim")


def show_valid(terminal: Terminal, found: dict[str, Any], config: Path) -> None:
    if terminal.as_json:
        return terminal.json(found)
    terminal.show(f"{config} is valid. Its columns were not looked at.")


def show_leaderboard(terminal: Terminal, board: list[dict[str, Any]], config: Path) -> None:
    if terminal.as_json:
        for row in board:
            terminal.json(row)
        return
    for _, entries in groupby(board, lambda row: row["model"]):
        rows = list(entries)
        if best := rows[0]["r2"]:
            title = f"Held-out {best['measure']} ({best['basis']})."
            title += f" Raw features score {best['before']:.3f}."
            terminal.show("", title, "", style="bold")
            standings = [_standing(row) for row in rows if row["r2"]]
            areas = ["AUC"] if "auc_after" in best else []
            terminal.show(_table(("method", "R²", *areas, "gain", ""), standings))
        for row in rows:
            if not row["r2"]:
                terminal.show(f" {row['method']} was not scored: {row['problem']}.")
    ui = _command("ui", config)
    terminal.show("", f"Nothing was published. Each method is an MLflow run: {ui}")


def show_starter(terminal: Terminal, path: Path, warnings: list[str]) -> None:
    terminal.show(*(_labelled("warning", text) for text in warnings))
    commands = [f"  {_command(name, path)}" for name in ("plan", "run")]
    terminal.show(f"Wrote {path}. Next:", *commands)


def _standing(row: dict[str, Any]) -> tuple[str, ...]:
    r2 = row["r2"]
    score = f"{r2['after']:.3f} ± {r2['after_std']:.3f}"
    gain = f"{round(100 * r2['gain'], 2) + 0:+.2f} points"
    word = "within noise" if not r2["clear"] else "helps" if r2["gain"] > 0 else "hurts"
    areas = [f"{r2['auc_after']:.3f}"] if "auc_after" in r2 else []
    return row["method"], score, *areas, gain, word


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: int = 0) -> Table:
    table = Table(box=None, header_style="dim")
    for i, header in enumerate(headers):
        is_numeric = i >= len(headers) - numeric
        table.add_column(header, justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _labelled(label: str, text: str, bad: bool = False) -> Text:
    return Text.assemble((f"{label}: ", "red" if bad else "yellow"), text)


def _more(count: int, what: str) -> list[str]:
    hidden = count - _MOST_ROWS
    return [f" ... and {hidden:,} more {what}, in the report"] if hidden > 0 else []


def _short_path(path: str | Path) -> str:
    relative = os.path.relpath(path)
    return str(Path(path).absolute()) if relative.startswith("..") else relative


def _command(name: str, config: Path) -> str:
    return f"ducknorm {name} {shlex.quote(_short_path(config))}"
