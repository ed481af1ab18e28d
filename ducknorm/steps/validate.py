"""Putting the staged table through its checks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ducknorm.expectations import builtin_checks
from ducknorm.expectations.evidence import Evidence, Side
from ducknorm.expectations.gx_runner import Validator
from ducknorm.expectations.statistics import SHAPE_TESTS, normality
from ducknorm.expectations.user_checks import Configured
from ducknorm.expectations.whole_table import judge_all_rows
from ducknorm.result import Check
from ducknorm.runtime.progress import say
from ducknorm.steps.guarded import Guarded
from ducknorm.steps.profile_rows import Profile
from ducknorm.steps.transform import Staged
from ducknorm.transforms.evaluation.scores import Scores
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse.catalog import value_counts


@dataclass(frozen=True)
class Verdict:
    checks: list[Check]
    columns: dict[str, dict[str, Any]]
    evidence: Evidence | None
    records: list[dict[str, Any]]
    """Great Expectations' suites and results."""

    @property
    def passed(self) -> bool:
        return not any(check.blocks for check in self.checks)


def verdict_of_guards(guarded: Guarded) -> Verdict:
    """Return the verdict on a source that was refused before anything was staged."""
    return Verdict(guarded.checks, {}, None, guarded.records)


def validate(
    profile: Profile,
    staged: Staged,
    fit: TableFit,
    scores: Scores | None,
    asked: Configured,
    guarded: Guarded,
) -> Verdict:
    """Run the built-in checks and the user's through Great Expectations, after the guards'."""
    say("checking")
    pipeline = profile.source.config.name
    evidence = _gather(profile, staged, fit, scores)
    reused = profile.columns.recipe is None
    evidence = replace(evidence, drift_judged=reused and staged.stamp.command == "run")
    checks = guarded.checks + (guarded.drift if reused else [])
    with Validator(pipeline) as validator:
        facts = [*builtin_checks.fact_gates(evidence), *asked.r2_gates(evidence)]
        checks += validator.judge_facts("exact", facts)
        gates = [*builtin_checks.sample_gates(evidence), *asked.sample_gates()]
        checks += validator.judge("sampled", evidence.frame(evidence.after), gates)
        shapes = (
            [
                builtin_checks.normality_report(validator, evidence, f"normality {when}", side)
                for when, side in (("before", evidence.before), ("after", evidence.after))
            ]
            if staged.whole == staged.relation
            else [[], []]
        )
        records = [*guarded.records, validator.record()]
    if asked.between or asked.expectations:
        arguments = staged.whole, asked, pipeline, staged.relation
        more, own_record = profile.source.engine.call(judge_all_rows, *arguments)
        checks += more
        records.append(own_record)
    return Verdict(checks, _describe(evidence, shapes), evidence, records)


def _gather(profile: Profile, staged: Staged, fit: TableFit, scores: Scores | None) -> Evidence:
    """Collect the measurements. Counts are read back from the table that would be published."""
    source, columns, written = profile.source, profile.columns, staged.written
    drawn, own = profile.survey.drawn, columns.positions
    rows, *stored = source.engine.call(value_counts, staged.relation, [*columns.computed.values()])
    learns = columns.recipe is not None
    others = drawn.other if learns else drawn.learned
    return Evidence(
        fit=fit,
        columns=list(columns.computed),
        rows_in=source.snapshot.rows,
        rows_out=rows,
        before=Side(profile.survey.moments.take(own), drawn.learned.batch.values[own]),
        after=Side(written.moments.take(own), written.sample.batch.values[own]),
        stored=np.array(stored, float),
        tally=written.tally.take(own),
        learned_rows=drawn.learned.seen if learns else 0,
        learned=(written.learned or written.moments).take(own) if learns else None,
        learned_groups=written.learned_groups and written.learned_groups.take(own),
        other_sample=others.batch.values[own] if others and others.seen else None,
        inverse=columns.inverse,
        gate_range=source.config.settings.out_of_range is None,
        scores=scores,
    )


def _describe(
    evidence: Evidence, shapes: list[list[dict[str, float | None]]]
) -> dict[str, dict[str, Any]]:
    """Return each column's method and statistics, as the result shows them."""
    fit = evidence.fit
    tables = [_statistics(evidence.before, shapes[0]), _statistics(evidence.after, shapes[1])]
    columns = {}
    for i, column in enumerate(evidence.columns):
        original = tables[evidence.inverse][i]
        if column in fit.offsets and original["min"] is not None:
            for key in ("mean", "min", "max"):
                original[key] += fit.offsets[column]
        columns[column] = {
            "method": fit.method_of(column),
            "description": fit.description_of(column),
            "reason": fit.choices.get(column, {}).get("reason", "set in the config"),
            "before": tables[0][i],
            "after": tables[1][i],
            "out_of_range": int(evidence.tally.outside[i]),
            "invalid": int(evidence.tally.invalid[i]),
            "filled": int(evidence.after.summary.missing[i]) if evidence.is_filled(column) else 0,
        }
    return columns


def _statistics(side: Side, tested: list[dict[str, float | None]]) -> list[dict[str, Any]]:
    summary = side.summary
    exact = {
        "missing": summary.missing,
        "mean": summary.mean,
        "sd": summary.sd(),
        "min": summary.low,
        "max": summary.high,
    }
    return [
        {key: float(values[i]) if np.isfinite(values[i]) else None for key, values in exact.items()}
        | (tested[i] if i < len(tested) else _shape(side.sample[i]))
        for i in range(len(summary))
    ]


def _shape(values: np.ndarray) -> dict[str, float | None]:
    try:
        return {test: normality(values, test) for test in SHAPE_TESTS}
    except ValueError:
        return dict.fromkeys(SHAPE_TESTS)
