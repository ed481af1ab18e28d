"""auto, monotone, normalize_target, and the evaluation that judges them."""

import re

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

from ducknorm import DucknormWarning, InputError, TableNormalizer
from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.evaluation.scores import Scores, evaluate
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.selection.choice import standings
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


@pytest.mark.parametrize(
    "spec", ["auto", "monotone", {"auto": {"candidates": ["minmax", "robust", "quantile"]}}]
)
@pytest.mark.parametrize("model", ["ridge", "knn"])
def test_what_a_planner_decides_has_mean_0_and_sd_1(spec, model):
    frame = houses()
    frame.loc[::9, "income"] = np.nan
    out = TableNormalizer(spec, model=model).fit_transform(frame[FEATURES], frame.price)
    assert_allclose([out.mean(), out.std(ddof=0)], [[0] * 3, [1] * 3], atol=1e-9)


def test_tails_bend_at_twice_the_fitted_extreme_and_invert():
    normalizer = TableNormalizer({"auto": {"candidates": ["zscore"]}}).fit([[9.0], [11.0]])
    new = np.array([[11.5], [12], [13], [1e9 + 12], [5]])
    out = normalizer.transform(new)
    assert_allclose(out[:, 0], [1.5, 2, 2 + np.log(2), 2 + np.log(1e9 + 1), -2 - np.log(4)])
    assert_allclose(normalizer.inverse_transform(out), new)
    assert TableNormalizer("zscore").fit([[9.0], [11.0]]).transform([[1010.0]]) == 1000


def test_gains_too_small_for_any_one_column_are_found_for_the_whole_table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 150))
    y = x.sum(axis=1) + rng.normal(0, 5, 1500)
    single = scores(np.exp(2 * x), y, "log").after
    assert scores(np.exp(2 * x), y).after > single - 0.005 > 0.7


def test_repeated_rows_stay_in_one_fold_and_fake_no_gain():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 8))
    y = x[:, 0] + rng.normal(size=40)
    x, y = np.tile(x, (10, 1)), np.tile(y, 10)
    for train, test in sample_of(x, y).folds(5).splits():
        assert not set(y[train]) & set(y[test])
    for spec in ("auto", "monotone"):
        assert "helped" not in scores(x, y, spec).verdict()


def test_the_cells_of_a_coarse_grid_are_not_taken_for_repeats():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (1000, 2))
    for _, test in sample_of(x, rng.integers(0, 3, 1000)).folds(5).splits():
        assert len(np.unique(x[test], axis=0)) == 4


def test_a_column_that_the_model_also_sees_changes_the_choice():
    rng = np.random.default_rng(0)
    shop = rng.choice(["small", "large"], 2000)
    size = rng.normal(size=2000) + np.where(shop == "large", 3, 0)
    frame = pd.DataFrame({"size": size, "shop": shop, "opened": pd.Timestamp("2020-01-01")})
    y = size - np.where(shop == "large", 3, 0) + rng.normal(0, 0.3, 2000)
    assert methods(TableNormalizer().fit(frame, y)) != {"size": "zscore"}
    assert methods(TableNormalizer(evaluate_with="*").fit(frame, y)) == {"size": "zscore"}


@pytest.mark.parametrize("seed", range(4))
def test_no_reason_quotes_a_loss_and_every_better_score_is_explained(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(rng.normal(size=(400, 1)), 0.5, (400, 12))
    y = np.log(x).sum(axis=1) + rng.normal(0, 2, 400)
    for made in TableNormalizer().fit(x, y).fit_.choices.values():
        assert not re.search(r"-\d[\d.]* points", made["reason"])
        rows = standings(made)
        (chosen,) = [row for row in rows if row["is_chosen"]]
        higher = [row for row in rows if row["score"] > chosen["score"]]
        assert higher == [row for row in rows if row["remark"].startswith("higher, but")]


def test_a_wild_value_that_enters_the_fit_is_named():
    x = np.append(np.random.default_rng(0).normal(size=500), 1e6)
    with pytest.warns(DucknormWarning, match="'x0': one wild value holds most of the spread"):
        TableNormalizer({"auto": {"candidates": ["zscore"]}}).fit(x)
