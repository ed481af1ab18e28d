"""`inverse_target` in SQL and in the served model, against Python's and worked answers."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from numpy.testing import assert_allclose

from ducknorm import DucknormWarning, InputError, TableNormalizer
from ducknorm.tracking.served import ServedFit
from ducknorm.transforms.sql.export import predictions_sql

X = pd.DataFrame({"area": np.arange(1.0, 61), "g": list("ab") * 30})
PRICE = pd.Series(np.geomspace(10, 1000, 60), name="price")
PREDICTED = [-np.inf, -1e300, -40, -0.3, 0, 0.25, 1, 40, np.inf, np.nan]


def fitted(method="minmax", y=PRICE, **options):
    return TableNormalizer("zscore", normalize_target=method, **options).fit(X, y)


def served(normalizer, table):
    return ServedFit(normalizer.fit_).predict(table, {"inverse_target": True})


def in_sql(normalizer, table):
    with duckdb.connect() as connection:
        connection.register("t", table)
        return connection.sql(predictions_sql(normalizer.fit_, "t", table.columns)).df()


INTERFACES = pytest.mark.parametrize("interface", [served, in_sql])


@INTERFACES
@pytest.mark.parametrize("method", ["zscore", "log", "boxcox", "quantile", ["winsorize", "sqrt"]])
def test_it_equals_inverse_target_whatever_the_policies(interface, method):
    normalizer = fitted(method, by="g", out_of_range="error", fill_missing="median")
    out = interface(normalizer, pd.DataFrame({"price_normalized": PREDICTED}))
    assert_allclose(out.price.astype(float), normalizer.inverse_target(PREDICTED), rtol=1e-9)


@INTERFACES
def test_predictions_are_held_in_range_and_other_columns_pass_through(interface):
    table = pd.DataFrame({"area": 0.5, "Price_Normalized": [-1, 0.5, 2, None], "id": range(4)})
    out = interface(fitted(), table)
    assert list(out) == ["area", "id", "price"]
    assert_allclose(out.price.astype(float), [10, 505, 1000, np.nan])
    assert out[["area", "id"]].equals(table[["area", "id"]])
    assert list(table) == ["area", "Price_Normalized", "id"]


def test_the_targets_own_column_is_replaced():
    table = pd.DataFrame({"PRICE": [7], "price_normalized": [0.5]})
    with pytest.warns(DucknormWarning, match="'PRICE' is replaced by the predictions"):
        assert served(fitted(), table).to_dict("list") == {"price": [505]}
    assert in_sql(fitted(), table).to_dict("list") == {"price": [505]}


@INTERFACES
@pytest.mark.parametrize("name", ["prediction", "price", "it's"])
def test_a_lone_column_is_taken_as_the_predictions(interface, name):
    assert interface(fitted(), pd.DataFrame({name: [0.5]})).to_dict("list") == {"price": [505]}


@pytest.mark.parametrize("rows", [[0, 1], np.array([0.0, 1]), [[0], [1]], pd.Series([0, 1])])
def test_the_served_model_takes_unnamed_predictions(rows):
    assert served(fitted(), rows).to_dict("list") == {"price": [10, 1000]}


@INTERFACES
@pytest.mark.parametrize("columns", [["area"], ["id", "prediction"]])
def test_a_table_without_predictions_is_refused(interface, columns):
    with pytest.raises((InputError, MlflowException), match="no column 'price_normalized'"):
        interface(fitted(), pd.DataFrame(0.5, [0], columns))


@INTERFACES
def test_a_fit_without_a_normalized_target_is_refused(interface):
    with pytest.raises((InputError, MlflowException), match="set normalize_target"):
        interface(fitted(None), pd.DataFrame({"price_normalized": [0.5]}))


def test_to_sql_needs_no_table_and_takes_no_other_option():
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS id, 0.5 AS price_normalized")
        assert connection.sql(fitted().to_sql("t", inverse_target=True)).fetchall() == [(1, 505)]
    with pytest.raises(InputError, match="Leave columns out"):
        fitted().to_sql("t", inverse_target=True, columns=["area"])
    with pytest.raises(InputError, match="only one of inverse and inverse_target"):
        fitted().to_sql("t", inverse_target=True, inverse=True)


def test_the_served_model_refuses_both_inverses():
    with pytest.raises(MlflowException, match="only one of inverse and inverse_target"):
        ServedFit(fitted().fit_).predict([0.5], {"inverse": True, "inverse_target": True})


@INTERFACES
def test_single_precision_predictions_are_read_exactly(interface):
    table = pd.DataFrame({"price_normalized": np.float32([0.1, 0.7])})
    expected = 10 + 990 * table.price_normalized.astype(float)
    assert_allclose(interface(fitted(), table).price, expected, rtol=1e-12)
