import pickle

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer

from ducknorm import InputError, TableNormalizer
from ducknorm.transforms.fills import learn_fills
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.mismatch import mismatches
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.spec import Spec
from ducknorm.transforms.summaries.merging import merge_all

pytestmark = pytest.mark.filterwarnings("ignore::ducknorm.DucknormWarning")


def gappy(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.lognormal(size=(rows, 3)), columns=list("abc"))
    return table.mask(rng.random(table.shape) < 0.2)


def in_sql(normalizer, table, **options):
    with duckdb.connect() as connection:
        connection.register("t", table)
        return connection.sql(normalizer.to_sql("t", **options)).df()


@pytest.mark.parametrize("rows", [20, 21, 30_000])
@pytest.mark.parametrize("method", ["zscore", "quantile", ["winsorize", "log"], "auto"])
def test_filling_is_a_median_imputer_after_the_normalizer(method, rows, tmp_path):
    train, new = gappy(rows), gappy(50, 1)
    before = train.copy()
    plain = TableNormalizer(method, columns={"b": "minmax"}).fit(train)
    imputer = SimpleImputer(strategy="median").fit(plain.transform(train))
    normalizer = TableNormalizer(method, columns={"b": "minmax"}, fill_missing="median")
    filled = normalizer.fit_transform(train)
    assert_allclose(filled, imputer.transform(plain.transform(train)), atol=1e-12)
    assert_allclose(normalizer.summary().fill, imputer.statistics_, atol=1e-12)
    assert train.equals(before)
    normalizer.save(tmp_path / "fit.json")
    loaded = TableNormalizer.load(tmp_path / "fit.json")
    assert loaded.fill_missing == "median"
    expected = imputer.transform(plain.transform(new))
    for each in (normalizer, loaded, pickle.loads(pickle.dumps(normalizer))):
        assert_allclose(each.transform(new), expected, atol=1e-12)
    assert_allclose(in_sql(loaded, new), expected, atol=1e-9)


def test_every_kind_of_missing_value_takes_the_median_of_the_fitted_rows():
    train = pd.DataFrame({"x": [0, 2, 10, -999, np.inf, 7], "use": [True] * 5 + [False]})
    policies = {"missing_values": [-999], "on_invalid": "missing", "out_of_range": "missing"}
    normalizer = TableNormalizer("minmax", fit_where="use", fill_missing="median", **policies)
    new = pd.DataFrame({"x": [np.nan, -999, np.inf, 11, 5]})
    expected = [0.2, 0.2, 0.2, 0.2, 0.5]
    assert_allclose(normalizer.fit(train).transform(new).x, expected)
    assert_allclose(in_sql(normalizer, new).x, expected)


def test_a_group_has_its_own_median_unless_it_is_small_or_unseen():
    train = pd.DataFrame({"g": [*"aaabbb", "c", None, None, None]})
    train["x"] = [0, 1, 10, 20, 28, 30, 100, 40, 46, 50]
    normalizer = TableNormalizer("minmax", by="g", fill_missing="median").fit(train)
    new = pd.DataFrame({"g": ["b", "new", "a", None, "c"], "x": np.nan})
    expected = [0.8, 0.29, 0.1, 0.6, 0.29]
    assert_allclose(normalizer.transform(new).x, expected)
    assert_allclose(in_sql(normalizer, new).x, expected)
    assert_allclose(normalizer.summary().fill, [0.29, 0.1, 0.8, 0.6])


def test_the_target_kept_and_empty_columns_and_inverses_are_not_filled():
    table = gappy(40).assign(empty=np.nan)
    y = table.pop("c")
    options = {"keep": "b", "normalize_target": "log", "fill_missing": "median"}
    normalizer = TableNormalizer("zscore", **options).fit(table, y)
    out = normalizer.transform(table.assign(c=y))
    assert out.a.notna().all() and out.b.equals(table.b) and out["empty"].isna().all()
    assert out.c_normalized.isna().equals(y.isna())
    assert np.isnan(normalizer.transform_target([np.nan])).all()
    assert normalizer.inverse_transform(table).a.isna().equals(table.a.isna())
    assert in_sql(normalizer, table, inverse=True).a.isna().equals(table.a.isna())


def test_medians_merged_from_batches_are_close_in_rank():
    x = np.random.default_rng(0).lognormal(size=200_000)
    normalizer = TableNormalizer("log").fit(x)
    batches = [Batch(part[None]) for part in np.split(x, 20)]

    def scan(summarize):
        return merge_all(map(pickle.loads(pickle.dumps(summarize)), batches))

    (fill,) = learn_fills(normalizer.fit_, ["x0"], scan)["x0"]
    assert abs((normalizer.transform(x) < fill).mean() - 0.5) < 1e-3


@pytest.mark.parametrize(
    ("fitted", "asked", "expected"),
    [
        (None, "median", ["fill_missing: median"]),
        ("median", None, ["no filling"]),
        ("median", "median", []),
    ],
)
def test_setting_or_removing_it_asks_for_another_fit(fitted, asked, expected):
    fit = TableNormalizer("zscore", fill_missing=fitted).fit(np.arange(5.0)).fit_
    recipe = Recipe({"x0": Spec.parse("zscore")}, fill_missing=asked)
    assert mismatches(recipe, fit, ()) == expected


def test_another_statistic_is_refused():
    with pytest.raises(InputError, match="fill_missing: 'mean' is not valid"):
        TableNormalizer(fill_missing="mean").fit(gappy(10))
