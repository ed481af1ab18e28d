"""Cross-validated R² before and after. Fitting, choosing and imputing happen inside each fold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.evaluation.models import KNN_ROWS, Model, predict, prepared, r2
from ducknorm.transforms.evaluation.target import predict_through
from ducknorm.transforms.fitter import fit_batch
from ducknorm.transforms.recipe import Policy, Recipe
from ducknorm.transforms.selection.planner import make_plan
from ducknorm.transforms.spec import Spec

_NEGLIGIBLE = 0.0005  # least noise in R²: lower would call steady but useless gains clear
_MATERIAL = 0.005  # a gain worth acting on: lower reports more differences, and more flukes
_UNANIMOUS_FOLDS = 5  # fewer folds would agree by chance too often; five do once in 16


@dataclass(frozen=True)
class Scores:
    """R² in each fold, in the target's own units."""

    before_folds: tuple[float, ...]
    after_folds: tuple[float, ...]
    model: Model
    rows: int
    scheme: str
    linear: bool
    """Every method is a straight line, which a ridge model cannot notice."""

    @property
    def before(self) -> float:
        return float(np.mean(self.before_folds))

    @property
    def after(self) -> float:
        return float(np.mean(self.after_folds))

    @property
    def gain(self) -> float:
        return self.after - self.before

    @property
    def spreads(self) -> dict[str, float]:
        """Standard deviations over the folds."""
        before, after = np.array(self.before_folds), np.array(self.after_folds)
        folds = {"before": before, "after": after, "gain": after - before}
        return {key: float(values.std(ddof=1)) for key, values in folds.items()}

    @property
    def noise(self) -> float:
        """Two standard errors of the gain."""
        return max(2 * self.spreads["gain"] / len(self.after_folds) ** 0.5, _NEGLIGIBLE)

    @property
    def is_clear(self) -> bool:
        """Whether the gain exceeds noise, or all folds agree: one wild fold can inflate noise."""
        gains = np.subtract(self.after_folds, self.before_folds) * np.sign(self.gain)
        agreed = len(gains) >= _UNANIMOUS_FOLDS and gains.min() > _MATERIAL
        return bool(agreed or abs(self.gain) > self.noise)

    def metrics(self) -> dict[str, float]:
        # MLflow's compare page plots the first.
        means = {"r2_after": self.after, "r2_before": self.before, "r2_gain": self.gain}
        spreads = {f"r2_{key}_std": sd for key, sd in self.spreads.items()}
        return means | spreads | {"r2_rows": self.rows}

    def to_json(self) -> dict[str, Any]:
        figures = {key.removeprefix("r2_"): value for key, value in self.metrics().items()}
        folds = {"before_folds": list(self.before_folds), "after_folds": list(self.after_folds)}
        judgement = {"noise": self.noise, "clear": self.is_clear}
        return figures | folds | judgement | {"basis": self.basis(), "verdict": self.verdict()}

    def basis(self) -> str:
        return f"{self.model}, {len(self.after_folds)} {self.scheme} folds, {self.rows:,} rows"

    def verdict(self) -> str:
        gain = f"{self.gain:+.3f} ± {self.noise:.3f}"
        change = f"R² went from {self.before:.3f} to {self.after:.3f} ({gain})"
        if not self.is_clear and self.linear and self.model != "knn":
            return f"R² stays at {self.after:.3f}: a linear scaler cannot change a linear model."
        if not self.is_clear:
            return f"No clear effect: {change}, which is within noise."
        if self.gain > 0 and self.after <= 0:
            return f"No real gain: {change}, and the model is no better than the target's mean."
        how = " in every fold" if abs(self.gain) <= self.noise else ""
        return f"Normalizing {'helped' if self.gain > 0 else 'hurt'}{how}: {change}."

    def clearly_beats(self, other: "Scores") -> bool:
        against = replace(self, before_folds=other.after_folds)
        return against.is_clear and against.gain > _MATERIAL


def evaluate(
    recipe: Recipe, sample: Sample, model: Model, folds: int, kept: Mapping[str, Spec] | None = None
) -> Scores | None:
    """Score a recipe on rows that have a target. None if the target varies in too few folds."""
    sample = sample.take(np.isfinite(sample.target)).canonical()
    sample = sample.at_most(KNN_ROWS) if model == "knn" else sample
    # A held-out row may be one that the fold's fit refuses. It is imputed, as on the raw side.
    asked = recipe.policy.out_of_range
    policy = Policy("extend" if asked == "error" else asked, "missing")
    recipe = replace(recipe, policy=policy)
    names = list(recipe.specs)
    scores = []
    linear = True
    for train_rows, test_rows in sample.folds(folds).splits():
        train, test = sample.take(train_rows), sample.take(test_rows)
        if test.target.min() == test.target.max():
            continue
        plain = make_plan(recipe, train, model, kept).recipe
        fit = fit_batch(replace(plain, target_spec=None), train.features, train.grouping)
        used = [*plain.specs.values(), *filter(None, [plain.target_spec])]
        linear &= not plain.by and all(spec.method.linear for spec in used)
        raw = prepared(train.features.values, test.features.values, model)
        known, unknown = (fit.apply(part.features, names)[0] for part in (train, test))
        normal = prepared(known, unknown, model)
        before = predict(model, raw[0], train.target, raw[1])
        after = predict_through(plain.target_spec, model, normal[0], train.target, normal[1])
        scores.append((r2(test.target, before), r2(test.target, after)))
    if len(scores) < 2:
        return None
    before_folds, after_folds = zip(*scores, strict=True)
    scheme = {"ordered": "time-ordered"}.get(sample.scheme, sample.scheme)
    return Scores(before_folds, after_folds, model, sample.rows, scheme, linear)
