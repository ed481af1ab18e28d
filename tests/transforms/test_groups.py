import datetime as dt

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ducknorm import InputError, TableNormalizer
from ducknorm.transforms.summaries.summary import GROUP_KNOTS

RNG = np.random.default_rng(0)


def test_each_group_is_fitted_as_pandas_would_and_null_is_a_group():
    frame = pd.DataFrame(
        {
            "a": RNG.choice(["u", "v", None], 900),
            "b": RNG.integers(0, 3, 900),
            "x": RNG.lognormal(size=900),
            "y": RNG.random(900),
        }
    )
    normalizer = TableNormalizer("zscore", columns={"y": "quantile"}, by=["a", "b"])
    z, groups = normalizer.fit_transform(frame), frame.groupby(["a", "b"], dropna=False)
    assert_allclose(z.x, groups.x.transform(stats.zscore), atol=1e-12)
    assert_allclose(
        z.y, stats.norm.ppf((groups.y.rank() - 0.5) / groups.y.transform("size")), atol=1e-12
    )
    assert z.b.equals(frame.b)
    assert_allclose(normalizer.inverse_transform(z[["y", "b", "a"]]).y, frame.y)


def test_tiny_and_unseen_groups_get_the_overall_fit_with_a_warning():
    frame = pd.DataFrame({"g": [*"AAAABBBB", "tiny"], "x": [0, 1, 2, 4, 10, 20, 30, 100, 50]})
    with pytest.warns(UserWarning, match="1 group with fewer than 3 values.*'tiny'"):
        normalizer = TableNormalizer("minmax", by="g").fit(frame)
    with pytest.warns(UserWarning, match="has not seen the group of 1 row"):
        z = normalizer.transform(pd.DataFrame({"g": ["A", "tiny", "C"], "x": [2, 2, 2]}))
    assert_allclose(z.x, [0.5, 0.02, 0.02])
    with pytest.raises(InputError, match="lacks 'g', which the fit is grouped by"):
        normalizer.transform(frame[["x"]])


@pytest.mark.parametrize(
    "keys",
    [
        [1, 2],
        [0.5, 1e-5],
        [True, False],
        [dt.date(2020, 1, 1), dt.date(2021, 1, 1)],
        pd.to_datetime(["2020-01-01 10:00", "2020-06-01 10:00"]).tz_localize("Asia/Tokyo"),
        ["é", ""],
    ],
)
def test_keys_of_any_type_match_across_libraries_and_sql(keys):
    table = pa.table({"g": [*keys, None] * 4, "x": np.arange(12.0) * np.tile([1, 10, 100], 4)})
    normalizer = TableNormalizer("minmax", by="g").fit(table)
    expected = np.repeat([0, 1 / 3, 2 / 3, 1], 3)
    assert_allclose(normalizer.transform(table.to_pandas()).x, expected)
    with duckdb.connect() as connection:
        connection.register("t", table)
        assert_allclose(
            connection.sql(f"SELECT x FROM ({normalizer.to_sql('t')})").df().x, expected
        )


def test_ten_thousand_groups_share_a_budget_of_knots():
    groups = RNG.integers(0, 10_000, 600_000)
    frame = pd.DataFrame({"g": groups, "x": RNG.normal(groups, 1)})
    normalizer = TableNormalizer("quantile", by="g")
    z = normalizer.fit_transform(frame)
    assert normalizer.summary().dropna(subset="group").knots.sum() <= GROUP_KNOTS
    assert stats.kstest(z.x, "norm").statistic < 0.02


def test_too_many_groups_are_refused():
    with pytest.raises(InputError, match="more than 100,000 groups"):
        TableNormalizer("zscore", by="g").fit(pd.DataFrame({"g": range(100_001), "x": 1.0}))
