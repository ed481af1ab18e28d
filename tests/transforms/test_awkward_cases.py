"""Inputs that are easy to get silently wrong."""

import duckdb
import jinja2
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ducknorm import DucknormWarning, InputError, TableNormalizer
from tests.project import houses


def test_auto_may_choose_none():
    frame = houses()
    features = frame[["area", "age"]]
    normalizer = TableNormalizer({"auto": {"candidates": ["none", "log"]}}).fit(
        features, frame.price
    )
    assert normalizer.summary().method.tolist() == ["log", "none"]
    assert_allclose(normalizer.transform(features).age, frame.age)


def test_winsorizing_a_sparse_column_to_a_constant_warns():
    with pytest.warns(DucknormWarning, match="winsorize cut off every value"):
        TableNormalizer(["winsorize", "zscore"]).fit(np.r_[np.zeros(596), 1, 2, 3, 4])


@pytest.mark.parametrize("ties", [[0.0], [-0.7, -0.69999, 1e-3]])
def test_the_cdf_holds_beside_a_tie_that_arrives_late(ties):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(size=1_200_000), np.repeat(ties, 300_000 // len(ties))])
    normalizer = TableNormalizer({"quantile": {"distribution": "uniform"}})
    ranks = normalizer.fit_transform(x)
    assert np.abs(ranks - (stats.rankdata(x) - 0.5) / len(x)).max() < 2e-3
    assert_allclose(normalizer.inverse_transform(ranks), x, atol=1e-9)


def test_numbers_with_a_stray_mark_among_them_are_pointed_out():
    with pytest.warns(DucknormWarning, match="'t': text that holds numbers"):
        TableNormalizer().fit(pd.DataFrame({"x": [1.0, 2, 3, 4], "t": [1.5, "?", 2, 3]}))


@pytest.mark.parametrize(
    "lazy", [lambda: duckdb.connect().sql("SELECT 1.5 AS x"), pl.LazyFrame({"x": [1.5]}).lazy]
)
def test_a_query_is_refused_with_the_way_to_load_it(lazy):
    with pytest.raises(InputError, match="not a table in memory"):
        TableNormalizer().fit(lazy())


def test_sql_renders_as_a_dbt_model_whatever_the_columns_are_called():
    frame = pd.DataFrame({"{{ x }}": [1.0, 2, 3], "{# y {% z": [2.0, 4, 6]})
    model = TableNormalizer("minmax").fit(frame).to_sql("{{ ref('my-pkg', 't', version=2) }}")
    query = jinja2.Template(model).render(ref=lambda *names, version: names[1])
    with duckdb.connect() as connection:
        connection.register("t", frame)
        assert connection.sql(f"FROM ({query})").fetchall() == [(0, 0), (0.5, 0.5), (1, 1)]
