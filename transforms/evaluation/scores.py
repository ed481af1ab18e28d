"""Cross-validated R² before and after. Fitting, choosing and imputing happen inside each fold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ducknorm.errors import listed
from ducknorm.transforms.evaluation.classes import Task
from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.evaluation.logistic import auc, mcfadden
from ducknorm.transforms.evaluation.models import KNN_ROWS, Model, predict_chances, prepared, r2
from ducknorm.transforms.evaluation.target import predict_through
from ducknorm.transforms.fitter import fit_batch
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.recipe import Policy, Recipe
from ducknorm.transforms.selection.choice import LUCKY_ROWS
from ducknorm.transforms.selection.objective import objective_for
from ducknorm.transforms.selection.planner import Kept, make_plan
from ducknorm.transforms.spec import Spec
from ducknorm.transforms.table_fit import TableFit

_NEGLIGIBLE = 0.0005  # least noise in R²: lower would call steady but useless gains clear
_MATERIAL = 0.005  # a gain worth acting on: lower reports more differences, and more flukes
_UNANIMOUS_FOLDS = 5  # fewer folds would agree by chance too often; five do once in 16


@dataclass(frozen=True)
class Scores:
    """R² in each fold: in the target's own units, or McFadden's for classes."""

    before_folds: tuple[float, ...]
    after_folds: tuple[float, ...]
    model: Model
    rows: int
    scheme: str
    linear: bool
    """Every method is a straight line, which a ridge model cannot notice."""
    luck: float = 0
    """The R² that a model can reach by chance."""
    classes: int = 0
    auc: tuple[float, float] | None = None
    """Before and after, for classes."""
    context: tuple[str, ...] = ()
    """The columns of `evaluate.with`."""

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
    def is_steady(self) -> bool:
        """Whether the gain exceeds noise, or all folds agree: one wild fold can inflate noise."""
        gains = np.subtract(self.after_folds, self.before_folds) * np.sign(self.gain)
        agreed = len(gains) >= _UNANIMOUS_FOLDS and gains.min() > _MATERIAL
        return bool(agreed or abs(self.gain) > self.noise)

    @property
    def is_clear(self) -> bool:
        """Whether the change is steady. A gain must also leave the model better than chance."""
        return self.is_steady and (self.gain < 0 or self.after > self.luck)

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    @property
    def measure(self) -> str:
        return "McFadden's R²" if self.classes else "R²"

    def metrics(self) -> dict[str, float]:
        # MLflow's compare page plots the first.
        means = {"r2_after": self.after, "r2_before": self.before, "r2_gain": self.gain}
        spreads = {f"r2_{key}_std": sd for key, sd in self.spreads.items()}
        areas = {"auc_before": self.auc[0], "auc_after": self.auc[1]} if self.auc else {}
        return means | spreads | areas | {"r2_rows": self.rows}

    def to_json(self) -> dict[str, Any]:
        figures = {key.removeprefix("r2_"): value for key, value in self.metrics().items()}
        folds = {"before_folds": list(self.before_folds), "after_folds": list(self.after_folds)}
        judgement = {"noise": self.noise, "clear": self.is_clear, "verdict": self.verdict()}
        basis = {"task": self.task, "measure": self.measure, "basis": self.basis()}
        return figures | folds | judgement | basis

    def basis(self) -> str:
        model, scheme = str(self.model), self.scheme
        if self.classes:
            model = f"{'knn' if model == 'knn' else 'logistic'} on {self.classes} classes"
            scheme = "stratified" if scheme == "random" else scheme
        also = f", with {listed(self.context)}" if self.context else ""
        return f"{model}, {len(self.after_folds)} {scheme} folds, {self.rows:,} rows{also}"

    def verdict(self) -> str:
        areas = " AUC went from {:.3f} to {:.3f}.".format(*self.auc) if self.auc else ""
        return self._finding() + areas

    def _finding(self) -> str:
        gain = f"{100 * self.gain:+.2f} ± {100 * self.noise:.2f} points"
        change = f"{self.measure} went from {self.before:.3f} to {self.after:.3f} ({gain})"
        if not self.is_steady and self.linear and self.model != "knn":
            stays = f"{self.measure} stays at {self.after:.3f}"
            return f"{stays}: a linear scaler cannot change a linear model."
        if not self.is_steady:
            return f"No clear effect: {change}, which is within noise."
        if not self.is_clear:
            return f"No real gain: {change}, and the model is no better than chance."
        how = " in every fold" if abs(self.gain) <= self.noise else ""
        return f"Normalizing {'helped' if self.gain > 0 else 'hurt'}{how}: {change}."

    def clearly_beats(self, other: "Scores") -> bool:
        against = replace(self, before_folds=other.after_folds)
        return against.is_clear and against.gain > _MATERIAL


def evaluate(
    recipe: Recipe,
    sample: Sample,
    model: Model,
    folds: int,
    kept: Kept | None = None,
    frozen: TableFit | None = None,
) -> Scores | None:
    """Score a recipe on rows that have a target. None if the target varies in too few folds.

    A `frozen` fit is applied as it is, where otherwise each fold learns its own.
    """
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
        if sample.classes:  # no model can know a class that it has never seen
            test = test.take(np.isin(test.target, train.target))
        if not test.rows or test.target.min() == test.target.max():
            continue
        plain = make_plan(recipe, train, model, kept).recipe
        if frozen:
            fit = replace(frozen, policy=policy)
        else:
            fit = fit_batch(replace(plain, target_spec=None), train.features, train.grouping)
        used = [*plain.specs.values(), *filter(None, [plain.target_spec])]
        linear &= not plain.by and all(not frozen and spec.method.linear for spec in used)
        raw = train.features.values, test.features.values
        known, unknown = (fit.apply(part.features, names)[0] for part in (train, test))
        before = _score(model, train, test, *raw, None)
        scores.append((before, _score(model, train, test, known, unknown, plain.target_spec)))
    if len(scores) < 2:
        return None
    r2s, areas = np.transpose(scores)
    scheme = {"ordered": "time-ordered"}.get(sample.scheme, sample.scheme)
    luck = LUCKY_ROWS * objective_for(sample, sample.target).chance(np.ones(1)) / sample.rows
    return Scores(
        before_folds=tuple(r2s[0].tolist()),
        after_folds=tuple(r2s[1].tolist()),
        model=model,
        rows=sample.rows,
        scheme=scheme,
        linear=linear,
        luck=luck,
        classes=sample.classes,
        context=tuple(recipe.context),
        auc=(float(areas[0].mean()), float(areas[1].mean())) if sample.classes else None,
    )


def _score(
    model: Model, train: Sample, test: Sample, known: Floats, unknown: Floats, target: Spec | None
) -> tuple[float, float]:
    """Return the R² and the AUC of a model of one form of the features."""
    known, unknown = prepared(train.with_context(known), test.with_context(unknown), model)
    if not train.classes:
        return r2(test.target, predict_through(target, model, known, train.target, unknown)), np.nan
    chances = predict_chances(model, known, train.target, train.classes, unknown)
    return mcfadden(test.target, chances), auc(test.target, chances)
