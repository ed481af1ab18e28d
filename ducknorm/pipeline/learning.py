"""Getting a run its fit: choosing methods, fitting every row, and scoring the result."""

from collections.abc import Mapping
from dataclasses import replace

from ducknorm.engines import passes
from ducknorm.engines.local import Engine
from ducknorm.errors import InputError, listed
from ducknorm.pipeline.reading import Reading
from ducknorm.transforms.evaluation.scores import Scores, evaluate
from ducknorm.transforms.fitter import Fitter
from ducknorm.transforms.selection.planner import Plan, kept_choices, make_plan
from ducknorm.transforms.spec import Spec
from ducknorm.transforms.summaries.drift import measure_drift, reference_of
from ducknorm.transforms.table_fit import TableFit


class Learner:
    """A column keeps its meaning: methods that `auto` chose for `previous` are kept."""

    def __init__(self, reading: Reading, previous: TableFit | None) -> None:
        self.reading, self.previous = reading, previous
        self.settings = reading.config.settings.evaluate
        self.kept: Mapping[str, Spec] = (
            kept_choices(reading.recipe, previous.choices) if previous else {}
        )
        self.notes: list[str] = []
        self._differing: list[str] = []

    def plan(self) -> Plan:
        recipe, sample = self.reading.recipe, self.reading.planning_sample()
        fresh = make_plan(recipe, sample, self.settings.model)
        self._differing = [
            c for c, spec in self.kept.items() if fresh.choices[c]["base"] != spec.written()
        ]
        if not self._differing or self.previous is None:
            return fresh
        plan = make_plan(recipe, sample, self.settings.model, self.kept)
        for column in self.kept:
            reason = "kept from the published fit, so that the column keeps its meaning"
            evidence = {key: fresh.choices[column][key] for key in ("scores", "measure")}
            plan.choices[column] |= evidence | {
                "reason": reason if column in self._differing else fresh.choices[column]["reason"]
            }
        return plan

    def fit(self, engine: Engine) -> TableFit:
        reading, blueprint = self.reading, self.reading.blueprint
        fitter, plan = reading.fitter, self.plan()
        if fitter and reading.survey.first_stage:
            fitter.advance(reading.survey.first_stage)
        else:
            fitter = Fitter(plan.recipe, blueprint.layout.grouping)
        fit = fitter.finish(
            lambda summarize: engine.each(
                "fitting", passes.summaries, layout=blueprint.layout, summarize=summarize
            )
        )
        sample = reading.survey.learned.batch.values
        reference = {blueprint.names[i]: reference_of(sample[i]) for i in blueprint.positions}
        return replace(
            fit,
            offsets=blueprint.offsets,
            inputs=dict(reading.snapshot.kinds),
            choices=plan.choices,
            reference=reference,
        )

    def score(self) -> Scores | None:
        """With the choice repeated inside every fold, unless the run keeps other choices."""
        sample = self.reading.scored_sample()
        if sample is None or not self.reading.recipe.specs:
            return None
        arguments = self.reading.recipe, sample, self.settings.model, self.settings.folds
        try:
            fresh = evaluate(*arguments)
        except InputError as error:
            raise InputError(self.reading.config.problem(str(error), "evaluate")) from None
        if fresh is None:
            self.notes.append("The target varies in too few folds for an R².")
        if not self._differing:
            return fresh
        kept = evaluate(*arguments, self.kept)
        if fresh and kept and fresh.clearly_beats(kept):
            self.notes.append(
                f"Other methods for {listed(self._differing)} would now be clearly better: R² "
                f"{fresh.after:.3f} against {kept.after:.3f}. --rechoose adopts them."
            )
        return kept


def drifted(reading: Reading, fit: TableFit) -> list[str]:
    """The columns that are new, gone, or no longer distributed as when `fit` was made."""
    blueprint, sample = reading.blueprint, reading.survey.learned.batch.values
    if changed := sorted(set(blueprint.computed) ^ set(fit.columns)):
        return changed
    found = []
    for i in blueprint.positions:
        column = blueprint.names[i]
        values = sample[i] + float(blueprint.offsets.get(column, 0) - fit.offsets.get(column, 0))
        drift = measure_drift(fit.reference[column], values, len(fit.columns))
        filled = reading.survey.summary.count[i] and not fit.reference[column]["values"]
        found += [column] if filled or (drift and drift.found) else []
    return found
