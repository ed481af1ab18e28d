"""Our two expectations, against known answers."""

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ducknorm.expectations import (
    ExpectColumnValuesToBeNormal,
    ExpectColumnValuesToFollowDistribution,
    statistics,
)


@pytest.fixture(scope="module")
def validate():
    """Our expectations, in a GX project of someone else's."""
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("theirs")
    batches = source.add_dataframe_asset("a").add_batch_definition_whole_dataframe("b")
    return lambda values, expectation: batches.get_batch(
        {"dataframe": pd.DataFrame({"x": values})}
    ).validate(expectation)


NORMAL = np.random.default_rng(1).normal(size=800)


@pytest.mark.parametrize(
    ("test", "answer"),
    [
        ("shapiro", stats.shapiro(NORMAL).pvalue),
        ("dagostino", stats.normaltest(NORMAL).pvalue),
        ("skew", stats.skew(NORMAL)),
        ("kurtosis", stats.kurtosis(NORMAL)),
        ("anderson", None),
    ],
)
def test_the_normality_expectation(validate, test, answer):
    expectation = ExpectColumnValuesToBeNormal(column="x", test=test)
    result = validate(NORMAL, expectation)
    assert result.success
    assert answer is None or result.result["observed_value"] == pytest.approx(answer)
    for values in (np.exp(NORMAL), [1.0] * 50, [np.nan] * 50, [*NORMAL, np.inf], ["a"] * 50):
        assert not validate(values, expectation).success


def test_anderson_darling_p_values_are_uniform_on_normal_data():
    samples = np.random.default_rng(0).normal(size=(1500, 60))
    assert (
        stats.kstest([statistics.normality(x, "anderson") for x in samples], "uniform").statistic
        < 0.05
    )


def test_the_distribution_expectation_allows_for_ties(validate):
    lognormal = ExpectColumnValuesToFollowDistribution(
        column="x", distribution="lognorm", parameters={"s": 1}
    )
    assert validate(np.exp(NORMAL), lognormal).success
    assert not validate(np.exp(NORMAL / 2), lognormal).success
    tied = stats.norm.ppf([0.35] * 7 + [0.75, 0.85, 0.95])
    assert validate(
        tied, ExpectColumnValuesToFollowDistribution(column="x", max_distance=1e-9)
    ).success
