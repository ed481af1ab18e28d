import duckdb
import pytest

from ducknorm.warehouse.conditions import condition_sql, is_row_local


@pytest.mark.parametrize(
    ("condition", "local"),
    [
        ("current_price > 0", True),
        ("extract(year FROM d) < 2024 AND nullif(id, 0) > 1", True),
        ("hash(ID) % 10 < 8 OR 'select random()' = ''", True),
        ("len(list_filter([id], lambda v: v > 1)) = 1", True),
        ("d < current_date", False),
        ("d < ago(INTERVAL 1 DAY)", False),
        ("random() < 0.5", False),
        ("noisy(id) > 1", False),
        ("id IN (SELECT 1)", False),
        ("row_number() OVER () < 9", False),
    ],
)
def test_a_condition_is_row_local_unless_it_reads_other_rows_the_clock_or_chance(condition, local):
    with duckdb.connect() as connection:
        connection.execute("CREATE MACRO noisy(a) AS a + random()").fetchall()
        columns = ["current_price", "d", "id"]
        assert is_row_local(connection, condition_sql(condition), columns) == local
