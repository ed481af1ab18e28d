"""The summary for Prefect's artifact and MLflow's run description."""

import html
import re
from urllib.parse import quote

from ducknorm.result import (
    Check,
    ResultJson,
    checks_line,
    command_on,
    failed_checks,
    headline,
    shape_change,
)

_MOST_ROWS = 25
_MOST_LEADING = 3  # more failures would push the next steps out of sight
_LONGEST_CHECK = 600
_MOST_CHARACTERS = 7_500  # MLflow's tags hold 8,000


def escaped(text: object) -> str:
    """The text on one line, with everything that Markdown or HTML would interpret escaped."""
    plain = html.escape(" ".join(str(text).split()), quote=False)
    return re.sub(r"([\\`*_\[\]~])", r"\\\1", plain).replace("|", "&#124;")


def markdown(summary: ResultJson, report_route: str | None = None) -> str:
    """Return the summary. For MLflow, `report_route` is the report's address inside its UI."""
    failed = failed_checks(summary)
    leading = [check for check in failed if check.blocks][:_MOST_LEADING]
    lines = [f"**{escaped(headline(summary))}**", ""]
    if leading:
        lines += [*map(_check, leading), "", *_next_steps(summary)]
    lines += [" · ".join(_places(summary, report_route)), ""]
    if r2 := summary["r2"]:
        lines += [f"{r2['verdict']} ({escaped(r2['basis'])})", ""]
    lines += [checks_line(summary), ""]
    lines += map(_check, failed[len(leading) : _MOST_ROWS])
    lines += [f"- {escaped(text)}" for text in (*summary["warnings"], *summary["notes"])]
    if summary["columns"]:
        lines += ["", "| column | method | skew | why |", "|---|---|---|---|"]
    for column, facts in list(summary["columns"].items())[:_MOST_ROWS]:
        cells = column, facts["description"], shape_change(facts, "skew"), facts["reason"]
        lines.append(f"| {' | '.join(map(escaped, cells))} |")
    if len(summary["columns"]) > _MOST_ROWS:
        lines += ["", f"The report has all {len(summary['columns']):,} columns."]
    text = "\n".join(lines)
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS].rpartition("\n")[0]


def _check(check: Check) -> str:
    label = "**Failed:**" if check.blocks else "Warning:"
    return f"- {label} {escaped(str(check)[:_LONGEST_CHECK])}"


def _next_steps(summary: ResultJson) -> list[str]:
    lines = ["**Next step**", ""]
    for step in summary.get("next_steps", ()):
        command = f" {_code(step['command'])}" if step["command"] else ""
        lines.append(f"- {escaped(step['text'])}{command}")
    return [*lines, ""]


def _places(summary: ResultJson, report_route: str | None) -> list[str]:
    """Return a link to each of the run's other records, or else how to reach it."""
    links = summary.get("links", {})
    places = []
    if report := report_route or links.get("report"):
        places.append(_link("Report", report))
    elif summary.get("report"):
        places.append(f"Report: {_code(summary['report'])}")
    if not report_route and links.get("mlflow"):
        places.append(_link("MLflow run", links["mlflow"]))
    elif not report_route and summary.get("config"):
        places.append(
            f"MLflow run {_code(summary['run_id'])}, shown by {_code(command_on(summary, 'ui'))}"
        )
    if report_route and links.get("prefect"):
        places.append(_link("Prefect flow run", links["prefect"]))
    elif report_route and summary.get("flow_run_id"):
        serve = _code(command_on(summary, "serve"))
        places.append(f"Prefect flow run {_code(summary['flow_run_id'])}, shown by {serve}")
    return places


def _link(label: str, address: str) -> str:
    return f"[{label}]({quote(address, safe=':/#%[]')})"


def _code(text: str) -> str:
    """Return the text as a code span, which no backtick or line break in it can end."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence, padding = "`" * (longest + 1), " " if longest else ""
    return f"{fence}{padding}{' '.join(text.splitlines())}{padding}{fence}"
