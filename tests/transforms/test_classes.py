"""Targets that hold classes."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import d2_log_loss_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ducknorm import DucknormWarning, InputError, TableNormalizer
from ducknorm.transforms.evaluation.classes import as_classes
from tests.transforms.test_selection import methods, sample_of, scores


def labelled(classes=2, rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.lognormal(0, 1.5, rows), rng.normal(size=rows)])
    score = 1.5 * np.log(x[:, 0]) + x[:, 1] + rng.logistic(size=rows)
    x[:, 1] *= 100
    return x, np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)


@pytest.mark.parametrize("classes", [2, 4])
def test_mcfadden_and_auc_match_scikit_learn_on_the_same_stratified_folds(classes):
    x, y = labelled(classes)
    found = scores(x, y, "log", classes=classes)
    sample = sample_of(x, y, classes=classes).canonical()
    x, y = sample.features.values.T, sample.target
    r2s, areas = [], []
    for train, test in sample.folds(5).splits():
        assert np.ptp(np.bincount(y[test].astype(int))) <= 1
        steps = TableNormalizer("log"), StandardScaler(), LogisticRegression(tol=1e-8)
        chances = make_pipeline(*steps).fit(x[train], y[train]).predict_proba(x[test])
        r2s.append(d2_log_loss_score(y[test], chances))
        areas.append(
            roc_auc_score(y[test], chances[:, 1] if classes == 2 else chances, multi_class="ovr")
        )
    assert_allclose(found.after_folds, r2s, atol=1e-4)
    assert found.auc[1] == pytest.approx(np.mean(areas), abs=1e-4)
    assert "McFadden's R²" in found.verdict() and "AUC" in found.verdict()


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("spec", "model"), [("auto", "ridge"), ("monotone", "ridge"), ("auto", "knn")]
)
def test_planners_gain_on_classes_and_find_nothing_in_shuffled_labels(classes, spec, model):
    x, y = labelled(classes, 800)
    found = scores(x, y, spec, model, classes=classes)
    assert found.is_clear and found.gain > 0.01
    found = scores(x, np.random.default_rng(0).permutation(y), spec, model, classes=classes)
    assert not (found.is_clear and found.gain > 0)


@pytest.mark.parametrize("spec", ["auto", "monotone"])
def test_the_spelling_of_labels_does_not_change_the_features(spec):
    x, y = labelled()
    words = np.array(["yes", "no"])[y]
    expected = TableNormalizer(spec).fit_transform(x, y)
    spellings = 1 - y, y == 0, 3.5 * y - 1, words, list(words), y.astype(str), pa.array(words)
    for labels in (*spellings, pd.Series(words, dtype="category"), pd.DataFrame({"y": words})):
        assert_array_equal(TableNormalizer(spec).fit_transform(x, labels), expected)
    chosen = methods(TableNormalizer().fit(x, words))
    assert chosen["x0"] in ("log", "yeojohnson") and chosen["x1"] == "zscore"


def test_the_task_overrides_what_the_labels_look_like():
    x, y = labelled(4)
    codes = np.array([3, 0, 2, 1])[y]
    as_text = TableNormalizer("monotone").fit_transform(x, np.array(list("abcd"))[y])
    told = TableNormalizer("monotone", task="classification").fit_transform(x, codes)
    assert_array_equal(told, as_text)
    assert not np.allclose(TableNormalizer("monotone").fit_transform(x, codes), as_text)
    with pytest.raises(InputError, match="holds classes, and the task regression needs numbers"):
        TableNormalizer(task="regression").fit(x, np.array(list("abcd"))[y])
    with pytest.raises(InputError, match="normalize_target"):
        TableNormalizer(normalize_target="log").fit(x, y == 0)


@pytest.mark.parametrize(
    ("sizes", "classes", "rows", "remark"),
    [
        ([50, 50, 3, 3], 3, 106, "the 2 commonest, 6 rows will be scored as one class"),
        ([50, 50, 4], 2, 100, "the 2 commonest, 4 rows will be left out"),
        ([50] * 25, 20, 1250, "the 19 commonest, 300 rows will be scored as one class"),
    ],
)
def test_rare_classes_are_pooled_or_left_out(sizes, classes, rows, remark):
    y = np.repeat(np.arange(len(sizes)), sizes)
    sample, found = as_classes(sample_of(np.arange(len(y)), y))
    assert (sample.classes, sample.rows) == (classes, rows) and remark in found


@pytest.mark.parametrize(
    ("labels", "cause"),
    [([f"id{i}" for i in range(300)], "too many"), ([0] * 297 + [1] * 3, "two with 5 rows each")],
)
def test_labels_that_cannot_be_scored_fall_back_on_normality(labels, cause):
    x, _ = labelled(rows=300)
    with pytest.warns(DucknormWarning, match=cause):
        normalizer = TableNormalizer().fit(x, labels)
    assert "normal" in normalizer.fit_.choices["x0"]["reason"]
