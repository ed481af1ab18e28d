"""auto, monotone, normalize_target, and the evaluation that judges them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ducknorm import InputError, TableNormalizer
from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.evaluation.scores import Scores, evaluate
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.spec import Spec
from tests.project import houses

FEATURES = ["area", "income", "age"]


def sample_of(x, y, **folds):
    return Sample(Batch(np.ascontiguousarray(np.column_stack([x, y]).T, float)), **folds)


def scores(x, y, spec="auto", model="ridge", target=None, **folds):
    specs = {f"x{i}": Spec.parse(spec) for i in range(np.shape(x)[1])}
    return evaluate(
        Recipe(specs, target="y", target_spec=target and Spec.parse(target)),
        sample_of(x, y, **folds),
        model,
        5,
    )


def methods(normalizer):
    return normalizer.summary().set_index("column").method.to_dict()


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        ("ridge", [StandardScaler(), Ridge()]),
        ("bayesian_ridge", [StandardScaler(), BayesianRidge()]),
        ("knn", [KNeighborsRegressor()]),
    ],
)
def test_r2_matches_scikit_learn_on_the_same_folds(model, steps):
    frame = houses()
    frame.loc[::9, "income"] = np.nan
    sample = sample_of(frame[FEATURES], frame.price).canonical()
    x, splits = sample.features.values.T, sample.folds(5).splits()
    found = scores(frame[FEATURES], frame.price, "quantile", model)
    for ours, first in (
        (found.before_folds, []),
        (found.after_folds, [TableNormalizer("quantile")]),
    ):
        pipeline = make_pipeline(*first, SimpleImputer(strategy="median"), *steps)
        assert_allclose(ours, cross_val_score(pipeline, x, sample.target, cv=splits), atol=1e-5)


def test_auto_finds_the_logarithms_and_leaves_the_straight_column_alone():
    frame = houses(2000)
    normalizer = TableNormalizer().fit(frame[FEATURES], frame.price)
    assert methods(normalizer) == {"area": "log", "income": "log", "age": "zscore"}
    choice = normalizer.fit_.choices["income"]
    assert choice["scores"]["log"] > choice["scores"]["sqrt"] > choice["scores"]["zscore"] == 0
    assert "held-out R²" in choice["reason"]
    shuffled = frame.sample(frac=1, random_state=0)
    assert (
        TableNormalizer().fit(shuffled[FEATURES], shuffled.price).fit_.choices
        == normalizer.fit_.choices
    )


def test_auto_finds_the_bent_columns_of_a_wide_table():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(3000, 120))
    y = (
        x[:, :100].sum(axis=1) / 10
        + 3 * np.log(x[:, [105, 119]]).sum(axis=1)
        + rng.normal(size=3000)
    )
    chosen = methods(TableNormalizer().fit(x, y))
    assert "zscore" not in (chosen["x105"], chosen["x119"])
    assert list(chosen.values()).count("zscore") >= 110


def test_without_a_target_auto_takes_the_simplest_method_that_is_normal():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "normal": rng.normal(5, 1, 3000),
            "lognormal": rng.lognormal(size=3000),
            "flag": rng.integers(0, 2, 3000),
            "peaks": rng.normal(rng.choice([0, 20], 3000)),
        }
    )
    assert methods(TableNormalizer().fit(frame)) == {
        "normal": "zscore",
        "lognormal": "log",
        "flag": "zscore",
        "peaks": "quantile",
    }


def test_auto_gives_one_answer_for_a_small_column_in_any_order():
    x = np.random.default_rng(0).gamma(2, size=60)
    assert (
        len(
            {
                str(methods(TableNormalizer().fit(np.random.default_rng(seed).permutation(x))))
                for seed in range(10)
            }
        )
        == 1
    )


def test_candidates_that_cannot_take_a_column_are_shown_and_passed_over():
    frame = houses()
    normalizer = TableNormalizer({"auto": {"candidates": ["boxcox", "minmax"]}}).fit(
        frame[FEATURES], frame.price
    )
    assert methods(normalizer) == {"area": "boxcox", "income": "boxcox", "age": "minmax"}
    assert normalizer.fit_.choices["age"]["scores"]["boxcox"] is None


def test_for_knn_auto_takes_one_method_for_the_whole_table():
    frame = houses()
    assert (
        len(set(methods(TableNormalizer(model="knn").fit(frame[FEATURES], frame.price)).values()))
        == 1
    )
    assert scores(frame[FEATURES], frame.price, "minmax", "knn").gain > 0.1


def test_monotone_learns_a_shape_that_no_method_has_and_still_inverts():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (3000, 2))
    y = -(x[:, 0] + np.sin(1.3 * x[:, 0]) / 1.3) + rng.normal(0, 0.2, 3000)
    assert scores(x, y, "monotone").after > scores(x, y, "auto").after + 0.01
    normalizer = TableNormalizer("monotone")
    z = normalizer.fit_transform(x, y)
    assert (np.diff(z[np.argsort(x[:, 0]), 0]) > 0).all()
    assert_allclose(normalizer.inverse_transform(z), x, atol=1e-9)
    with pytest.raises(InputError, match="monotone needs a target"):
        normalizer.fit(x)


def test_the_target_is_logged_only_when_that_helps_in_its_own_units():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    line = x.sum(axis=1) / 2 + rng.normal(0, 0.1, 2000)
    for y, expected in ((np.exp(line), "log"), (line, "none")):
        assert (
            methods(TableNormalizer("zscore", normalize_target="auto").fit(x, y))["y_normalized"]
            == expected
        )
    assert scores(x, np.exp(line), "zscore", target="auto").gain > 0.2


@pytest.mark.parametrize(("spec", "target"), [("auto", None), ("auto", "auto"), ("monotone", None)])
def test_a_shuffled_target_shows_no_skill(spec, target):
    rng = np.random.default_rng(0)
    found = scores(rng.lognormal(size=(300, 12)), rng.lognormal(size=300), spec, target=target)
    assert found.after <= 0.01
    assert "helped" not in found.verdict()


def test_bad_conditioning_cannot_fake_a_gain():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(1e7, 1e6, 500), rng.normal(1, 1e-3, 500)])
    found = scores(x, x[:, 0] / 1e6 + x[:, 1] * 1e3, "minmax")
    assert_allclose([found.before, found.after], 1, atol=1e-4)
    assert "a linear scaler cannot change a linear model" in found.verdict()


def test_ordered_folds_train_on_the_past_and_grouped_folds_keep_groups_whole():
    keys = np.random.default_rng(0).geometric(0.2, 500)
    for train, test in sample_of(keys, keys, scheme="ordered", keys=keys).folds(5).splits():
        assert keys[train].max() < keys[test].min()
    splits = sample_of(keys, keys, scheme="grouped", keys=keys).folds(5).splits()
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(500))
    for train, test in splits:
        assert not set(keys[train]) & set(keys[test])


def test_a_wild_fold_does_not_hide_a_gain_that_every_fold_shows():
    def verdict(before):
        return Scores(before, (0.7,) * len(before), "ridge", 1000, "random", False).verdict()

    assert verdict((0.4, 0.4, 0.4, 0.4, -5)).startswith("Normalizing helped in every fold")
    assert verdict((0.8, 0.4, 0.4, 0.4, -5)).startswith("No clear effect")
    assert verdict((0.4, 0.4, -5)).startswith("No clear effect")
