"""What holds for every method in the registry."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ducknorm import InputError, TableNormalizer
from ducknorm.transforms import serialize
from ducknorm.transforms.fitter import Fitter
from ducknorm.transforms.kernels import threads
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.methods import METHODS
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.spec import Spec
from ducknorm.transforms.summaries.merging import merge_all

pytestmark = pytest.mark.filterwarnings("ignore::ducknorm.DucknormWarning")

OPTIONS = {"curve": {"x": [-1, 0, 5], "y": [0, 2, 3]}}
VARIANTS = [
    {"minmax": {"range": [0.1, 0.7]}},
    {"zscore": {"ddof": 1}},
    {"zscore": {"soft_tails": True}},
    {"quantile": {"distribution": "uniform"}},
    {"quantile": {"distribution": "lognorm", "s": 0.5}},
    {"asinh": {"scale": "auto"}},
    {"log": {"standardize": False}},
    {"boxcox": {"robust": True}},
    {"yeojohnson": {"robust": True}},
    [{"winsorize": {"upper": 0.8, "slope": 0.05}}, "zscore"],
    ["log", "robust"],
]
SPECS = [Spec.parse({name: OPTIONS.get(name)}) for name in METHODS if name != "none"]
SPECS += map(Spec.parse, VARIANTS)
every_method = pytest.mark.parametrize("spec", SPECS, ids=str)

any_column = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=40)


def in_domain(spec, values):
    values = np.asarray(values, float)
    return np.maximum(np.abs(values), 5e-324) if spec.label == "boxcox" else values


def skewed(rows, seed=0):
    return np.random.default_rng(seed).gamma(2, 3, rows) + 0.5


@every_method
@given(values=any_column)
def test_any_finite_column_gives_finite_values_in_the_same_order(spec, values):
    x = np.sort(in_domain(spec, values))
    z = TableNormalizer(spec).fit_transform(x)
    assert np.isfinite(z).all()
    assert (z[1:] >= z[:-1]).all()
    assert (z[1:] == z[:-1])[x[1:] == x[:-1]].all()
    low, high = spec.promise.bounds or (-np.inf, np.inf)
    assert low <= z[0] and z[-1] <= high


@every_method
@given(values=any_column)
def test_json_round_trip_gives_the_same_bits(spec, values):
    x = in_domain(spec, values)
    normalizer = TableNormalizer(spec).fit(x)
    expected = normalizer.transform(x)
    normalizer.fit_ = serialize.loads(serialize.dumps(normalizer.fit_))
    assert_array_equal(normalizer.transform(x), expected)


@every_method
@given(
    seed=st.integers(0, 99), exponent=st.integers(-250, 250), offset=st.sampled_from([0, 1e3, 1e9])
)
def test_inverse_round_trip_inside_and_beyond_the_fitted_range(spec, seed, exponent, offset):
    if spec.label == "winsorize":
        spec = Spec.parse({"winsorize": {"slope": 0.5}})
    unit = 1.0 if spec.label == "curve" else 10.0**exponent
    x = (skewed(60, seed) + offset) * unit
    new = np.concatenate([x, (np.array([0.3, 90.0]) + offset) * unit])
    normalizer = TableNormalizer(spec).fit(x)
    assert_allclose(normalizer.inverse_transform(normalizer.transform(new)), new, rtol=1e-9)


@every_method
def test_missing_values_stay_missing_and_do_not_weaken_the_fit(spec):
    x = skewed(200)
    gappy = np.insert(x, np.arange(0, 200, 2), np.nan)
    z = TableNormalizer(spec).fit_transform(gappy)
    assert_array_equal(np.isnan(z), np.isnan(gappy))
    assert_allclose(z[~np.isnan(z)], TableNormalizer(spec).fit_transform(x), atol=1e-12)


@every_method
def test_infinities_are_refused_or_made_missing(spec):
    x = np.append(skewed(20), [np.inf, -np.inf])
    with pytest.raises(InputError, match=r"'x0' has 2 values.*inf.*on_invalid: missing"):
        TableNormalizer(spec).fit(x)
    z = TableNormalizer(spec, on_invalid="missing").fit_transform(x)
    assert np.isnan(z[-2:]).all()
    assert_allclose(z[:-2], TableNormalizer(spec).fit_transform(x[:-2]), atol=1e-12)


@every_method
def test_zero_to_two_rows(spec):
    with pytest.raises(InputError, match="no rows"):
        TableNormalizer(spec).fit(np.empty((0, 1)))
    assert np.isfinite(TableNormalizer(spec).fit_transform(np.array([3.0]))).all()
    two = TableNormalizer(spec).fit(np.array([3.0, 4.0]))
    assert np.diff(two.transform(np.array([3.0, 4.0]))) > 0
    assert two.transform(np.empty((0, 1))).shape == (0, 1)


@every_method
def test_a_constant_column_stays_constant_with_warnings(spec):
    with pytest.warns(UserWarning, match="'x0': constant"):
        normalizer = TableNormalizer(spec).fit(np.array([7.0, 7, 7]))
    with pytest.warns(UserWarning, match="constant at fit"):
        z = normalizer.transform(np.array([7.0, 107]))
    assert z[0] == z[1]
    assert_allclose(normalizer.inverse_transform(z), [7, 7])


@every_method
def test_an_empty_column_stays_missing_with_a_warning(spec):
    frame = pd.DataFrame({"empty": np.nan, "x": skewed(30)})
    with pytest.warns(UserWarning, match="'empty': no values"):
        normalizer = TableNormalizer(spec).fit(frame)
    normalizer.fit_ = serialize.loads(serialize.dumps(normalizer.fit_))
    assert normalizer.transform(frame)["empty"].isna().all()
    with pytest.raises(InputError, match="empty at fit"):
        normalizer.transform(frame.assign(empty=1.0))


@pytest.mark.parametrize("spec", [spec for spec in SPECS if spec.method.shiftable], ids=str)
def test_units_and_offset_do_not_matter_where_the_method_ignores_them(spec):
    x = np.round(skewed(300) * 1024) / 1024  # so that the shifted copy is exact
    expected = TableNormalizer(spec).fit_transform(x)
    for moved in (x * 1e200, x * 1e-200, x + 2.0**30):
        assert_allclose(TableNormalizer(spec).fit_transform(moved), expected, atol=1e-5)


@every_method
def test_row_order_batch_size_and_threads_do_not_matter(spec, monkeypatch):
    x = skewed(300_000)
    probe = np.quantile(x, np.linspace(0.001, 0.999, 200))
    whole = TableNormalizer(spec).fit(x)
    expected = whole.transform(probe)
    assert_array_equal(whole.transform(np.tile(probe, 2000))[:200], expected)

    top_first = np.array_split(np.sort(x)[::-1], 2)
    rest = np.random.default_rng(0).permutation(top_first[1])
    pieces = [
        Batch(piece[None].copy())
        for piece in (*np.array_split(top_first[0], 3), *np.array_split(rest, 40))
    ]
    fit = Fitter(Recipe({"x0": spec})).finish(lambda summarize: merge_all(map(summarize, pieces)))
    assert_allclose(fit.apply(Batch(probe[None]), ["x0"])[0][0], expected, atol=0.01)

    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    assert_array_equal(TableNormalizer(spec).fit(x).transform(probe), expected)


@every_method
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("policy", ["extend", "clip", "missing"])
def test_sql_agrees_with_python(spec, by, policy):
    groups = np.random.default_rng(0).choice(["a", "it's", None], 3000)
    train = pd.DataFrame({"g": [*groups, "tiny"], 'x "%': np.round(skewed(3001), 2)})
    values = [*skewed(300, 1), 0.01, 500, np.nan, -4, np.inf, 5, 5]
    new = pd.DataFrame({"g": [*groups[:305], "tiny", "unseen"], 'x "%': values})
    normalizer = TableNormalizer(spec, by=by, out_of_range=policy, on_invalid="missing").fit(train)
    z = normalizer.transform(new)
    beyond = z.assign(**{'x "%': z['x "%'] * 1.2})
    for frame, inverse, expected in (
        (new, False, z),
        (beyond, True, normalizer.inverse_transform(beyond)),
    ):
        with duckdb.connect() as connection:
            connection.register("t", pa.table(frame))
            result = connection.sql(normalizer.to_sql("t", inverse=inverse)).df()
        assert list(result.columns) == list(frame.columns)
        assert_allclose(result['x "%'], expected['x "%'], rtol=1e-9, atol=1e-9)
