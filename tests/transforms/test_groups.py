import datetime as dt
import uuid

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


@pytest.mark.parametrize(
    "keys",
    [
        pd.cut([1, 7, np.nan] * 3, [0, 5, 10]),
        pd.array(pd.cut([1, 7, 12] * 3, [0, 5, 10, 15]).tolist()),
        pd.PeriodIndex(["2020-01", "2020-02", None] * 3, freq="M"),
        [uuid.UUID(int=1), uuid.UUID(int=2), None] * 3,
        pd.to_timedelta(["1 day", "1 ms", None] * 3),
    ],
)
def test_pandas_own_types_pass_through_and_are_keys(keys):
    frame = pd.DataFrame({"g": keys, "x": np.arange(9.0)})
    assert TableNormalizer("minmax").fit_transform(frame).g.equals(frame.g)
    normalizer = TableNormalizer("minmax", by="g").fit(frame)
    assert_allclose(normalizer.transform(frame).x, np.repeat([0, 0.5, 1], 3))
    assert_allclose(normalizer.transform(frame[3:4]).x, [0.5])


def test_a_key_that_was_text_at_fit_is_matched_as_a_date_and_refused_as_a_timestamp():
    table = pa.table({"g": ["2020-01-01", "2021-01-01"] * 3, "x": np.arange(6.0)})
    normalizer = TableNormalizer("minmax", by="g").fit(table)
    with duckdb.connect() as connection:
        connection.register("t", table)
        connection.execute("CREATE TABLE dates AS SELECT g::DATE AS g, x FROM t")
        connection.execute("CREATE TABLE moments AS SELECT g::TIMESTAMP AS g, x FROM t")
        in_python = normalizer.transform(connection.table("dates").to_arrow_table())
        assert in_python["x"].to_pylist() == [0, 0, 0.5, 0.5, 1, 1]
        assert connection.sql(normalizer.to_sql("dates")).to_arrow_table() == in_python
        with pytest.raises(InputError, match="'g' held text values at fit, but now holds timest"):
            normalizer.transform(connection.table("moments").to_arrow_table())
        with pytest.raises(duckdb.Error, match="'g' was text at fit"):
            connection.sql(normalizer.to_sql("moments")).fetchall()
