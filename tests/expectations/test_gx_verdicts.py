"""Every expectation that GX offers gets GX's verdict on the whole table, or is refused."""

import datetime as dt
import json
from pathlib import Path

import duckdb
import great_expectations as gx
import pytest

from ducknorm import InputError
from ducknorm.config.load import load_text
from ducknorm.expectations import gx_runner, table_frames, user_checks, whole_table
from ducknorm.warehouse.catalog import column_types, kind_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

ROWS = 4500  # three batches
TABLE = f"""
SELECT i, i AS twin, -i AS down, i % 2048 AS saw, i // 2048 AS batch,
    if(i < 4096, i % 10, 1e6 + i % 10)::DOUBLE AS late,
    sqrt(-2 * ln((i + 0.5) / {ROWS})) * cos(i * 2.399963) AS bell,
    if(i = 4400, 'MARKER', 'ab') AS word, 'ab' AS same, NULL::VARCHAR AS nothing,
    if(i = 4400, 'MARKER', '2024-01-01') AS day_text, '2024-01-01' AS good_day,
    if(i = 4400, 'MARKER', '1') AS js, '1' AS good_js, if(i = 4400, '"MARKER"', '1') AS quoted,
    if(i = 4400, NULL, i + 1) AS gappy, if(i > 4400, NULL, 9007199254740993) AS big,
    if(i > 4400, NULL, 9007199254740992) AS less_big, if(i < 2048, NULL, 'b') AS late_text,
    if(i > 4400, NULL, true) AS flag,
    if(i < 2, 'nan'::DOUBLE, i) AS nans, if(i = 0, 'nan'::DOUBLE, if(i = 1, NULL, i)) AS "both",
    (if(i = 0, 'A', if(i = 1, 'a', i::VARCHAR))) COLLATE NOCASE AS cased,
    0.1::DECIMAL(4, 2) AS tenth, 1.14::DECIMAL(38, 20) AS long_decimal,
    TIMESTAMP '2024-01-01' + INTERVAL (i) MINUTE AS moment, DATE '2024-01-01' AS day,
    TIMESTAMPTZ '2024-01-01 00:00:00+00' AS zoned, 'x'::ENUM('x', 'y') AS "a label"
FROM range({ROWS}) AS numbers(i)
"""


def one(column, **options):
    return {"column": column, **options}


def pair(a, b, **options):
    return {"column_A": a, "column_B": b, **options}


def many(*columns, **options):
    return {"column_list": list(columns), **options}


def either(passing, failing, **options):
    return one(passing, **options), one(failing, **options)


def quantiles(high):
    return {"quantiles": [0.99], "value_ranges": [[0, high]]}


