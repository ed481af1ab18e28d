import pickle

import numpy as np
import pandas as pd
import pytest

from ducknorm.transforms.calendar_parts import calendar_range, is_calendar_part
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.sampling import Rows
from ducknorm.transforms.summaries.merging import merge_all
from ducknorm.transforms.summaries.reservoir import scrambled
from ducknorm.transforms.summaries.watch import Watcher


def watch(keys, earlier_rows, batch_rows):
    """Watch a table whose rows are told apart by `keys`, and whose column is the row's position."""
    watcher = Watcher(len(keys), earlier_rows, 1)
    values, hashes = np.arange(len(keys), dtype=float)[None], scrambled(keys.astype(np.uint64))
    parts = []
    for start in range(0, len(keys), batch_rows):
        part = slice(start, start + batch_rows)
        drawn = watcher.draw(Rows(Batch(values[:, part]), start), hashes[part])
        parts.append(pickle.loads(pickle.dumps(drawn)))
    return merge_all(parts)


@pytest.mark.parametrize(("start", "stop"), [(0, 300_000), (250_001, 300_000), (0, 250_001)])
def test_samples_hold_the_asked_rows_whatever_the_batching(start, stop):
    keys = np.random.default_rng(0).integers(0, 500_000, 300_000)
    one, many = (
        watch(keys, 250_001, size).observed({"x": 0}, {}, start, stop) for size in (10**6, 7001)
    )
    assert (one.rows, one.sampled) == (stop - start, 20_000)
    assert start <= one.values.min() < start + 200
    assert stop - 200 < one.values.max() < stop
    np.testing.assert_array_equal(one.values, many.values)
    assert one.repeats() == many.repeats()
    share = pd.Series(keys).duplicated()[start:stop].mean()
    assert one.repeats()[0].share == pytest.approx(share, abs=0.015)


def test_a_small_doubled_batch_of_a_large_table_is_counted_exactly():
    keys = np.r_[:2_000_040, 2_000_000:2_000_040]
    new = watch(keys, 2_000_000, 500_000).observed({"x": 0}, {}, 2_000_000)
    assert (new.repeats()[-1].share, new.repeats()[-1].evidence) == (0.5, 40)


def test_one_row_repeated_throughout_takes_little_memory():
    watched = watch(np.zeros(90_000), 0, 30_000)
    assert watched.copies.counts.sum() == 90_000
    assert len(watched.copies.hashes) < 1100


def test_calendar_parts_are_known_by_name_and_values():
    parts = ["month", "YEAR", "sale_month", "pickupDayOfWeek", "day_of_year"]
    others = ["sales_per_month", "monthly", "holiday", "days", "spend_7_day", "hr", "year_built"]
    assert [name for name in parts + others if is_calendar_part(name)] == parts
    assert calendar_range("month", 1, 1) == (1, 12)
    assert calendar_range("month", 0, 5) == (0, 12)
    assert calendar_range("revenue_month", 3, 900) is None
    assert calendar_range("month", np.inf, -np.inf) is None
