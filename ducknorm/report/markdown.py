"""The summary for Prefect's artifact and MLflow's run description."""

import html
import re

from ducknorm.result import ResultJson, checks_line, failed_checks, headline, shape_change

_MOST_ROWS = 25
_MOST_CHARACTERS = 7_500  # MLflow's tags hold 8,000


def escaped(text: object) -> str:
    """The text on one line, with everything that Markdown or HTML would interpret escaped."""
    plain = html.escape(" ".join(str(text).split()), quote=False)
    return re.sub(r"([\\`*_\[\]~])", r"\\\1", plain).replace("|", "&#124;")


def markdown(summary: ResultJson) -> str:
    lines = [f"**{escaped(headline(summary))}**", ""]
    if r2 := summary["r2"]:
        lines += [f"{r2['verdict']} ({escaped(r2['basis'])})", ""]
    lines += [checks_line(summary), ""]
    for check in failed_checks(summary)[:_MOST_ROWS]:
        lines.append(f"- {'**Failed:**' if check.blocks else 'Warning:'} {escaped(check)}")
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
