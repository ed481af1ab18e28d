"""Judging the new rows of a batch a period at a time, so that good days cannot dilute a bad one."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ducknorm.expectations.gates import FactGate
from ducknorm.expectations.guard_history import BLOCKS, FEW_ROWS, RECENT, History
from ducknorm.expectations.guards import guard_gates, small_batch_gates
from ducknorm.transforms.kernels.jit import Ints
from ducknorm.transforms.maps.base import to_list
from ducknorm.transforms.summaries.traits import traits_of
from ducknorm.transforms.summaries.watch import Observed
from ducknorm.transforms.table_fit import TableFit

_MOST_PARTS = 40  # more find a shorter fault after a long outage, each on a thinner sample
_LEAST_PART = 0.6  # of a usual batch: over a half, so that a usual batch is judged in one piece


@dataclass(frozen=True)
class NewRows:
    """The rows that are not yet published, sorted by period."""

    sizes: Ints
    labels: Sequence[object]


def period_gates(
    judged: Observed,
    new: NewRows,
    history: History,
    severities: Mapping[str, str],
    fit: TableFit | None,
) -> tuple[list[FactGate], History]:
    """Return the gates, and the history with the rows added as if each part had had its own run."""
    cuts = _cuts(new.sizes, history)
    batch_rows = (*history.batch_rows, judged.rows)[-RECENT:]
    ends = judged.start + np.concatenate([[0], np.cumsum(new.sizes)])
    values = {name: level for name, level in severities.items() if name != "rows"}
    gates = small_batch_gates(judged.rows, history.batch_rows) if "rows" in severities else []
    for first, last in zip(cuts, cuts[1:], strict=False):
        part = judged.between(int(ends[first]), int(ends[last]))
        found = guard_gates(part, history, values, is_batch=True)
        if len(cuts) > 2:
            where = " to ".join(dict.fromkeys(str(new.labels[i]) for i in (first, last - 1)))
            found = [replace(gate, wording=f"for {where}, {gate.wording}") for gate in found]
        gates += found
        history = history.extended(part, part, fit, history.rows + part.rows)
    return _worst_of_each(gates), replace(history, batch_rows=batch_rows)


def statistics_of(judged: Observed) -> list[dict[str, Any]]:
    """Return a row for each column, with what the guards measured of it."""
    if not judged.sampled:
        return []
    measured = vars(traits_of(judged.values, judged.offsets))
    traits = {key: to_list(values) for key, values in measured.items()}
    return [
        {"column": name} | {key: values[i] for key, values in traits.items()}
        for i, name in enumerate(judged.names)
    ]


def _cuts(sizes: Ints, history: History) -> list[int]:
    """Return where to cut the periods, so that each part is like the batches that it is held to."""
    total = int(sizes.sum())
    usual = statistics.median_low(history.batch_rows or [history.rows // BLOCKS])
    least = max(_LEAST_PART * usual, FEW_ROWS + 1, total / _MOST_PARTS)
    ends = np.concatenate([[0], np.cumsum(sizes)])
    cuts = [0]
    while (cut := int(np.searchsorted(ends, ends[cuts[-1]] + least))) < len(sizes):
        if total - ends[cut] < least:
            break
        cuts.append(cut)
    return [*cuts, len(sizes)]


def _worst_of_each(gates: list[FactGate]) -> list[FactGate]:
    """Keep one gate for each guard and column. A guard that fails anywhere has no passing one."""
    failing = {gate.name for gate in gates if not gate.holds}
    worst: dict[tuple[str | None, str], FactGate] = {}
    for gate in sorted(gates, key=lambda gate: gate.severity != "error"):
        if not gate.holds or gate.name not in failing:
            worst.setdefault((gate.column, gate.name), gate)
    return list(worst.values())
