"""The gates that follow from a fit: what every run must keep, and what each method promised."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from ducknorm.expectations.custom import (
    ExpectColumnValuesToBeNormal,
    ExpectColumnValuesToFollowDistribution,
)
from ducknorm.expectations.evidence import Evidence, Side
from ducknorm.expectations.gates import Fact, FactGate, SampleGate
from ducknorm.expectations.gx_runner import Validator
from ducknorm.expectations.statistics import P_VALUE_TESTS, SHAPE_TESTS, sampling_gap
from ducknorm.transforms.calendar_parts import calendar_range
from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.maps import Piecewise
from ducknorm.transforms.summaries.drift import measure_drift, outside_limit
from ducknorm.transforms.table_fit import Block

MOMENT_TOLERANCE = 1e-6  # wide enough for rounding, and far below the effect of a wrong map
CDF_ERROR = 2e-3  # what a quantile sketch may miss by; less would reject sound fits
NEAR_NORMAL = 0.05  # a smaller distance would warn of shapes that hardly matter to a model
FULLY_TESTED_COLUMNS = 50  # each costs ten expectations, so later ones get only skew and kurtosis


def fact_gates(evidence: Evidence) -> Iterator[FactGate]:
    """The gates on numbers that were measured exactly, over all rows."""
    rows = evidence.rows_in
    yield FactGate(None, "rows", [Fact("the row count", evidence.rows_out, max(rows, 1), rows)])
    for i, column in enumerate(evidence.columns):
        yield from _integrity_gates(evidence, i, column)
        if not evidence.inverse:
            yield from _range_gate(evidence, i, column)
            yield from _moment_gates(evidence, i, column)
    if not evidence.inverse and evidence.other_sample is not None:
        yield from _unseen_row_gates(evidence, evidence.other_sample)
    if (scores := evidence.scores) and evidence.learned_rows:
        gain = Fact("the gain in R²", scores.gain, 0 if scores.is_clear else -scores.noise)
        advice = "Try normalize: auto, which changes a column only if that helps."
        yield FactGate(None, "r2_fell", [gain], "warning", "" if evidence.fit.choices else advice)


def _integrity_gates(evidence: Evidence, i: int, column: str) -> Iterator[FactGate]:
    """Check that no value went missing unless the policy says so, and that none is infinite."""
    policy, tally = evidence.fit.policy, evidence.tally
    expected = evidence.before.summary.missing[i]
    expected += tally.invalid[i] if policy.on_invalid == "missing" else 0
    expected += tally.outside[i] if policy.out_of_range == "missing" else 0
    found = evidence.rows_out - evidence.stored[i]
    if evidence.is_filled(column):  # filling would hide a lost value, so count before it too
        filled = evidence.after.summary.missing[i]
        missing = [
            Fact("the count of filled values", filled, expected, expected),
            Fact("the count of missing values", found, 0, 0),
        ]
    else:
        missing = [Fact("the count of missing values", found, expected, expected)]
    infinite = Fact("the count of infinite values", evidence.after.summary.invalid[i], 0, 0)
    yield FactGate(column, "missing", missing)
    yield FactGate(column, "finite", [infinite])


def _range_gate(evidence: Evidence, i: int, column: str) -> Iterator[FactGate]:
    promise = evidence.fit.places[column][0].spec.promise
    binds_all_rows = evidence.fit.policy.out_of_range != "extend" or promise.distribution
    measured = evidence.after.summary if binds_all_rows else evidence.learned
    if promise.bounds and measured is not None and measured.count[i]:
        low, high = promise.bounds
        facts = [Fact("the minimum", measured.low[i], low=low)] if np.isfinite(low) else []
        facts += [Fact("the maximum", measured.high[i], high=high)] if np.isfinite(high) else []
        yield FactGate(column, "range", facts)


def _moment_gates(evidence: Evidence, i: int, column: str) -> Iterator[FactGate]:
    """Check a promised mean of 0 and sd of 1 on the fitted rows, in the group furthest off."""
    block, series = evidence.fit.places[column]
    ddof = block.spec.promise.ddof
    if ddof is None or evidence.learned is None:
        return
    if block.grouped is not None and evidence.learned_groups is not None:
        codes = np.flatnonzero(block.own[_groups_of(block, series)])
        measured, members = evidence.learned_groups, i * block.groups + codes
        ends = block.grouped.limits(inverse=True)[series * block.groups + codes]
    else:
        measured, members = evidence.learned, np.array([i])
        ends = block.overall.limits(inverse=True)[[series]]
    varying = members[ends[:, 0] < ends[:, 1]]  # a constant has no sd to reach
    if not len(varying):
        return
    for name, values, ideal in (("mean", measured.mean, 0), ("sd", measured.sd(ddof), 1)):
        worst = float(values[varying][np.abs(values[varying] - ideal).argmax()])
        fact = Fact(f"the {name}", worst, ideal - MOMENT_TOLERANCE, ideal + MOMENT_TOLERANCE)
        yield FactGate(column, name, [fact])


def _unseen_row_gates(evidence: Evidence, sample: Floats) -> Iterator[FactGate]:
    """Check the rows that the fit did not learn from, for drift and for leaving its range."""
    fit, count = evidence.fit, len(evidence.columns)
    limit = cache(outside_limit)
    for i, column in enumerate(evidence.columns):
        block, series = fit.places[column]
        is_calendar = calendar_range(column, block.overall.low[series], block.overall.high[series])
        reference = None if evidence.drift_judged or is_calendar else fit.reference.get(column)
        if reference is not None and (drift := measure_drift(reference, sample[i], count)):
            fact = Fact("the distance from the fitted rows", drift.distance, high=drift.limit)
            advice = "Refit if the change is here to stay."
            yield FactGate(column, "drift", [fact], "warning", advice)
        fitted = block.overall.count[series]
        rows = int(evidence.before.summary.count[i] - (fitted if evidence.learned_rows else 0))
        if rows > 0 and fitted:
            outside = evidence.tally.outside[i]
            allowed: float = rows // 100  # up to 1% always passes, without computing the limit
            if outside > allowed:
                allowed = limit(_rows_per_group(block, series), rows, count)
            blocks = evidence.gate_range and block.spec.promise.bounds and column not in fit.choices
            if not blocks and is_calendar:
                continue
            advice = "" if blocks else "Check the source, and refit if the change is here to stay."
            fact = Fact("the count of values outside the fitted range", outside, high=allowed)
            yield FactGate(column, "out_of_range", [fact], "error" if blocks else "warning", advice)


def _groups_of(block: Block, series: int) -> slice:
    return slice(series * block.groups, (series + 1) * block.groups)


def _rows_per_group(block: Block, series: int) -> int:
    """The mean number of rows behind a fitted range, of which each group has its own."""
    groups = 0 if block.grouped is None else block.own[_groups_of(block, series)].sum()
    return int(block.overall.count[series] / max(groups, 1))


def sample_gates(evidence: Evidence) -> Iterator[SampleGate]:
    """The gates on a promised shape, which are judged on a sample of the fitted rows."""
    for i, column in enumerate(evidence.columns if evidence.learned else ()):
        block, series = evidence.fit.places[column]
        promise = block.spec.promise
        chosen_for_r2 = column in evidence.fit.choices and evidence.scores is not None
        near_normal = promise.near_normal and not chosen_for_r2
        if not (promise.distribution or near_normal) or _is_constant(evidence, i, column):
            continue
        count = int(np.isfinite(evidence.after.sample[i]).sum())
        if promise.distribution:
            sampled = evidence.after.sample.shape[1] < evidence.learned_rows
            limit = CDF_ERROR + sampled * sampling_gap(count, 1e-9)
            limit += _group_allowance(block, series, Distribution(*promise.distribution))
            check, severity = "distribution", "error"
        else:
            limit = max(NEAR_NORMAL, sampling_gap(count, 0.05))
            check, severity = "near_normal", "warning"
        name, parameters = promise.distribution or ("norm", {})
        expectation = ExpectColumnValuesToFollowDistribution(
            column=column,
            distribution=name,
            parameters=parameters,
            standardize=not promise.distribution,
            max_distance=limit,
        )
        form = f"the distance from {name} is {{:.3f}}, expected at most {limit:.3f}"
        yield SampleGate(column, check, expectation, form, severity)


def _is_constant(evidence: Evidence, i: int, column: str) -> bool:
    """Whether the column, or each of its groups, has one value and so no shape to check."""
    block, series = evidence.fit.places[column]
    outputs = evidence.after.sample[i]
    inputs = evidence.before.sample[i][np.isfinite(outputs)]
    if len(inputs) < 2 or inputs.min() == inputs.max():
        return True
    low, high = block.overall.limits(inverse=True)[series, :2]
    return bool(low == high or (block.grouped and np.nanmin(outputs) == np.nanmax(outputs)))


def _group_allowance(block: Block, series: int, target: Distribution) -> float:
    """How far pooled groups may miss the target: by each one's coarsest step, or all if tiny."""
    if block.grouped is None or not isinstance(knots := block.grouped.maps[-1], Piecewise):
        return 0.0
    own = _groups_of(block, series)
    starts = knots.starts[own.start : own.stop + 1]
    heights = target.cdf(knots.y[starts[0] : starts[-1]])
    ends, filled = starts - starts[0], np.diff(starts) > 0
    first, last = ends[:-1][filled], ends[1:][filled] - 1
    rises = np.diff(heights, prepend=0)
    rises[first] = np.maximum(heights[first], 1 - heights[last])
    steps = np.ones(block.groups)
    steps[filled] = np.maximum.reduceat(rises, first)
    return float(np.average(np.where(block.own[own], steps, 1), weights=block.grouped.count[own]))


def normality_report(
    validator: Validator, evidence: Evidence, title: str, side: Side
) -> list[dict[str, float | None]]:
    """Run every test of normality on the first columns. The results inform, and never block."""
    tests, columns = (*SHAPE_TESTS, *P_VALUE_TESTS), evidence.columns[:FULLY_TESTED_COLUMNS]
    expectations = [
        ExpectColumnValuesToBeNormal.parse_obj({"column": column, "test": test, "severity": "info"})
        for column in columns
        for test in tests
    ]
    results = iter(validator.run(title, evidence.frame(side), expectations))
    keys = [f"{test}_p" if test in P_VALUE_TESTS else test for test in tests]
    return [{key: next(results)["result"].get("observed_value") for key in keys} for _ in columns]
