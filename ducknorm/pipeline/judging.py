"""Putting a staged table through its checks, and describing its columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ducknorm.engines.local import Engine
from ducknorm.engines.passes import Staged
from ducknorm.expectations import builtin_checks
from ducknorm.expectations.evidence import Evidence, Side
from ducknorm.expectations.gx_runner import Validator
from ducknorm.expectations.statistics import SHAPE_TESTS, normality
from ducknorm.expectations.user_checks import Configured
from ducknorm.expectations.whole_table import judge_all_rows
from ducknorm.pipeline.reading import Reading
from ducknorm.result import Check
from ducknorm.transforms.evaluation.scores import Scores
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse.catalog import value_counts


@dataclass(frozen=True)
class Verdict:
    checks: list[Check]
    columns: dict[str, dict[str, Any]]
    record: dict[str, Any]
    """Great Expectations' suites and results."""


def gather(
    reading: Reading,
    fit: TableFit,
    staged: Staged,
    engine: Engine,
    relation: str,
    inverse: bool,
    scores: Scores | None,
) -> Evidence:
    """Counts are read back from the staged table, so they are of what would really be published."""
    blueprint, survey, own = reading.blueprint, reading.survey, reading.blueprint.positions
    columns = [blueprint.names[i] for i in own]
    rows, *stored = engine.call(
        value_counts, relation, [blueprint.computed[column] for column in columns]
    )
    fitted_here = blueprint.recipe is not None
    others = survey.other if fitted_here else survey.learned
    return Evidence(
        fit=fit,
        columns=columns,
        rows_in=reading.snapshot.rows,
        rows_out=rows,
        before=Side(survey.summary.take(own), survey.learned.batch.values[own]),
        after=Side(staged.summary.take(own), staged.sample.batch.values[own]),
        stored=np.array(stored, float),
        tally=staged.tally.take(own),
        learned_rows=survey.learned.seen if fitted_here else 0,
        learned=(staged.learned or staged.summary).take(own) if fitted_here else None,
        learned_groups=staged.learned_groups and staged.learned_groups.take(own),
        other_sample=others.batch.values[own] if others and others.seen else None,
        inverse=inverse,
        gate_range=reading.config.settings.out_of_range is None,
        scores=scores,
    )


def judge(
    pipeline: str, evidence: Evidence, configured: Configured, engine: Engine, relation: str
) -> Verdict:
    with Validator(pipeline) as validator:
        checks = validator.judge_facts(
            "exact", [*builtin_checks.fact_gates(evidence), *configured.r2_gates(evidence)]
        )
        gates = [*builtin_checks.sample_gates(evidence), *configured.sample_gates()]
        checks += validator.judge("sampled", evidence.frame(evidence.after), gates)
        shapes = [
            builtin_checks.normality_report(validator, evidence, f"normality {when}", side)
            for when, side in (("before", evidence.before), ("after", evidence.after))
        ]
        record = validator.record()
    if configured.between or configured.expectations:
        more, own_record = engine.call(
            judge_all_rows, relation, evidence.rows_out, configured, pipeline
        )
        checks, record = checks + more, {key: record[key] + own_record[key] for key in record}
    return Verdict(checks, _describe(evidence, shapes), record)


def _describe(
    evidence: Evidence, shapes: list[list[dict[str, float | None]]]
) -> dict[str, dict[str, Any]]:
    fit, columns = evidence.fit, {}
    tables = [
        _statistics(side, tested)
        for side, tested in zip((evidence.before, evidence.after), shapes, strict=True)
    ]
    for i, column in enumerate(evidence.columns):
        spec, choice = fit.places[column][0].spec, fit.choices.get(column, {})
        original = tables[evidence.inverse][i]
        for key in (
            ("mean", "min", "max") if column in fit.offsets and original["min"] is not None else ()
        ):
            original[key] += fit.offsets[column]
        columns[column] = {
            "method": fit.method_of(column),
            "description": str(spec),
            "reason": choice.get("reason", "set in the config"),
            "before": tables[0][i],
            "after": tables[1][i],
            "out_of_range": int(evidence.tally.outside[i]),
            "invalid": int(evidence.tally.invalid[i]),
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
