"""Every check can fail, and the user's checks judge all rows."""

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ducknorm.engines import passes
from ducknorm.expectations import (
    ExpectColumnValuesToBeNormal,
    ExpectColumnValuesToFollowDistribution,
    statistics,
    whole_table,
)
from ducknorm.transforms.table_fit import TableFit
from tests.project import failed, houses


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


def test_each_built_in_check_catches_a_transform_gone_wrong(project, monkeypatch):
    apply, write = TableFit.apply, passes.write

    def faulty(self, batch, names, *arguments, **options):
        values, tally = apply(self, batch, names, *arguments, **options)
        if options.get("in_place") and "area" in names:
            values[:3] = values[:3] * 1.1 + 0.01
            values[0, 0], values[1, 0] = np.nan, np.inf
        return values, tally

    def lossy(connection, part, shape, batches, sink):
        write(connection, part, shape, batches, sink)
        connection.execute(
            f"DELETE FROM {sink.before.split('TABLE ')[1].removesuffix(' AS')} WHERE id = 5"
        )

    monkeypatch.setattr(TableFit, "apply", faulty)
    monkeypatch.setattr(passes, "write", lossy)
    summary = project.configure(columns={"area": "quantile", "age": "minmax"}).run()
    caught = [
        (None, "rows"),
        ("area", "missing"),
        ("area", "distribution"),
        ("income", "finite"),
        ("income", "mean"),
        ("income", "sd"),
        ("age", "range"),
    ]
    assert failed(summary) == {(*check, "error") for check in caught}
    assert summary["status"] == "rejected" and project.tables() == ["houses"]


def test_warnings_do_not_block_and_the_sd_check_follows_ddof(project):
    project.load(
        "houses",
        houses().assign(price=houses().income, flag=np.arange(600) % 10 == 0).astype({"flag": int}),
    )
    summary = project.configure(normalize="log", columns={"age": {"zscore": {"ddof": 1}}}).run()
    assert summary["status"] == "published"
    assert failed(summary) == {(None, "r2_fell", "warning"), ("flag", "near_normal", "warning")}
    assert "normalizing hurt" in summary["r2"]["verdict"].lower()
    assert (
        project.configure(normalize="log", checks=[{"r2": {"max_drop": 0.01}}]).run()["status"]
        == "rejected"
    )


def test_one_bad_row_among_many_fails_each_kind_of_expectation(project, monkeypatch):
    monkeypatch.setattr(whole_table, "_BATCH_ROWS", 20_000)
    frame = houses(60_000)
    frame.loc[59_990, ["id", "region"]] = 0, "west"
    project.load("houses", frame)
    in_set = {"column": "REGION", "value_set": ["north", "south", "east"]}
    failing = [
        {"expect_column_values_to_be_unique": {"column": "id"}},
        {"expect_column_values_to_be_in_set": in_set},
        {"expect_column_values_to_be_increasing": {"column": "id"}},
        {"expect_column_unique_value_count_to_be_between": {"column": "region", "max_value": 3}},
        {"expect_table_row_count_to_equal": {"value": 20_000}},
        {"expect_column_to_exist": {"column": "absent"}},
        {"expect_column_mean_to_be_between": {"column": "region", "min_value": 0}},
    ]
    passing = [
        {"expect_column_values_to_be_in_set": in_set | {"mostly": 0.9999}},
        {
            "expect_column_values_to_be_in_set": in_set
            | {"row_condition": "id > 0", "condition_parser": "pandas"}
        },
        {"expect_compound_columns_to_be_unique": {"column_list": ["id", "region"]}},
        {
            "expect_column_pair_values_a_to_be_greater_than_b": {
                "column_A": "price",
                "column_B": "area",
            }
        },
        {"expect_table_row_count_to_equal": {"value": 60_000}},
        {"expect_table_column_count_to_equal": {"value": 6}},
        {"expect_column_values_to_be_of_type": {"column": "area", "type_": "float64"}},
    ]
    for checks, verdict in ((failing, False), (passing, True)):
        summary = project.configure(checks=checks).run()
        assert [c["passed"] for c in summary["checks"] if c["name"].startswith("expect_")] == [
            verdict
        ] * len(checks)


def test_a_check_that_cannot_be_evaluated_is_a_failure(project, monkeypatch):
    monkeypatch.setattr(whole_table, "MOST_LOADED_VALUES", 100)
    project.sql("UPDATE houses SET area = NULL, price = 1")
    checks = [
        {"between": {"columns": "area", "min": 0}},
        {"normality": {"columns": "area"}},
        {"r2": {"min": 0}},
        {"expect_column_values_to_be_between": {"column": "area", "min_value": 0}},
        {"expect_column_median_to_be_between": {"column": "age", "min_value": -9}},
    ]
    summary = project.configure(checks=checks, data_docs=True).run()
    problems = [check["detail"] for check in summary["checks"] if not check["passed"]]
    assert len(problems) == len(checks) and all(
        "could not be evaluated" in detail for detail in problems
    )
    assert "Great Expectations" in project.artifact(
        summary["run_id"], "data_docs/validation-1.html"
    )


@pytest.mark.parametrize(
    ("policy", "status", "highest"),
    [
        (None, "rejected", None),
        ("extend", "published", 2),
        ("clip", "published", 1),
        ("missing", "published", 1),
    ],
)
def test_rows_outside_a_promised_range_block_until_the_user_decides(
    project, policy, status, highest
):
    project.load("houses", pd.DataFrame({"x": np.arange(201.0)}))
    summary = project.configure(
        target=None, normalize="minmax", fit_where="x <= 100", out_of_range=policy
    ).run()
    assert summary["status"] == status
    assert ("x", "drift", "warning") in failed(summary) and summary["columns"]["x"][
        "out_of_range"
    ] == 100
    assert highest is None or project.table().x.max() == highest


def test_a_wide_table_is_checked_in_bulk_with_the_same_verdicts(project):
    frame = pd.DataFrame(np.random.default_rng(0).random((300, 120))).add_prefix("x")
    frame.loc[7, "x99"] = 1000
    project.load("houses", frame)
    summary = project.configure(
        target=None,
        checks=[{"between": {"min": -6, "max": 6}}, {"between": {"min": -7, "max": 20}}],
    ).run()
    assert len(summary["checks"]) == 1 + 120 * 6
    assert failed(summary) == {("x99", "between", "error")}
