from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.guards import failures
from ducknorm import TableNormalizer
from ducknorm.expectations.builtin_checks import fact_gates
from ducknorm.expectations.evidence import Evidence, Side
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.segments import column_segments
from ducknorm.transforms.summaries.summary import Needs, Summary
from ducknorm.transforms.tally import Tally

NAMES = ["month", "size"]


def later_months(method):
    """Return the evidence on months 7 to 12 under a fit on 1 to 6. `size` has the same values."""
    months = np.resize(np.arange(1.0, 7), 600)
    fit = TableNormalizer(method).fit(pd.DataFrame(dict.fromkeys(NAMES, months))).fit_
    values = np.array([months + 6] * 2)
    out, tally = fit.apply(Batch(values), NAMES)
    segments = column_segments(np.arange(2), 600)
    before, after = (
        Side(Summary.of(each.reshape(-1), segments, 2, Needs(spread=True)), each)
        for each in (values, out)
    )
    stored = np.full(2, 600)
    return Evidence(
        fit, NAMES, 600, 600, before, after, stored, tally, 0, None, None, values, False, True, None
    )


def failing(evidence, name):
    gates = failures(fact_gates(evidence))
    return [(gate.column, gate.severity) for gate in gates if gate.name == name]


def test_a_calendar_part_is_spared_the_range_warning_but_not_the_block():
    assert failing(later_months("zscore"), "out_of_range") == [("size", "warning")]
    assert failing(later_months("minmax"), "out_of_range") == [(name, "error") for name in NAMES]


def test_drift_is_not_judged_twice():
    evidence = later_months("zscore")
    assert ("size", "warning") in failing(evidence, "drift")
    assert not failing(replace(evidence, drift_judged=True), "drift")


def test_filling_neither_fails_the_count_of_missing_values_nor_hides_a_loss():
    def side(*values):
        rows = np.array([values], float)
        segments = column_segments(np.arange(1), 4)
        return Side(Summary.of(rows[0], segments, 1, Needs(spread=True)), rows)

    before, after = side(0, 1, 2, np.nan), side(0, 0.5, 1, np.nan)
    fit = TableNormalizer("minmax", fill_missing="median").fit(before.sample[0]).fit_
    counts = np.array([4]), Tally.empty(1), 0
    sound = Evidence(fit, ["x0"], 4, 4, before, after, *counts, None, None, None, False, True, None)
    assert not failing(sound, "missing")
    lost_then_filled = replace(sound, after=side(0, np.nan, 1, np.nan))
    lost_in_writing = replace(sound, stored=np.array([3]))
    assert failing(lost_then_filled, "missing") == [("x0", "error")]
    assert failing(lost_in_writing, "missing") == [("x0", "error")]
    assert not failing(replace(lost_in_writing, inverse=True), "missing")
