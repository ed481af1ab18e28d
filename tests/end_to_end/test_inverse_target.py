"""Predictions in the target's units, from a published pipeline."""

import mlflow
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.project import failed, houses


def test_apply_export_and_the_model_give_the_same_prices(project):
    settings = {"by": "region", "out_of_range": "error", "fill_missing": "median"}
    published = project.configure(normalize_target="log", **settings).run()
    values = "[-50, -1, 0, 0.5, 50, 'inf'::DOUBLE, 'nan'::DOUBLE, NULL]"
    project.sql(
        f"CREATE TABLE predicted AS SELECT 1 AS price, unnest({values}) AS price_normalized, "
        "NULL::DOUBLE AS area, 1e9::DOUBLE AS income, uuid() AS key"
    )
    source, price = project.table("predicted"), houses().price
    logs = np.log(price).mean() + np.log(price).std(ddof=0) * source.price_normalized
    expected = np.exp(logs).clip(price.min(), price.max())

    flags = "--inverse-target", "--source", "predicted"
    result = project.json("apply", *flags, "--output", "prices")
    assert result["status"] == "published" and not failed(result)
    assert {check["name"] for check in result["checks"]} == {"rows", "missing", "finite"}
    assert result["warnings"] == ["'price' is replaced by the predictions. Rename it to keep both."]
    fits = [project.artifact(each["run_id"], "fit.json") for each in (published, result)]
    assert fits[0] == fits[1]
    model = mlflow.pyfunc.load_model(project.current().source)
    with pytest.warns(UserWarning, match="is replaced"):
        served = model.predict(source, params={"inverse_target": True})
    exported = project.table(f"({project.cli('export', *flags).stdout})")
    for out in (project.table("prices"), exported, served):
        assert list(out) == ["area", "income", "key", "price"]
        assert_allclose(out.price.astype(float), expected, rtol=1e-9)
        assert out.area.isna().all() and out[["income", "key"]].equals(source[["income", "key"]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["apply", "--output", "o", "--inverse"], "give only one of"),
        (["export", "--inverse"], "give only one of"),
        (["export", "--columns", "area"], "changes only the predictions"),
    ],
)
def test_options_that_contradict_it_are_refused(fresh, arguments, message):
    result = fresh.cli(*arguments, "--inverse-target")
    assert result.exit_code == 2 and message in " ".join(result.stderr.split())
