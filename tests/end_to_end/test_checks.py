"""Every check can fail in a run, and an error blocks publishing."""

import numpy as np
import pandas as pd
import pytest

from ducknorm.engines import passes
from ducknorm.expectations import (
    whole_table,
)
from ducknorm.transforms.table_fit import TableFit
from tests.project import failed, houses


def test_each_built_in_check_catches_a_transform_gone_wrong(project, monkeypatch):
    apply, write = TableFit.apply, passes.write

    def faulty(self, batch, names, *arguments, **options):
        values, tally = apply(self, batch, names, *arguments, **options)
        if options.get("in_place") and "area" in names:
            values[:3] = values[:3] * 1.1 + 0.01
            values[0, 0], values[1, 0] = np.nan, np.inf
        return values, tally

    def lossy(connection, part, shape, batches, sink, most_rows):
        write(connection, part, shape, batches, sink, most_rows)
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


def test_an_expectation_judges_the_staged_table_and_blocks_it(project):
    project.configure(checks=[{"expect_column_values_to_be_unique": {"column": "ID"}}])
    assert project.run()["status"] == "published"
    project.sql("UPDATE houses SET id = 0 WHERE id = 5")
    summary = project.run()
    assert summary["status"] == "rejected"
    assert failed(summary) == {("id", "expect_column_values_to_be_unique", "error")}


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
