"""Guards: the gates that judge the source against what the pipeline published before."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

from ducknorm.errors import counted
from ducknorm.expectations.gates import Fact, FactGate
from ducknorm.expectations.guard_history import FEW_ROWS, ColumnHistory, History, beside_reference
from ducknorm.expectations.guard_rules import RULES, Finding, JudgedColumn, calendar_of, some_rows
from ducknorm.transforms.summaries.drift import unusual_drift
from ducknorm.transforms.summaries.watch import Observed
from ducknorm.transforms.table_fit import TableFit

MOST_ROWS_LOST = 0.3  # less would block tables that expire old rows
SMALL_BATCH = 0.25  # of the smallest recent batch; more would warn of holidays
REPEATS_OVER_MOST = 0.2  # well under the half that loading every row twice gives
ENOUGH_BATCHES = 5  # fewer say too little about how batches differ

_IF_A_FAULT = "If that is a fault, mend the source and run again."


def guard_gates(
    judged: Observed, history: History, severities: Mapping[str, str], is_batch: bool
) -> list[FactGate]:
    """Return a gate for each fault in the rows, and a passing one for each guard that finds none.

    A guard that `severities` lacks is off.
    """
    if not judged.sampled:
        return []
    failed: dict[str, list[FactGate]] = {name: [] for name in RULES if name in severities}
    columns = list(_columns(judged, history, is_batch))
    for column in columns:
        for name, gate in _column_gates(column, severities):
            failed[name].append(gate)
    passed = f"{counted(len(columns), 'column')} in {counted(judged.rows, 'row')} are as before"
    gates = []
    for name, own in failed.items():
        gates += own or [_passing(f"guard.{name}", severities[name], passed)]
    if "duplicates" in severities and history.most_repeats is not None:
        may_be_a_burst = judged.rows <= FEW_ROWS and history.most_repeats > 0
        is_sure = history.rows > FEW_ROWS and not may_be_a_burst
        severity = severities["duplicates"] if is_sure else "warning"
        gates.append(_duplicates_gate(judged, history.most_repeats, severity))
    if "rows" in severities and is_batch:
        gates += small_batch_gates(judged.rows, history.batch_rows)
    return gates


def rows_gate(rows: int, earlier_rows: int, severity: str) -> FactGate:
    """Return the gate on a table that has lost many rows."""
    fact = Fact("the row count", rows, low=math.ceil(round(earlier_rows * (1 - MOST_ROWS_LOST), 6)))
    wording = f"the source had {counted(earlier_rows, 'row')}, and now has {rows:,}"
    if rows < earlier_rows:
        wording += f", which is {1 - rows / earlier_rows:.0%} fewer"
    return _gate(None, "rows", fact, severity, wording)


def expiry_gate(rows: int, before: str, cause: str, severity: str) -> FactGate:
    """Return the gate on a rebuild that would drop rows which have expired from the source."""
    wording = (
        f"every row must be written again because {cause}, but the output keeps "
        f"{counted(rows, 'row')} from before {before} that the source no longer has"
    )
    fact = Fact("the count of rows that would be lost", rows, high=0)
    return FactGate(None, "guard.rows", [fact], severity, wording=wording, cause="expiry")


def columns_gates(problems: Mapping[str, str], severity: str) -> list[FactGate]:
    """Return a failing gate for each column and its problem, such as "is gone"."""
    fact = Fact("the count of problems", 1, high=0)
    gates = [
        _gate(column, "columns", fact, severity, f"it used to hold numbers, and {problem}")
        for column, problem in problems.items()
    ]
    return gates or [_passing("guard.columns", severity, "no column is gone or has lost its type")]


def turned_text_gates(columns: Sequence[str]) -> list[FactGate]:
    """Return a warning for each column that passes through, and has turned into text."""
    fact = Fact("the count of problems", 1, high=0)
    wording = "it used to have another type, and is now published as text"
    return [_gate(column, "columns", fact, "warning", wording) for column in columns]


def r2_gate(earlier: float, now: float, max_fall: float, severity: str) -> FactGate:
    """Return the gate on a fall in R² since the last published run."""
    wording = f"R² was {earlier:.3f} in the last published run, and is now {now:.3f}"
    if earlier - now > max_fall:
        wording += ", so the features say much less about the target than they did"
    return _gate(
        None, "r2", Fact("the fall in R²", earlier - now, high=max_fall), severity, wording
    )


def drift_gates(
    judged: Observed, history: History, fit: TableFit, is_batch: bool
) -> list[FactGate]:
    """Return a warning for each column that is unusually far from the fit, or one passing gate."""
    gates, tested = [], 0
    for i, name in enumerate(judged.names):
        past = history.of(name) or ColumnHistory()
        pair = beside_reference(fit, judged, i)
        if pair is None or calendar_of(name, past):
            continue
        drift = unusual_drift(*pair, len(judged.names), _usual_distance(past, is_batch))
        tested += drift is not None
        if drift and drift.found:
            fact = Fact("the distance from the fitted rows", drift.distance, high=drift.limit)
            wording = (
                f"its values in {counted(judged.rows, 'row')} are distributed unlike those that "
                f"the fit learned from: the distance is {drift.distance:.2f} on a scale of 0 to 1, "
                f"where up to {drift.limit:.2f} is usual"
            )
            advice = "Check the source, and refit if the change is here to stay."
            gates.append(FactGate(name, "drift", [fact], "warning", advice, wording))
    passed = f"no drift in {counted(tested, 'column')}"
    return gates or ([_passing("drift", "warning", passed)] if tested else [])


def _usual_distance(past: ColumnHistory, is_batch: bool) -> float:
    """Return how far from the fit such rows have been, where one odd batch does not count long."""
    distances = past.batch_distances if is_batch else past.table_distances
    if len(distances) < ENOUGH_BATCHES:
        return past.seed_distance if is_batch else 0.0
    return max(sorted(distances)[-2], distances[-1])


def _columns(judged: Observed, history: History, is_batch: bool) -> Iterator[JudgedColumn]:
    rows = judged.rows + (history.rows if is_batch else 0)
    growth = max(rows / max(history.rows, 1), 1)
    for name, sample, offset in zip(judged.names, judged.values, judged.offsets, strict=True):
        if past := history.of(name):
            yield JudgedColumn(name, sample, float(offset), judged.rows, past, growth)


def _column_gates(
    column: JudgedColumn, severities: Mapping[str, str]
) -> Iterator[tuple[str, FactGate]]:
    """Yield the column's failing gates by guard, up to the first that blocks."""
    for name, rule in RULES.items():
        if name in severities and (findings := list(rule(column))):
            sure = [finding for finding in findings if _is_sure(finding, column)]
            finding = (sure or findings)[0]
            severity = severities[name] if sure else "warning"
            yield name, _gate(column.name, name, finding.fact, severity, finding.wording)
            if severity == "error":
                return


