"""`missing_values`, and exported SQL on rows that lack some columns."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ducknorm import InputError
from tests.project import failed, houses, invoke


def test_a_first_run_refuses_a_code_until_it_is_declared_and_everything_then_follows_it(project):
    project.sql("UPDATE houses SET age = -9999, price = -9999 WHERE id % 20 = 0")
    assert "'age' is -9999 in 5% of rows" in project.cli("plan").stdout
    written = project.folder / "new.yaml"
    assert "'age' is -9999" in invoke("init", project.database, "-o", written).stdout
    assert "'age' is -9999" in written.read_text()
    with pytest.raises(InputError, match=r'"age": \[-9999\] under missing_values.*"age": \[\]'):
        project.run()
    result = project.configure(missing_values=[-9999]).run()
    source, out = project.table("houses"), project.table()
    age = source.age.mask(source.age == -9999)
    assert_allclose(out.age, (age - age.mean()) / age.std(ddof=0))
    assert out.price.equals(source.price) and result["r2"]["rows"] == 570
    assert_allclose(project.table(f"({project.cli('export').stdout})").age, out.age)
    model = mlflow.pyfunc.load_model(project.current().source)
    assert_allclose(model.predict(source).age.astype(float), out.age)


def test_an_empty_list_says_that_a_value_is_real(project):
    project.sql("UPDATE houses SET age = -9999 WHERE id % 20 = 0")
    assert project.configure(missing_values={"age": []}).run()["status"] == "published"


def test_a_code_that_appears_later_is_declared_without_relearning(project):
    project.configure(refit="never").run()
    before = project.table().age
    project.append(houses(200, 1).assign(age=lambda rows: rows.age.mask(rows.id < 20, -999)))
    assert ("age", "guard.code", "error") in failed(project.run())
    assert project.configure(refit="never", missing_values={"AGE": -999}).run()["r2"] is None
    assert project.table().age[:600].equals(before) and project.table().age.isna().sum() == 20


def test_exported_sql_takes_rows_with_no_target_and_inverts_some_columns(project):
    candidates = {"auto": {"candidates": ["none", "log"]}}
    project.configure(normalize=candidates, normalize_target="log").run()
    project.sql("CREATE TABLE new AS SELECT * EXCLUDE (price) FROM houses")
    project.sql("CREATE TABLE few AS SELECT area FROM houses_normalized")
    forward = project.table(f"({project.cli('export', '--source', 'new').stdout})")
    expected = project.table().drop(columns="price").assign(price_normalized=np.nan)
    pd.testing.assert_frame_equal(forward, expected, atol=1e-9)
    for arguments in (["--source", "few"], ["--columns", "area"]):
        back = project.table(f"({project.cli('export', '--inverse', *arguments).stdout})")
        assert_allclose(back.area, houses().area)
