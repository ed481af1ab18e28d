"""TableNormalizer as scikit-learn and the table libraries meet it."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from ducknorm import InputError, TableNormalizer
from ducknorm.transforms.maps import Affine
from tests.project import houses


@pytest.mark.filterwarnings("ignore::ducknorm.DucknormWarning")
@parametrize_with_checks(
    [TableNormalizer(), TableNormalizer("quantile"), TableNormalizer("minmax")]
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_a_grid_search_and_around_a_target():
    frame = houses()
    x, y = frame[["area", "income", "age"]], frame.price
    grid = {"tablenormalizer__normalize": ["zscore", "auto"]}
    search = GridSearchCV(make_pipeline(TableNormalizer(), Ridge()), grid).fit(x, y)
    assert search.best_params_ == {"tablenormalizer__normalize": "auto"}
    model = TransformedTargetRegressor(Ridge(), transformer=TableNormalizer("log"))
    assert model.fit(np.log(x[["income"]]), x.income).score(np.log(x[["income"]]), x.income) > 0.99


def test_set_output_never_mislabels_reordered_columns():
    frame = houses()[["area", "age"]]
    normalizer = TableNormalizer("minmax").set_output(transform="pandas").fit(frame)
    pd.testing.assert_frame_equal(
        normalizer.transform(frame[["age", "area"]]), normalizer.transform(frame)
    )
    assert list(normalizer.get_feature_names_out()) == ["area", "age"]
    assert list(normalizer.fit_transform(frame.to_numpy()).columns) == ["x0", "x1"]


def test_pandas_keeps_its_index_labels_and_other_types():
    frame = pd.DataFrame(
        {
            "user_id": [7, 8, 9],
            5: pd.array([1, None, 3], "Int64"),
            "arrow": pd.array([1.0, 2.0, None], "float64[pyarrow]"),
            "money": [Decimal("0.10"), Decimal("0.20"), Decimal("0.30")],
            "flag": [True, False, True],
            "kind": pd.Categorical(["a", "b", "a"]),
        },
        index=["r", "r", "s"],
    )
    original = frame.copy()
    z = TableNormalizer("minmax").fit_transform(frame)
    expected = frame.copy()
    expected[5] = pd.array([0, None, 1], "Float64")
    expected["arrow"] = pd.array([0, 1, None], "float64[pyarrow]")
    expected["money"] = [0, 0.5, 1]
    pd.testing.assert_frame_equal(z, expected)
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize("make", [pa.table, pa.record_batch, pl.DataFrame, pd.DataFrame])
def test_each_kind_of_table_comes_back_as_itself(make):
    table = make({"name": ["a", "b", "c"], "x": [1, None, 3]})
    z = TableNormalizer("minmax").fit_transform(table)
    assert type(z) is type(table)
    assert pa.table(z).to_pydict() == {"name": ["a", "b", "c"], "x": [0, None, 1]}


@pytest.mark.parametrize("order", "CF")
def test_arrays_are_never_changed(order):
    x = np.asarray(np.random.default_rng(0).random((3000, 70)), order=order)
    x.flags.writeable = False
    assert_allclose(TableNormalizer("maxabs").fit_transform(x), x / x.max(axis=0))


def test_a_series_stays_a_series():
    series = pd.Series([1, 2, 5], [9, 8, 7], name="x")
    pd.testing.assert_series_equal(
        TableNormalizer("minmax").fit_transform(series), (series - 1) / 4
    )


def test_columns_are_matched_by_name():
    frame = houses()
    normalizer = TableNormalizer("quantile").fit(frame)
    z = normalizer.transform(frame)
    shuffled = frame[frame.columns[::-1]].rename(columns=str.upper).assign(new=1)
    assert_array_equal(normalizer.transform(shuffled)["AREA"], z.area)
    assert_allclose(normalizer.inverse_transform(z[["age"]]).age, frame.age)
    with pytest.raises(InputError, match=r"lacks 'area'.*Did you mean 'areas'"):
        normalizer.transform(frame.rename(columns={"area": "areas"}))


def test_selectors_and_their_errors():
    frame = houses()
    chosen = TableNormalizer(
        "zscore", columns={"a*": "log", "AGE": "minmax", "id": "maxabs"}, keep="pri*"
    )
    methods = chosen.fit(frame).summary().set_index("column").method.to_dict()
    assert methods == {"id": "maxabs", "area": "log", "income": "zscore", "age": "minmax"}
    assert "area: log" in repr(chosen)
    with pytest.raises(InputError) as error:
        TableNormalizer(columns={"a*": "log", "*ea": "log", "incom": "log"}, keep=["z*"]).fit(frame)
    for part in (
        "'z*' matches no column",
        "both 'a*' and '*ea' select 'area'",
        "Did you mean 'income'",
    ):
        assert part in str(error.value)


def test_text_that_holds_numbers_is_cast_when_named_and_pointed_out_otherwise():
    frame = pd.DataFrame({"x": [1.0, 2, 3], "t": [" 1", "2.5", None]})
    with pytest.warns(UserWarning, match="'t': text that holds numbers"):
        assert TableNormalizer("minmax").fit_transform(frame).t.equals(frame.t)
    assert_array_equal(
        TableNormalizer("minmax", columns={"t": "minmax"}).fit_transform(frame).t, [0, 1, np.nan]
    )
    with pytest.raises(InputError, match=r"'t' is text.*1 value.*'2 kg'"):
        TableNormalizer(columns={"t": "log"}).fit(frame.assign(t=["1", "2 kg", "3"]))


@pytest.mark.parametrize("base", [2**62, -(2**62), 2**63 + 5, 10**30])
def test_huge_integers_are_offset_exactly_or_refused(base):
    frame = pd.DataFrame({"n": [base, base + 1, base + 3]})
    normalizer = TableNormalizer("minmax")
    z = normalizer.fit_transform(frame)
    assert_array_equal(z.n, [0, 1 / 3, 1])
    assert normalizer.inverse_transform(z).n.tolist() == frame.n.tolist()
    with pytest.raises(InputError, match="'n' has different values that float64 cannot tell apart"):
        TableNormalizer("log").fit(frame)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_forks_and_pickles_give_the_same_result():
    x = np.random.default_rng(0).lognormal(size=400_000)
    normalizer = TableNormalizer("quantile").fit(x)
    expected = normalizer.transform(x)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(normalizer.transform, [x] * 8))
    results.append(pickle.loads(pickle.dumps(normalizer)).transform(x))
    with multiprocessing.get_context("fork").Pool(1) as forks:
        results.append(forks.apply_async(normalizer.transform, [x]).get(60))
    for result in results:
        assert_array_equal(result, expected)


def test_a_pickle_holds_the_json_fit_and_no_inner_class():
    pickled = pickle.dumps(TableNormalizer("quantile", by="region").fit(houses()))
    assert b'"format":"ducknorm-fit"' in pickled and b"ducknorm.transforms" not in pickled


def by_deciles(summary, low=0.1):
    return Affine(summary.quantile(low), summary.quantile(1 - low) - summary.quantile(low))


def upside_down(summary):
    return Affine(scale=-1)


def test_a_users_own_method():
    z = TableNormalizer({f"{__name__}:by_deciles": {"low": 0.25}}).fit_transform(np.arange(5.0))
    assert_allclose(z, [-0.5, 0, 0.5, 1, 1.5])
    with pytest.raises(InputError, match="needs a positive scale"):
        TableNormalizer(f"{__name__}:upside_down").fit(np.arange(5.0))
    with pytest.raises(InputError, match="No module named 'nowhere'"):
        TableNormalizer("nowhere:method").fit(np.arange(5.0))


def test_importing_it_loads_none_of_the_heavy_tools():
    code = "from ducknorm import TableNormalizer; import sys; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "numba" in modules
    assert not {"prefect", "great_expectations", "mlflow", "duckdb"} & set(modules)
