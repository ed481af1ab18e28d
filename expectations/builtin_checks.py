"""The gates that follow from a fit: what every run must keep, and what each method promised."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from ducknorm.expectations.custom import (
    ExpectColumnValuesToBeNormal,
    ExpectColumnValuesToFollowDistribution,
)
from ducknorm.expectations.evidence import Evidence, Side
from ducknorm.expectations.gx_runner import Fact, FactGate, SampleGate, Validator
from ducknorm.expectations.statistics import P_VALUE_TESTS, SHAPE_TESTS, sampling_gap
from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.maps import Piecewise
from ducknorm.transforms.methods.base import Promise
from ducknorm.transforms.summaries.drift import measure_drift, outside_limit
from ducknorm.transforms.table_fit import Block

MOMENT_TOLERANCE = 1e-6
CDF_ERROR = 2e-3
NEAR_NORMAL = 0.05
FULLY_TESTED_COLUMNS = 50


def fact_gates(evidence: Evidence) -> Iterator[FactGate]:
    rows = evidence.rows_in
    yield FactGate(None, "rows", [Fact("the row count", evidence.rows_out, max(rows, 1), rows)])
    for i, column in enumerate(evidence.columns):
        yield from _integrity(evidence, i, column)
        if not evidence.inverse:
            yield from _promised(evidence, i, column)
    if not evidence.inverse and evidence.other_sample is not None:
        yield from _other_rows(evidence, evidence.other_sample)
    if scores := evidence.scores:
        advice = (
            ""
            if evidence.fit.choices
            else "Try normalize: auto, which changes a column only if that helps."
        )
        yield FactGate(
            None,
            "r2_fell",
            [Fact("the gain in R²", scores.gain, 0 if scores.is_clear else -scores.noise)],
            "warning",
            advice,
        )


def _integrity(evidence: Evidence, i: int, column: str) -> Iterator[FactGate]:
    policy, tally = evidence.fit.policy, evidence.tally
    converted = tally.invalid[i] * (policy.on_invalid == "missing") + tally.outside[i] * (
        policy.out_of_range == "missing"
    )
    expected = evidence.before.summary.missing[i] + converted
    missing = evidence.rows_out - evidence.stored[i]
    yield FactGate(
        column, "missing", [Fact("the count of missing values", missing, expected, expected)]
    )
    yield FactGate(
        column,
        "finite",
        [Fact("the count of infinite values", evidence.after.summary.invalid[i], 0, 0)],
    )


def _promised(evidence: Evidence, i: int, column: str) -> Iterator[FactGate]:
    block, series = evidence.fit.places[column]
    promise, held = block.spec.promise, evidence.fit.policy.out_of_range != "extend"
    measured = evidence.after.summary if held or promise.distribution else evidence.learned
    if promise.bounds and measured is not None and measured.count[i]:
        low, high = promise.bounds
        ends = [
            Fact("the minimum", measured.low[i], low=low),
            Fact("the maximum", measured.high[i], high=high),
        ]
        yield FactGate(
            column,
            "range",
            [end for end, bound in zip(ends, promise.bounds, strict=True) if np.isfinite(bound)],
        )
    if promise.ddof is None or evidence.learned is None:
        return
    measured, chain, members, own = (
        evidence.learned,
        block.overall,
        np.array([i]),
        np.array([series]),
    )
    if block.grouped is not None and evidence.learned_groups is not None:
        codes = np.flatnonzero(block.own[series * block.groups : (series + 1) * block.groups])
        measured, chain = evidence.learned_groups, block.grouped
        members, own = i * block.groups + codes, series * block.groups + codes
    ends = chain.limits(inverse=True)[own]
    if len(members := members[ends[:, 0] < ends[:, 1]]):  # a constant has no sd to reach
        mean, sd = _worst(measured.mean[members], 0), _worst(measured.sd(promise.ddof)[members], 1)
        yield FactGate(
            column, "mean", [Fact("the mean", mean, -MOMENT_TOLERANCE, MOMENT_TOLERANCE)]
        )
        yield FactGate(
            column, "sd", [Fact("the sd", sd, 1 - MOMENT_TOLERANCE, 1 + MOMENT_TOLERANCE)]
        )


def _worst(values: Floats, ideal: float) -> float:
    return float(values[np.abs(values - ideal).argmax()])


def _other_rows(evidence: Evidence, sample: Floats) -> Iterator[FactGate]:
    fit, count = evidence.fit, len(evidence.columns)
    limit = cache(outside_limit)
    for i, column in enumerate(evidence.columns):
        block, series = fit.places[column]
        if column in fit.reference and (
            drift := measure_drift(fit.reference[column], sample[i], count)
        ):
            fact = Fact("the distance from the fitted rows", drift.distance, high=drift.limit)
            yield FactGate(
                column, "drift", [fact], "warning", "Refit if the change is here to stay."
            )
        fitted = block.overall.count[series]
        rows = int(evidence.before.summary.count[i] - (fitted if evidence.learned_rows else 0))
        if rows > 0 and fitted:
            outside = evidence.tally.outside[i]
            # Under 1% always passes, which saves computing the limit. With groups, each has two
            # ends.
            allowed = (
                rows // 100
                if outside <= rows // 100
                else limit(int(_per_group(block, series)), rows, count)
            )
            blocks = evidence.gate_range and block.spec.promise.bounds and column not in fit.choices
            advice = "Refit, or set out_of_range to extend, clip or missing."
            fact = Fact("the count of values outside the fitted range", outside, high=allowed)
            yield FactGate(column, "out_of_range", [fact], "error" if blocks else "warning", advice)


def _per_group(block: Block, series: int) -> float:
    used = (
        0
        if block.grouped is None
        else block.own[series * block.groups : (series + 1) * block.groups].sum()
    )
    return block.overall.count[series] / max(used, 1)


def sample_gates(evidence: Evidence) -> Iterator[SampleGate]:
    for i, column in enumerate(evidence.columns if evidence.learned else ()):
        block, series = evidence.fit.places[column]
        promise, values = block.spec.promise, evidence.after.sample[i]
        inputs = evidence.before.sample[i][np.isfinite(values)]
        if (
            not (promise.distribution or promise.near_normal)
            or len(inputs) < 2
            or inputs.min() == inputs.max()
        ):
            continue
        if np.ptp(block.overall.limits(inverse=True)[series, :2]) == 0 or (
            block.grouped and np.nanmin(values) == np.nanmax(values)
        ):
            continue
        if promise.near_normal and "R²" in evidence.fit.choices.get(column, {}).get("measure", ""):
            continue  # it was chosen for the model's sake, not to be normal
        sampled = evidence.after.sample.shape[1] < evidence.learned_rows
        if promise.distribution:
            limit = (
                CDF_ERROR
                + sampled * sampling_gap(len(inputs), 1e-9)
                + _group_allowance(block, series, promise)
            )
        else:
            limit = max(NEAR_NORMAL, sampling_gap(len(inputs), 0.05))
        name, parameters = promise.distribution or ("norm", {})
        expectation = ExpectColumnValuesToFollowDistribution(
            column=column,
            distribution=name,
            parameters=parameters,
            standardize=not promise.distribution,
            max_distance=limit,
        )
        yield SampleGate(
            column,
            "distribution" if promise.distribution else "near_normal",
            expectation,
            f"the distance from {name} is {{:.3f}}, expected at most {limit:.3f}",
            "error" if promise.distribution else "warning",
        )


def _group_allowance(block: Block, series: int, promise: Promise) -> float:
    """Pooled groups can miss the target by each one's coarsest step, and by all rows of tiny
    groups."""
    if (
        block.grouped is None
        or not isinstance(knots := block.grouped.maps[-1], Piecewise)
        or not promise.distribution
    ):
        return 0.0
    own = slice(series * block.groups, (series + 1) * block.groups)
    starts = knots.starts[own.start : own.stop + 1]
    heights = Distribution(*promise.distribution).cdf(knots.y[starts[0] : starts[-1]])
    ends, filled = starts - starts[0], np.diff(starts) > 0
    rises = np.diff(heights, prepend=0)
    rises[ends[:-1][filled]] = np.maximum(
        heights[ends[:-1][filled]], 1 - heights[ends[1:][filled] - 1]
    )
    steps = np.ones(block.groups)
    steps[filled] = np.maximum.reduceat(rises, ends[:-1][filled])
    return float(np.average(np.where(block.own[own], steps, 1), weights=block.grouped.count[own]))


def normality_report(
    validator: Validator, evidence: Evidence, title: str, side: Side
) -> list[dict[str, float | None]]:
    """Every test of normality on each of the first columns. These inform, and never block."""
    tests, columns = (*SHAPE_TESTS, *P_VALUE_TESTS), evidence.columns[:FULLY_TESTED_COLUMNS]
    expectations = [
        ExpectColumnValuesToBeNormal.parse_obj({"column": column, "test": test, "severity": "info"})
        for column in columns
        for test in tests
    ]
    results = iter(validator.run(title, evidence.frame(side), expectations))
    keys = [f"{test}_p" if test in P_VALUE_TESTS else test for test in tests]
    return [{key: next(results)["result"].get("observed_value") for key in keys} for _ in columns]