def _is_sure(finding: Finding, column: JudgedColumn) -> bool:
    """Whether enough rows stand behind a finding, then and now, for it to block."""
    is_burst = column.rows <= FEW_ROWS and finding.may_be_a_burst
    return column.past.count > FEW_ROWS and not is_burst


def _duplicates_gate(judged: Observed, most: float, severity: str) -> FactGate:
    def limit(evidence: float) -> float:
        return most + REPEATS_OVER_MOST + max(evidence, 1) ** -0.5

    worst = max(judged.repeats(), key=lambda each: each.share - limit(each.evidence))
    fact = Fact("the share of repeated rows", worst.share, high=limit(worst.evidence))
    wording = (
        f"at most {most:.0%} of rows used to be exact copies of another, and now "
        f"{some_rows(worst.share, judged.rows, is_exact=False)} are"
    )
    return _gate(None, "duplicates", fact, severity, wording)


def small_batch_gates(rows: int, earlier: Sequence[int]) -> list[FactGate]:
    if len(earlier) < ENOUGH_BATCHES or rows >= (least := SMALL_BATCH * min(earlier)):
        return []
    wording = (
        f"a run used to bring about {statistics.median(earlier):,.0f} new rows, and this one "
        f"brings only {rows:,}"
    )
    return [_gate(None, "rows", Fact("the count of new rows", rows, low=least), "warning", wording)]


def _gate(column: str | None, guard: str, fact: Fact, severity: str, wording: str) -> FactGate:
    advice = _IF_A_FAULT if severity == "warning" else ""
    return FactGate(column, f"guard.{guard}", [fact], severity, advice, wording)


def _passing(name: str, severity: str, wording: str) -> FactGate:
    fact = Fact(f"the count of columns that fail {name}", 0, high=0)
    return FactGate(None, name, [fact], severity, wording=wording)
