"""Running again: unchanged runs, trials, kept choices, refits, and applying a fit to new rows."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ducknorm import InputError, TableNormalizer
from tests.project import failed, houses, invoke, prefect_api


def methods(summary):
    return {column: facts["method"] for column, facts in summary["columns"].items()}


@pytest.mark.parametrize("output", [None, {"file": "o.parquet"}])
def test_a_run_is_unchanged_until_the_data_the_config_or_the_output_changes(project, output):
    first = project.configure(output=output).run()
    again = project.run()
    assert (again["status"], again["model_uri"], again["r2"]) == (
        "unchanged",
        first["model_uri"],
        first["r2"],
    )
    assert [run.data.tags["ducknorm.status"] for run in project.runs()] == [
        "published",
        "unchanged",
    ]
    changes = [
        lambda: project.sql("UPDATE houses SET region = 'west' WHERE id = 599"),
        lambda: project.load("houses", project.table("houses")[::-1]),
        lambda: project.configure(output=output, columns={"age": "minmax"}),
        (project.folder / "o.parquet").unlink
        if output
        else lambda: project.sql("UPDATE houses_normalized SET age = 0 WHERE id = 7"),
    ]
    for version, change in enumerate(changes, 2):
        change()
        assert project.run()["model_uri"] == f"models:/houses/{version}"
    assert project.run(force=True)["status"] == "published"


def test_trials_publish_only_when_asked_and_a_logged_run_can_be_repeated(project):
    first = project.configure(normalize="auto").run()
    original = project.table()
    trial = project.json("run", "--set", "normalize=minmax")
    assert trial["status"] == "trial" and set(methods(trial).values()) == {"minmax"}
    assert project.current().run_id == project.stamp()["run_id"] == first["run_id"]
    assert project.json("run", "--from-run", trial["run_id"], "--publish")["status"] == "published"
    assert project.table().area.max() == 1
    project.path.write_text("broken: [")
    assert project.run(from_run=first["run_id"])["status"] == "trial"
    project.run(from_run=first["run_id"], publish=True)
    pd.testing.assert_frame_equal(project.table(), original, check_exact=True)
    with pytest.raises(InputError, match="there is no ducknorm run 'nope'"):
        project.run(from_run="nope")


def test_auto_keeps_its_published_choices_and_says_when_others_are_better(project):
    first = project.configure(normalize="auto", guard={"exclude": "price"}).run()
    frame = houses(seed=1)
    project.load("houses", frame.assign(price=frame.income))
    kept = project.run()
    assert methods(kept) == methods(first) and methods(first)["income"] != "zscore"
    assert "--rechoose adopts them" in kept["notes"][0]
    assert project.table().income.mean() == pytest.approx(0, abs=1e-9)
    assert methods(project.run(rechoose=True))["income"] == "zscore"


def test_an_output_belongs_to_the_pipeline_that_made_it(project):
    project.run()
    with pytest.raises(InputError, match="of the pipeline 'houses'"):
        project.configure(name="other").run()


@pytest.mark.parametrize("refit", ["never", "on_drift"])
def test_refit_keeps_the_fit_until_told_or_until_drift(project, refit):
    project.run()
    original = houses().area
    project.configure(refit=refit).load("houses", new := houses(seed=1))
    reused = project.run()
    assert (reused["status"], reused["model_uri"], reused["r2"]) == (
        "published",
        "models:/houses/1",
        None,
    )
    assert_allclose(project.table().area, (new.area - original.mean()) / original.std(ddof=0))
    assert project.run()["status"] == "unchanged"
    project.load("houses", new.assign(area=new.area * 2))
    shifted = project.run()
    if refit == "never":
        assert shifted["model_uri"] == "models:/houses/1" and (
            "area",
            "drift",
            "warning",
        ) in failed(shifted)
    else:
        assert (
            shifted["model_uri"] == "models:/houses/2" and "'area' drifted" in shifted["notes"][0]
        )


def test_apply_uses_a_logged_fit_without_learning_and_inverts(project):
    target_check = {"expect_column_values_to_not_be_null": {"column": "price"}}
    project.configure(normalize="quantile", normalize_target="log", checks=[target_check]).run()
    project.configure(normalize="zscore", normalize_target="log", checks=[target_check]).run()
    new = houses(seed=1).drop(columns="price").iloc[:, ::-1].rename(columns={"area": "AREA"})
    project.load("new", new.assign(extra=1.5, age=new.age.astype(str)))
    summary = project.json("apply", "--source", "new", "--output", "new_z", "--version", "1")
    expected = TableNormalizer("quantile").fit(houses().drop(columns="price")).transform(new)
    pd.testing.assert_frame_equal(project.table("new_z").drop(columns="extra"), expected)
    assert (summary["status"], summary["model_uri"]) == ("published", "models:/houses/1")
    assert "'extra': not in the fit" in summary["warnings"][0]
    assert project.current().version == 2

    back = project.json("apply", "--inverse", "--output", project.folder / "back.parquet")
    assert {check["name"] for check in back["checks"]} == {"rows", "missing", "finite"}
    restored = pd.read_parquet(project.folder / "back.parquet")
    assert_allclose(
        restored[["area", "age", "price_normalized"]], houses()[["area", "age", "price"]], atol=1e-9
    )


def test_apply_refuses_what_it_cannot_do_right(project):
    def refusal(*arguments):
        result = project.cli("apply", *arguments)
        assert result.exit_code == 2
        return result.stderr

    assert "no published fit yet" in refusal("--output", "o")
    project.run()
    assert "no version 9" in refusal("--output", "o", "--version", "9")
    assert "the pipeline's own output" in refusal("--output", "main.houses_normalized")
    assert "lacks 'area'" in refusal(
        "--output", "o", "--source", "{query: SELECT * EXCLUDE (area) FROM houses}"
    )
    assert "now holds DATE" in refusal(
        "--output", "o", "--source", "{query: SELECT * REPLACE (today() AS area) FROM houses}"
    )
    assert project.tables() == ["houses", "houses_normalized"]


def test_export_gives_a_view_that_matches_the_table_and_a_fit_that_loads(project):
    project.configure(normalize="auto", by="region", normalize_target="log").run()
    project.sql(
        f"CREATE VIEW z AS {project.cli('export').stdout}; CREATE VIEW back AS "
        f"{project.cli('export', '--inverse').stdout}"
    )
    pd.testing.assert_frame_equal(project.table("z"), project.table(), atol=1e-9)
    assert_allclose(project.table("back").area, houses().area)
    (project.folder / "fit.json").write_text(project.cli("export", "--format", "json").stdout)
    pd.testing.assert_frame_equal(
        TableNormalizer.load(project.folder / "fit.json").transform(houses()), project.table()
    )


def test_one_failing_config_does_not_stop_the_others(project):
    (project.folder / "typo.yaml").write_text("sauce: t")
    (project.folder / "absent.yaml").write_text("database: warehouse.duckdb\nsource: absent")
    result = invoke(
        "run", project.folder / "typo.yaml", project.folder / "absent.yaml", project.path, "--json"
    )
    assert result.exit_code == 2
    assert [line.split('"')[3] for line in result.stdout.splitlines()] == [
        "error",
        "error",
        "published",
    ]


def test_compare_ranks_every_method_on_the_same_folds_and_publishes_nothing(project):
    result = project.cli("compare", "--model", "ridge,knn")
    assert result.exit_code == 0 and "boxcox was not scored: column 'age'" in result.stdout
    parent, *nested = project.runs()
    runs = {run.info.run_name: run for run in nested}
    ridge = {name: run.data.metrics for name, run in runs.items() if name.endswith("ridge")}
    assert len(ridge) == len(runs) / 2 == 15
    assert len({metrics["r2_before"] for metrics in ridge.values()}) == 1
    assert ridge["auto · ridge"]["r2_after"] > ridge["zscore · ridge"]["r2_after"] + 0.1
    assert len({frozenset(run.data.params) for run in runs.values()}) == 1
    assert {run.data.tags["mlflow.parentRunId"] for run in nested} == {parent.info.run_id}
    best = runs[parent.info.run_name.removeprefix("compare · best: ")].data.metrics["r2_after"]
    assert parent.data.metrics["r2_after"] == best
    assert best == max(run.data.metrics["r2_after"] for run in nested)
    assert project.tables() == ["houses"]
    repeated = project.run(from_run=runs["log · knn"].info.run_id)
    assert repeated["r2"]["after"] == runs["log · knn"].data.metrics["r2_after"]


def test_secrets_reach_no_record(project, monkeypatch):
    monkeypatch.setenv("TOKEN", secret := "hunter2-s3cret")
    query = "SELECT * FROM houses WHERE region <> '${TOKEN}'"
    check = {
        "expect_column_values_to_not_be_in_set": {"column": "region", "value_set": ["${TOKEN}"]}
    }
    project.configure(
        source={"query": query},
        output="o",
        fit_where="region <> '${TOKEN}'",
        checks=[check],
        normalize="auto",
    )
    results = [
        project.cli("run"),
        project.cli("run", "--set", "fit_where=age > CAST('${TOKEN}' AS INT)"),
    ]
    assert [result.exit_code for result in results] == [0, 2] and "${TOKEN}" in results[1].stderr
    records = [result.output for result in results] + [
        str(prefect_api(f"{kind}/filter", {"sort": order}))
        for kind, order in (
            ("logs", "TIMESTAMP_DESC"),
            ("flow_runs", "START_TIME_DESC"),
            ("artifacts", "CREATED_DESC"),
        )
    ]
    assert "${TOKEN}" in records[2]
    records += [
        path.read_bytes().decode("latin-1")
        for path in project.state.folder.rglob("*")
        if path.is_file()
    ]
    assert not any(secret in record for record in records)


def test_plan_and_init_write_no_state(fresh, monkeypatch):
    monkeypatch.chdir(fresh.folder)
    fresh.load(
        "homes",
        houses(700).assign(
            zip=np.arange(700) % 9 + 1000, rowNo=np.arange(700), pool=np.arange(700) % 2
        ),
    )
    assert invoke("init", "warehouse.duckdb", "--target", "price").exit_code == 0
    text = (fresh.folder / "homes.yaml").read_text()
    assert "source: homes  # also here: houses" in text
    assert all(f"  - {column}  #" in text for column in ("zip", "rowNo", "pool"))
    assert "already exists" in invoke("init", "warehouse.duckdb").stderr
    shown = invoke("plan", "homes.yaml").stdout
    assert "held-out R²" in shown and "an identifier" in shown and "under keep" in shown
    assert not fresh.state.folder.exists() and fresh.tables() == ["homes", "houses"]
    with duckdb.connect(fresh.database):  # not left locked
        pass


def test_refit_never_survives_a_dropped_output(project):
    project.configure(refit="never").run()
    project.sql("DROP TABLE houses_normalized; UPDATE houses SET area = area * 1.01")
    assert project.run()["model_uri"] == "models:/houses/1"


def test_a_model_deleted_in_mlflow_is_logged_again(project):
    project.run()
    model_id = project.current().model_id or project.runs()[0].data.tags["ducknorm.model_id"]
    project.mlflow.delete_registered_model("houses")
    project.mlflow.delete_logged_model(model_id)
    assert project.run()["run_id"] == project.current().run_id