NAMES = duckdb.sql(TABLE).columns
SHARES = {"values": [0, 1, 2], "weights": [0.455, 0.455, 0.09]}
CASES = {
    "column_distinct_values_to_be_in_set": either("same", "word", value_set=["ab"]),
    "column_distinct_values_to_contain_set": either("batch", "same", value_set=[0, 2]),
    "column_distinct_values_to_equal_set": either("same", "word", value_set=["ab"]),
    "column_kl_divergence_to_be_less_than": (
        one("batch", partition_object=SHARES, threshold=0.01),
        one("batch", partition_object=SHARES | {"weights": [0.1, 0.1, 0.8]}, threshold=0.01),
    ),
    "column_max_to_be_between": either("i", "saw", min_value=4000),
    "column_mean_to_be_between": either("i", "saw", min_value=2000),
    "column_median_to_be_between": either("i", "saw", min_value=2000),
    "column_min_to_be_between": either("i", "gappy", max_value=0),
    "column_most_common_value_to_be_in_set": either("word", "js", value_set=["ab"]),
    "column_pair_values_a_to_be_greater_than_b": (
        pair("i", "down", or_equal=True),
        pair("i", "saw"),
    ),
    "column_pair_values_to_be_equal": (pair("i", "twin"), pair("word", "same")),
    "column_pair_values_to_be_in_set": (
        pair("same", "good_js", value_pairs_set=[["ab", "1"]]),
        pair("word", "good_js", value_pairs_set=[["ab", "1"]]),
    ),
    "column_proportion_of_non_null_values_to_be_between": either("i", "gappy", min_value=1),
    "column_proportion_of_unique_values_to_be_between": either("i", "saw", min_value=0.9),
    "column_quantile_values_to_be_between": either("saw", "i", quantile_ranges=quantiles(3000)),
    "column_stdev_to_be_between": either("i", "saw", min_value=1000),
    "column_sum_to_be_between": either("i", "saw", min_value=1e7),
    "column_to_exist": either("i", "absent"),
    "column_type_to_be": either("late", "word", type_="float64"),
    "column_unique_value_count_to_be_between": either("i", "saw", min_value=3000),
    "column_value_lengths_to_be_between": either("same", "word", max_value=2),
    "column_value_lengths_to_equal": either("same", "word", value=2),
    "column_value_z_scores_to_be_less_than": either("i", "late", threshold=3, double_sided=True),
    "column_values_to_be_between": either("saw", "i", max_value=4400),
    "column_values_to_be_dateutil_parseable": either("good_day", "day_text"),
    "column_values_to_be_decreasing": either("down", "batch"),
    "column_values_to_be_in_set": either("same", "word", value_set=["ab"]),
    "column_values_to_be_in_type_list": either("i", "word", type_list=["int64", "float64"]),
    "column_values_to_be_increasing": either("i", "saw"),
    "column_values_to_be_json_parseable": either("good_js", "js"),
    "column_values_to_be_normal": either("bell", "late", test="skew"),
    "column_values_to_be_null": either("nothing", "late_text"),
    "column_values_to_be_of_type": either("late", "word", type_="float64"),
    "column_values_to_be_unique": either("i", "saw"),
    "column_values_to_follow_distribution": either("bell", "late", distribution="norm"),
    "column_values_to_match_json_schema": either(
        "good_js", "quoted", json_schema={"type": "number"}
    ),
    "column_values_to_match_regex": either("same", "word", regex="^a"),
    "column_values_to_match_regex_list": either("same", "word", regex_list=["^a", "b$"]),
    "column_values_to_match_strftime_format": either(
        "good_day", "day_text", strftime_format="%Y-%m-%d"
    ),
    "column_values_to_not_be_in_set": either("saw", "i", value_set=[4400]),
    "column_values_to_not_be_null": either("i", "gappy"),
    "column_values_to_not_be_outliers": either("i", "late"),
    "column_values_to_not_match_regex": either("same", "word", regex="^M"),
    "column_values_to_not_match_regex_list": either("same", "word", regex_list=["^M"]),
    "compound_columns_to_be_unique": (many("saw", "batch"), many("saw", "word")),
    "multicolumn_sum_to_equal": (many("i", "down", sum_total=0), many("saw", "down", sum_total=0)),
    "multicolumn_values_to_be_equal": (many("i", "twin"), many("word", "same")),
    "select_column_values_to_be_unique_within_record": (
        many("word", "good_js"),
        many("word", "js"),
    ),
    "table_column_count_to_be_between": ({"min_value": 5}, {"max_value": 5}),
    "table_column_count_to_equal": ({"value": len(NAMES)}, {"value": 1}),
    "table_columns_to_match_ordered_list": (many(*NAMES), many(*NAMES[::-1])),
    "table_columns_to_match_set": ({"column_set": NAMES[::-1]}, {"column_set": ["i"]}),
    "table_row_count_to_be_between": ({"min_value": 4000}, {"max_value": 4000}),
    "table_row_count_to_equal": ({"value": ROWS}, {"value": 2048}),
}
REFUSED = {
    "column_values_to_match_like_pattern": one("word", like_pattern="a%"),
    "column_values_to_match_like_pattern_list": one("word", like_pattern_list=["a%"]),
    "column_values_to_not_match_like_pattern": one("word", like_pattern="a%"),
    "column_values_to_not_match_like_pattern_list": one("word", like_pattern_list=["a%"]),
    "query_results_to_match_comparison": {
        "base_query": "SELECT 1",
        "comparison_data_source_name": "other",
        "comparison_query": "SELECT 1",
    },
    "table_row_count_to_equal_other_table": {"other_table_name": "other"},
}


@pytest.fixture(scope="module")
def table():
    with duckdb.connect() as connection:
        connection.execute(f"SET TimeZone = 'Asia/Tokyo'; CREATE TABLE t AS {TABLE}")
        yield connection


