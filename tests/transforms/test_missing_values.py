import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import StandardScaler

from ducknorm import InputError, TableNormalizer
from ducknorm.transforms.missing_values import suspected_codes

FRAME = pd.DataFrame(
    {
        "depth": np.array([1, 2, -999.9, 5], np.float32),
        "count": [7, -999, 1, 4],
        "huge": [2**62, 2**62 + 1, 2**62 + 9, 2**62 + 3],
        "kept": [-999, 1, 2, 3],
    }
)
CODES = {"*": [-999], "depth": [-999.9], "huge": [2**62 + 9]}


def test_codes_are_missing_in_the_fit_in_later_rows_in_the_saved_fit_and_in_sql(tmp_path):
    normalizer = TableNormalizer("zscore", keep="kept", missing_values=CODES)
    clean = [[1, 7, 0], [2, np.nan, 1], [np.nan, 1, np.nan], [5, 4, 3]]
    expected = np.column_stack([StandardScaler().fit_transform(clean), FRAME.kept])
    assert_allclose(normalizer.fit_transform(FRAME), expected)
    normalizer.save(tmp_path / "fit.json")
    loaded = TableNormalizer.load(tmp_path / "fit.json")
    assert_allclose(loaded.transform(FRAME), expected)
    with duckdb.connect() as connection:
        connection.register("t", FRAME)
        assert_allclose(connection.sql(loaded.to_sql("t")).df(), expected)


def test_an_array_is_not_changed_and_a_coded_target_is_missing():
    x, y = np.asfortranarray([[1.0, 2], [-9, 3], [3, 4]]), np.array([1, -9, 3.0])
    normalizer = TableNormalizer("minmax", normalize_target="minmax", missing_values=-9).fit(x, y)
    assert_allclose(normalizer.transform(x)[:, 0], [0, np.nan, 1])
    assert_allclose(normalizer.transform_target(y), [0, np.nan, 1])
    assert x[1, 0] == y[1] == -9


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (["?"], "takes numbers"),
        ({"dept": [1]}, "Did you mean 'depth'"),
        ({"kept": [1]}, "passes through"),
    ],
)
def test_bad_codes_are_refused(codes, message):
    with pytest.raises(InputError, match=message):
        TableNormalizer(keep="kept", missing_values=codes).fit(FRAME)


@pytest.mark.parametrize(
    ("top", "extra", "suspects"),
    [
        (20, [-9999] * 50, [-9999]),
        (20, [-9999] * 50 + [-999] * 50, [-9999, -999]),
        (20, [-200] * 50, [-200]),
        (90, [999] * 50, [999]),
        (50_000, [-999] * 50, [-999]),
        (20, [-9999] * 2, []),
        (20, [-1] * 50, []),
        (98, [99] * 50, []),
    ],
)
def test_a_common_value_far_from_the_rest_is_suspected(top, extra, suspects):
    values = np.concatenate([np.random.default_rng(0).uniform(0, top, 950), extra])
    assert list(suspected_codes(values)) == suspects
