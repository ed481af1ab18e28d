"""What is known of GX's expectations. One that is not listed is judged on whole columns."""

ABOUT_TEXT = {
    "expect_column_value_lengths_to_be_between",
    "expect_column_value_lengths_to_equal",
    "expect_column_values_to_match_regex",
    "expect_column_values_to_match_regex_list",
    "expect_column_values_to_not_match_regex",
    "expect_column_values_to_not_match_regex_list",
}
ROW_WISE = ABOUT_TEXT | {
    "expect_column_pair_values_a_to_be_greater_than_b",
    "expect_column_pair_values_to_be_equal",
    "expect_column_pair_values_to_be_in_set",
    "expect_column_values_to_be_between",
    "expect_column_values_to_be_dateutil_parseable",
    "expect_column_values_to_be_in_set",
    "expect_column_values_to_be_json_parseable",
    "expect_column_values_to_be_null",
    "expect_column_values_to_match_json_schema",
    "expect_column_values_to_match_strftime_format",
    "expect_column_values_to_not_be_in_set",
    "expect_column_values_to_not_be_null",
    "expect_multicolumn_sum_to_equal",
    "expect_multicolumn_values_to_be_equal",
    "expect_select_column_values_to_be_unique_within_record",
}
"""A row's verdict depends on that row alone, so counts from batches add up."""

UNIQUE = {"expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique"}
ABOUT_NULLS = {
    "expect_column_proportion_of_non_null_values_to_be_between",
    "expect_column_values_to_be_null",
    "expect_column_values_to_not_be_null",
}
ABOUT_TYPES = {
    "expect_column_type_to_be",
    "expect_column_values_to_be_in_type_list",
    "expect_column_values_to_be_of_type",
}
ABOUT_ROW_COUNTS = {"expect_table_row_count_to_be_between", "expect_table_row_count_to_equal"}
ABOUT_THE_SCHEMA = {
    "expect_column_to_exist",
    "expect_table_column_count_to_be_between",
    "expect_table_column_count_to_equal",
    "expect_table_columns_to_match_ordered_list",
    "expect_table_columns_to_match_set",
}
"""These may name a column that is not there: finding that out is their job."""

OBSERVING_NO_VALUE = {
    *ABOUT_TYPES,
    *ABOUT_ROW_COUNTS,
    *ABOUT_THE_SCHEMA,
    "expect_column_kl_divergence_to_be_less_than",
    "expect_column_proportion_of_non_null_values_to_be_between",
    "expect_column_proportion_of_unique_values_to_be_between",
    "expect_column_unique_value_count_to_be_between",
    "expect_column_values_to_be_normal",
    "expect_column_values_to_follow_distribution",
}
"""Their observed value is a count, a name or a score, which may be logged for any column."""
OBSERVING_SETS = {
    "expect_column_distinct_values_to_be_in_set",
    "expect_column_distinct_values_to_contain_set",
    "expect_column_distinct_values_to_equal_set",
    "expect_column_most_common_value_to_be_in_set",
}
"""Their observed value may be a whole column, which is never logged."""
