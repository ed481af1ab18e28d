"""`fill_missing` in a run, and in everything that follows its fit."""

import mlflow
import pytest
from numpy.testing import assert_allclose

from ducknorm import InputError, TableNormalizer
from tests.project import failed, houses


def test_a_filled_output_passes_its_checks_and_its_fit_is_followed_and_frozen(project):
    project.sql("UPDATE houses SET area = NULL, income = NULL, age = -999 WHERE id % 4 = 0")
    settings = {
        "normalize": {"auto": {"candidates": ["zscore"]}},
        "columns": {"income": "quantile", "age": "minmax"},
        "by": "region",
        "missing_values": [-999],
        "refit": "never",
        "checks": [{"expect_column_values_to_not_be_null": {"column": "area"}}],
    }
    result = project.configure(**settings, fill_missing="median").run()
    assert not failed(result) and result["columns"]["area"]["filled"] == 150
    assert {"mean", "sd", "distribution", "range"} <= {check["name"] for check in result["checks"]}
    source, out = project.table("houses"), project.table()
    area = source.groupby("region").area
    z = (source.area - area.transform("mean")) / area.transform("std", ddof=0)
    assert_allclose(out.area, z.fillna(z.groupby(source.region).transform("median")))

    features = ["area", "income", "age"]
    model = mlflow.pyfunc.load_model(project.current().source)
    for other in (model.predict(source), project.table(f"({project.cli('export').stdout})")):
        assert_allclose(other[features].to_numpy(float), out[features], atol=1e-9, equal_nan=False)
    assert "fill_missing: median" in project.artifact(result["run_id"], "pinned.yaml")
    assert "become the median" in project.cli("plan").stdout
    with pytest.raises(InputError, match=r"frozen.*asks for no filling.*--refit"):
        project.configure(**settings).run()


def test_the_key_is_refused_beside_a_fit_that_holds_no_medians(fresh):
    TableNormalizer("zscore").fit(houses()[["area"]]).save(fresh.folder / "fit.json")
    result = fresh.configure(fit="fit.json", fill_missing="median").cli("export")
    assert result.exit_code == 2 and "holds no medians" in " ".join(result.stderr.split())
