"""Worked examples, and the answers of scipy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import preprocessing

from ducknorm import InputError, TableNormalizer

RNG = np.random.default_rng(0)


def normalized(spec, fitted, new=None, **settings):
    fitted = np.array(fitted)
    return (
        TableNormalizer(spec, **settings)
        .fit(fitted)
        .transform(fitted if new is None else np.array(new))
    )


def to(distribution, **parameters):
    return {"quantile": {"distribution": distribution, **parameters}}


@pytest.mark.parametrize(
    ("spec", "fitted", "new", "expected"),
    [
        ("minmax", [125_000, 925_000], [300_000], [0.21875]),
        ("minmax", [1, 6], None, [0, 1]),
        (
            "minmax",
            [[1, -1, 2], [2, 0, 0], [0, 1, -1]],
            None,
            [[0.5, 0, 1], [1, 0.5, 1 / 3], [0, 1, 0]],
        ),
        ("minmax", np.float32(16_000_001) + np.arange(4, dtype="f4"), None, [0, 1 / 3, 2 / 3, 1]),
        ("minmax", np.array([-30_000, 0, 30_000], "i2"), None, [0, 0.5, 1]),
        ("minmax", [-1.7e308, 0, 1.7e308], None, [0, 0.5, 1]),
        ("minmax", [2**62, 2**62 + 1, 2**62 + 4], None, [0, 0.25, 1]),
        ("zscore", [38_000, 70_000], [73_000, 73_600], [1.1875, 1.225]),
        ("zscore", [[101, 222, 225], [105, 258, 221]], None, [[-1, -1, 1], [1, 1, -1]]),
        ("decimal", [-9900, 9877], None, [-0.99, 0.9877]),
        ("decimal", [1000, 0], None, [0.1, 0]),
        ("decimal", [0.005, 0], None, [0.5, 0]),
        ("decimal", [0.001, 0], None, [0.1, 0]),
    ],
)
def test_textbook_values_are_exact(spec, fitted, new, expected):
    assert_array_equal(normalized(spec, fitted, new), expected)


@pytest.mark.parametrize(
    ("spec", "peer"),
    [
        ("zscore", preprocessing.StandardScaler()),
        ({"minmax": {"range": [-1, 3]}}, preprocessing.MinMaxScaler((-1, 3))),
        ("maxabs", preprocessing.MaxAbsScaler()),
        ("robust", preprocessing.RobustScaler()),
    ],
)
def test_scalers_match_scikit_learn(spec, peer):
    x = RNG.lognormal(size=(50_000, 3)) - 1
    x[::7, 1] = np.nan
    assert_allclose(normalized(spec, x), peer.fit_transform(x), atol=1e-10)


def test_zscore_centers_exactly_under_a_huge_offset():
    assert_allclose(
        normalized("zscore", 1e15 + np.array([0, 1, 3.0])), stats.zscore([0, 1, 3]), atol=1e-12
    )
    assert_allclose(normalized({"zscore": {"ddof": 1}}, [2, 4, 9]), stats.zscore([2, 4, 9], ddof=1))


def test_curves_match_numpy():
    x = RNG.lognormal(size=500)
    assert_allclose(normalized("log", x), stats.zscore(np.log(x)), atol=1e-12)
    assert_allclose(normalized("sqrt", x), stats.zscore(np.sqrt(x)), atol=1e-12)
    assert_allclose(normalized({"asinh": {"standardize": False}}, x - 2), np.arcsinh(x - 2))
    assert_allclose(normalized("winsorize", x), np.clip(x, *np.quantile(x, [0.01, 0.99])))


def test_log_continues_along_its_tangent_below_the_smallest_positive_value():
    z = normalized({"log": {"standardize": False}}, [-3, 0, 1, 10])
    assert_allclose(z, [-1 - np.log(4), -1, 0, np.log(10)])


def test_quantile_puts_ties_at_their_mid_rank():
    assert_allclose(
        normalized("quantile", [0] * 7 + [3, 8, 20])[6:],
        [-0.3853, 0.6745, 1.0364, 1.6449],
        atol=1e-4,
    )
    assert normalized(to("expon"), [3, 1, 4, 15, 9]).max() == pytest.approx(2.3026, abs=1e-4)


def test_quantile_is_repeatable_and_keeps_its_extremes():
    x = RNG.lognormal(size=50_000)
    z = normalized("quantile", x)
    assert z.tobytes() == normalized("quantile", x).tobytes()
    assert_allclose([z.min(), z.max()], [-4.2649, 4.2649], atol=1e-4)


@pytest.mark.parametrize(
    "target", [stats.norm(), stats.uniform(), stats.expon(), stats.beta(a=2, b=5)]
)
def test_quantile_extends_to_new_extremes_inside_the_support(target):
    normalizer = TableNormalizer(to(target.dist.name, **target.kwds)).fit(np.arange(10.0, 51, 10))
    new = np.array([-5000, 9, 10, 50, 51, 5000.0])
    z = normalizer.transform(new)
    assert (np.diff(z) > 0).all()
    assert target.support()[0] < z[0] and z[-1] < target.support()[1]
    assert_allclose(normalizer.inverse_transform(z), new, rtol=1e-9)


@pytest.mark.parametrize("target", [stats.norm(), stats.lognorm(s=0.5)])
def test_quantile_turns_a_many_peaked_mixture_into_the_target(target):
    x = RNG.normal(RNG.choice([0, 9, 40, 1e4], 40_000), 1)
    normalizer = TableNormalizer(to(target.dist.name, **target.kwds))
    z = normalizer.fit_transform(x)
    assert stats.kstest(z, target.cdf).statistic < 1e-3
    assert_array_equal(np.argsort(z), np.argsort(x))
    assert_allclose(normalizer.inverse_transform(z), x, atol=1e-9)


@pytest.mark.parametrize(
    ("draw", "limit"),
    [
        (lambda n: RNG.lognormal(size=n), 2e-4),
        (lambda n: np.sort(RNG.standard_cauchy(n)), 2e-4),
        (lambda n: RNG.lognormal(size=n) * (RNG.random(n) > 0.4), 2e-4),
        (lambda n: RNG.integers(0, 2000, n) ** 3.0, 1e-12),
        (lambda n: np.cumsum(RNG.pareto(0.3, 2300))[RNG.integers(0, 2300, n)], 2e-3),
        (lambda n: RNG.integers(0, 5000, n) + RNG.normal(0, 1e-6, n), 2e-3),
        (lambda n: 10.0 ** RNG.uniform(-300, 300, n), 2e-3),
    ],
)
def test_the_fitted_cdf_is_close_to_exact_mid_ranks(draw, limit):
    x = draw(1_200_000)
    exact = (stats.rankdata(x) - 0.5) / len(x)
    assert np.abs(stats.norm.cdf(normalized("quantile", x)) - exact).max() < limit


def test_boxcox_finds_the_maximum_likelihood_lambda():
    x = RNG.gamma(2, 5, 400)
    normalizer = TableNormalizer({"boxcox": {"standardize": False}}).fit(x)
    expected, k = stats.boxcox(x)
    assert normalizer.summary()["lambda"][0] == pytest.approx(k, abs=1e-5)
    assert_allclose(normalizer.transform(x), expected, atol=1e-4)


def test_boxcox_survives_a_large_offset():
    years = np.array([2015, 2021, 2022, 2023, 2023, 2024, 2024, 2024.0])
    normalizer = TableNormalizer("boxcox")
    z = normalizer.fit_transform(years)
    assert z.std() == pytest.approx(1)
    assert_allclose(normalizer.inverse_transform(z), years, rtol=0, atol=1e-9)


@pytest.mark.parametrize("method", ["yeojohnson", "boxcox"])
@pytest.mark.parametrize(
    "x",
    [
        RNG.lognormal(0, 1, 4000),
        RNG.lognormal(10, 1, 4000),
        RNG.gamma(2, 30, 4000),
        RNG.exponential(1, 4000),
        100 - RNG.gamma(3, 4, 4000),
    ],
)
def test_power_methods_are_as_normal_as_scikit_learns(method, x):
    peer = preprocessing.PowerTransformer("box-cox" if method == "boxcox" else "yeo-johnson")
    theirs = stats.shapiro(peer.fit_transform(x[:, None])[:, 0]).statistic
    assert stats.shapiro(normalized(method, x)).statistic > theirs - 1e-4


@pytest.mark.parametrize("method", ["yeojohnson", "boxcox"])
def test_a_robust_power_fit_ignores_an_outlier(method):
    clean = 50 + 10 * stats.norm.ppf((np.arange(50) + 0.5) / 50)

    def fitted(values, robust):
        return TableNormalizer({method: {"robust": robust}}).fit(values).summary()["lambda"][0]

    dirty = np.append(clean, 5000)
    assert fitted(dirty, True) == pytest.approx(fitted(clean, True), abs=0.05)
    assert fitted(dirty, True) == pytest.approx(1, abs=0.15)
    assert fitted(dirty, False) < 0


def test_an_inverse_beyond_the_range_follows_out_of_range():
    x, z = np.array([1, 2, 2, 3, 4, 6, 15, 200.0]), np.array([2.5])

    def inverse(policy):
        return TableNormalizer("yeojohnson", out_of_range=policy).fit(x).inverse_transform(z)[0]

    assert 200 < inverse("extend") < np.inf
    assert inverse("clip") == pytest.approx(200)
    assert np.isnan(inverse("missing"))
    with pytest.raises(InputError, match=r"1 value outside the fitted range, such as 2\.5"):
        inverse("error")


def test_an_inverse_outside_the_targets_support_is_invalid():
    with pytest.raises(InputError, match=r"such as 1\.5: no finite value maps there"):
        TableNormalizer(to("uniform")).fit(np.arange(5.0)).inverse_transform(np.array([0.5, 1.5]))


@pytest.mark.parametrize("spec", ["boxcox", ["maxabs", "boxcox"]])
def test_a_value_outside_the_domain_is_named_or_made_missing(spec):
    with pytest.raises(
        InputError, match=r"column 'x0' has 1 value that .*boxcox cannot take, such as 0"
    ):
        normalized(spec, [1, 2, 4, 9], [3, 0])
    assert_array_equal(
        np.isnan(normalized(spec, [1, 2, 4, 9, -1], [3, 0], on_invalid="missing")), [False, True]
    )


@pytest.mark.parametrize("condition", ["x <= 8", lambda frame: frame.x <= 8])
def test_fit_where_keeps_other_rows_out_of_the_fit(condition):
    frame = pd.DataFrame({"x": [*range(1, 9), 50, 100]})
    z = TableNormalizer("minmax", fit_where=condition).fit_transform(frame)
    assert_allclose(z.x[-2:], [7, 99 / 7])


def test_smearing_recovers_the_mean_of_a_logged_target():
    x, y = np.array([[0], [0], [1], [1.0]]), np.array([1, 100, 2, 200.0])
    normalizer = TableNormalizer("zscore", normalize_target="log").fit(x, y)
    z = normalizer.transform_target(y)
    predictions = np.repeat([z[:2].mean(), z[2:].mean()], 2)
    assert_allclose(normalizer.inverse_target(predictions), [10, 10, 20, 20])
    assert_allclose(normalizer.inverse_target(predictions, z - predictions), [50.5, 50.5, 101, 101])
    assert_allclose(normalizer.inverse_target([-99, 99]), [1, 200])
