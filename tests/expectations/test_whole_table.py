"""The user's checks judge every row of a DuckDB table."""

from pathlib import Path

import duckdb
import pytest

from ducknorm import InputError
from ducknorm.config.load import load_text
from ducknorm.expectations import table_frames, user_checks, whole_table
from ducknorm.warehouse.catalog import column_types, kind_of
from tests.project import houses


def judge(frame, checks):
    config = load_text(
        "database: w.duckdb\nsource: t", Path("p.yaml"), "p.yaml", {"checks": checks}
    )
    with duckdb.connect() as connection:
        connection.from_df(frame).create("t")
        kinds = {column: kind_of(kind) for column, kind in column_types(connection, "t").items()}
        configured = user_checks.resolve(config, kinds, {"area": "area"}, lenient=False)
        return whole_table.judge_all_rows(connection, "t", configured, "p")[0]


def test_one_bad_row_among_many_fails_each_kind_of_expectation(monkeypatch):
    monkeypatch.setattr(table_frames, "_BATCH_ROWS", 20_000)
    frame = houses(60_000).assign(area=lambda rows: rows.area + rows.age)
    frame.loc[59_990, ["id", "region"]] = 0, "west"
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
                "column_A": "area",
                "column_B": "age",
            }
        },
        {"expect_table_row_count_to_equal": {"value": 60_000}},
        {"expect_table_column_count_to_equal": {"value": 6}},
        {"expect_column_values_to_be_of_type": {"column": "area", "type_": "float64"}},
    ]
    for checks, verdict in ((failing, False), (passing, True)):
        assert [check.passed for check in judge(frame, checks)] == [verdict] * len(checks)


def test_between_ignores_missing_values_and_gives_the_end_that_is_out():
    frame = houses().assign(area=[None, 7.0, *[1.0] * 598])
    inside, outside = judge(frame, [{"between": {"max": 7}}, {"between": {"min": 0, "max": 6}}])
    assert inside.passed
    assert str(outside) == "between of area: the maximum is 7, expected at most 6"


@pytest.mark.parametrize(
    "check",
    [
        {"between": {"min": 0}},
        {"expect_column_values_to_be_unique": {"column": "area"}},
        {"expect_column_values_to_be_between": {"column": "area", "min_value": 0}},
        {"expect_column_median_to_be_between": {"column": "area", "min_value": 0}},
    ],
)
def test_a_column_without_values_fails(check):
    (verdict,) = judge(houses().assign(area=float("nan")), [check])
    assert verdict.blocks and "could not be evaluated" in verdict.detail


def test_a_mistyped_argument_is_refused_with_the_nearest_name():
    with pytest.raises(InputError, match=r"mostli: extra fields not permitted.*mostly"):
        judge(houses(), [{"expect_column_values_to_be_unique": {"column": "id", "mostli": 1}}])