@pytest.fixture(scope="module")
def gx_verdict(table):
    """GX's verdict on the whole table, through its public interface alone."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    batch = context.data_sources.pandas_default.read_dataframe(table.sql("FROM t").df())

    def verdict(name, arguments):
        result = batch.validate(gx_runner.build_expectation(f"expect_{name}", arguments))
        assert "Traceback" not in str(result.exception_info)
        return result.success

    return verdict


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(table_frames, "_BATCH_ROWS", 2048)


def judge(table, checks):
    text = "database: w.duckdb\nsource: t"
    config = load_text(text, Path("p.yaml"), "p.yaml", {"checks": checks})
    kinds = {column: kind_of(kind) for column, kind in column_types(table, "t").items()}
    configured = user_checks.resolve(config, kinds, {}, lenient=False)
    return whole_table.judge_all_rows(table, "t", configured, "p")


def our_verdict(table, name, arguments):
    (check,), _ = judge(table, [{f"expect_{name}": arguments}])
    assert "could not be evaluated" not in check.detail, check.examples
    return check.passed


@pytest.mark.parametrize("full_name", sorted(gx_runner.expectation_names()))
def test_every_expectation_gets_gxs_verdict_or_is_refused(table, gx_verdict, full_name):
    name = full_name.removeprefix("expect_")
    if name in REFUSED or name == full_name:
        with pytest.raises(InputError, match=r"cannot run .* on a pandas frame|unknown check"):
            judge(table, [{full_name: REFUSED.get(name, {})}])
        return
    checks, record = judge(table, [{full_name: arguments} for arguments in CASES[name]])
    assert [gx_verdict(name, arguments) for arguments in CASES[name]] == [True, False]
    assert [check.passed for check in checks] == [True, False]
    assert "could not be evaluated" not in checks[1].detail
    logged = [str(checks[1]), json.dumps(record), *gx_runner.data_docs(record).values()]
    assert not any("MARKER" in text for text in logged)


def when(condition):
    return {"row_condition": condition, "condition_parser": "pandas"}


STRUCTURED = {"type": "comparison", "column": {"name": "i"}, "operator": "<", "parameter": 2048}
GX_SYNTAX = {"row_condition": 'col("i") < 2048', "condition_parser": "great_expectations"}
UNIQUE, COMPOUND = "column_values_to_be_unique", "compound_columns_to_be_unique"
BETWEEN, IN_SET = "column_values_to_be_between", "column_values_to_be_in_set"
NOT_IN_SET, GREATER = "column_values_to_not_be_in_set", "column_pair_values_a_to_be_greater_than_b"


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        (NOT_IN_SET, one("tenth", value_set=[0.1]), False),
        (BETWEEN, one("tenth", min_value=0.1, max_value=0.1), True),
        (UNIQUE, one("nans"), True),
        (UNIQUE, one("cased"), True),
        (UNIQUE, one("nothing"), True),
        (UNIQUE, one("saw", **when("batch == 1")), True),
        (UNIQUE, one("saw", row_condition=STRUCTURED), True),
        (UNIQUE, one("saw", **GX_SYNTAX), True),
        (COMPOUND, many("both", "same"), False),
        (COMPOUND, many("both", "same", mostly=0.999), True),
        (COMPOUND, many("both", "same", ignore_row_if="any_value_is_missing"), True),
        (COMPOUND, many("both", "nothing"), True),
        (COMPOUND, many("both", "nothing", ignore_row_if="never"), False),
        (BETWEEN, one("i", min_value=450, mostly=0.9), True),
        (BETWEEN, one("i", min_value=451, mostly=0.9), False),
        (BETWEEN, one("i", min_value=2250, **when("twin > twin.mean()")), True),
        (BETWEEN, one("i", max_value=9, **when("index < 10")), True),
        (BETWEEN, one("i", max_value=2047, **when("twin in saw")), True),
        (BETWEEN, one("i", max_value=0, **when("twin < 0")), True),
        (BETWEEN, one("i", max_value=0, **when("`a label` == 'x'")), False),
        (IN_SET, one("word", value_set=["ab"], result_format="BOOLEAN_ONLY"), False),
        (IN_SET, one("big", value_set=[9007199254740992]), False),
        (IN_SET, one("nothing", value_set=["ab"]), True),
        (GREATER, pair("late_text", "same"), False),
        (GREATER, pair("late_text", "same", ignore_row_if="either_value_is_missing"), True),
        (GREATER, pair("moment", "day", or_equal=True), True),
        ("column_values_to_not_be_null", one("nans"), False),
        ("column_values_to_be_of_type", one("word", type_="str"), True),
        ("table_row_count_to_equal", {"value": 2048, **when("batch == 1")}, True),
    ],
)
def test_options_and_types_do_not_change_gxs_verdict(table, gx_verdict, name, arguments, expected):
    assert our_verdict(table, name, arguments) == gx_verdict(name, arguments) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        (GREATER, pair("gappy", "i"), False),
        (GREATER, pair("gappy", "i", mostly=0.999), True),
        (GREATER, pair("gappy", "i", ignore_row_if="either_value_is_missing"), True),
        (GREATER, pair("big", "less_big"), True),
        ("column_pair_values_to_be_equal", pair("big", "less_big"), False),
        ("column_pair_values_to_be_equal", pair("flag", "gappy"), False),
        ("multicolumn_sum_to_equal", many("gappy", "down", sum_total=1), False),
        (NOT_IN_SET, one("long_decimal", value_set=[1.14]), False),
        (BETWEEN, one("moment", min_value=dt.date(2024, 1, 1)), True),
        (BETWEEN, one("moment", min_value="2024-01-01", max_value="2024-01-04"), False),
        (BETWEEN, one("moment", max_value="2024-01-04 02:59:00"), True),
        (BETWEEN, one("moment", max_value="2024-01-04 02:58:00"), False),
        (BETWEEN, one("day", min_value="2024-01-01", max_value=dt.date(2024, 1, 1)), True),
        (BETWEEN, one("zoned", min_value="2024-01-01", max_value="2024-01-01"), True),
        (IN_SET, one("day", value_set=["2024-01-01"]), True),
        (IN_SET, one("zoned", value_set=[dt.date(2024, 1, 1)]), True),
        (NOT_IN_SET, one("day", value_set=[dt.date(2024, 1, 1)]), False),
        ("column_distinct_values_to_equal_set", one("day", value_set=["2024-01-01"]), True),
        ("column_distinct_values_to_equal_set", one("a label", value_set=["x"]), True),
        ("column_max_to_be_between", one("moment", max_value="2024-01-05"), True),
        ("column_min_to_be_between", one("moment", min_value="2024-01-02"), False),
        (
            "column_pair_values_to_be_in_set",
            pair("day", "same", value_pairs_set=[["2024-01-01", "ab"]]),
            True,
        ),
    ],
)
def test_values_that_pandas_cannot_compare_are_judged_as_meant(table, name, arguments, expected):
    assert our_verdict(table, name, arguments) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (UNIQUE, one("i", **when("bach == 1")), "no column 'bach'. Did you mean 'batch'"),
        (UNIQUE, one("i", **when("batch = 1")), "Write a pandas query"),
        (UNIQUE, one("i", row_condition=STRUCTURED | {"column": {"name": "j"}}), "no column 'j'"),
        (UNIQUE, one("i", **GX_SYNTAX | {"row_condition": "i <"}), "(?i)pars"),
        (COMPOUND, many("i", "saw", ignore_row_if="sometimes"), "ignore_row_if"),
        (BETWEEN, one("i", min_value=2, max_value=1), "min_value"),
        (BETWEEN, one("i", min_value={"$PARAMETER": "low"}), "cannot run"),
        ("column_values_to_match_regex", one("word", regex="("), "cannot run"),
    ],
)
def test_an_option_that_could_never_work_is_refused(table, name, arguments, message):
    with pytest.raises(InputError, match=message):
        judge(table, [{f"expect_{name}": arguments}])


def test_wide_text_is_read_in_batches_of_bounded_size_and_never_loaded_whole(monkeypatch):
    monkeypatch.setattr(table_frames, "_BATCH_ROWS", 1 << 19)
    monkeypatch.setattr(table_frames, "_BATCH_BYTES", 2_000_000)
    monkeypatch.setattr(whole_table, "MOST_LOADED_TEXT_BYTES", 4_000_000)
    with duckdb.connect() as wide:
        wide.execute(f"CREATE TABLE t AS SELECT repeat('x', 1000) || range AS s FROM range({ROWS})")
        frames = table_frames.TableFrames(wide, "t", {"s": "VARCHAR"})
        assert [len(batch) for batch in frames.batches(["s"])] == [2048, 2048, 404]
        assert our_verdict(wide, UNIQUE, one("s"))
        assert our_verdict(wide, "column_values_to_be_of_type", one("s", type_="str"))
        (check,), _ = judge(wide, [{"expect_column_values_to_be_increasing": one("s")}])
    assert check.blocks and "bytes of text in memory" in check.detail
