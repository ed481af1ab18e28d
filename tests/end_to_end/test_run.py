"""A run from table to table, and what it leaves in DuckDB, MLflow and Prefect."""

import asyncio
import gc
import json
import logging
import os
import warnings

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ducknorm import InputError, TableNormalizer
from ducknorm.config import yaml_text
from ducknorm.warehouse import batches
from tests.project import failed, flow_run_of, houses, prefect_api, wait_for


def test_a_run_publishes_the_table_and_records_everything(project):
    summary = project.configure(normalize="quantile", columns={"age": "minmax"}).run()
    source, out = project.table("houses"), project.table()
    assert (summary["status"], summary["rows"], summary["output"]) == (
        "published",
        600,
        "main.houses_normalized",
    )
    assert_allclose(out.area, stats.norm.ppf((source.area.rank() - 0.5) / 600))
    assert_allclose(out.age, source.age / 89)
    pd.testing.assert_frame_equal(out[["id", "region", "price"]], source[["id", "region", "price"]])
    assert project.tables() == ["houses", "houses_normalized"]
    assert project.stamp()["run_id"] == project.current().run_id == summary["run_id"]
    assert summary["model_uri"] == "models:/houses/1"
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary

    (run,) = project.runs()
    metrics = run.data.metrics
    assert run.info.status == "FINISHED"
    assert run.data.params["method.age"] == "minmax"
    assert metrics["r2_after"] == summary["r2"]["after"] > metrics["r2_before"] + 0.1
    assert metrics["r2_gain_std"] > 0
    assert metrics["skew_before/area"] == pytest.approx(stats.skew(source.area))
    table = json.loads(project.artifact(run.info.run_id, "columns.json"))
    statistics = {row[0]: dict(zip(table["columns"], row, strict=True)) for row in table["data"]}
    assert statistics["area"]["shapiro_p_after"] > 0.99
    assert "Normalizing helped" in run.data.tags["mlflow.note.content"]
    assert run.inputs.dataset_inputs[0].dataset.name == "main.houses"
    assert "folds: 5" in project.artifact(run.info.run_id, "config.yaml")
    assert "expect_column_values_to_follow_distribution" in project.artifact(
        run.info.run_id, "expectations/suites.json"
    )

    flow = flow_run_of(project, summary["run_id"])
    assert flow["state_type"] == "COMPLETED"
    of_flow = {"flow_runs": {"id": {"any_": [flow["id"]]}}}
    wait_for(
        lambda: (
            {"fit or reuse", "validate", "publish"}
            <= {task["name"].split("-")[0] for task in prefect_api("task_runs/filter", of_flow)}
        )
    )
    assert "Published 600 rows" in prefect_api("artifacts/filter", of_flow)[0]["data"]


def test_a_failed_check_leaves_the_table_and_alias_and_fails_everywhere(project):
    good = project.run()
    before = project.table()
    project.configure(normalize="log", checks=[{"between": {"columns": "area", "max": 1}}])
    result = project.cli("run")
    assert result.exit_code == 1
    assert "failed: between of area: the maximum is" in result.stdout
    pd.testing.assert_frame_equal(project.table(), before)
    assert project.tables() == ["houses", "houses_normalized"]
    assert project.current().run_id == good["run_id"]
    assert len(project.mlflow.search_model_versions()) == 1
    rejected = project.runs()[-1]
    assert rejected.info.status == "FAILED" and "r2_after" in rejected.data.metrics
    assert flow_run_of(project, rejected.info.run_id)["state_type"] == "FAILED"


def test_other_columns_keep_their_exact_types_values_and_order(project, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_VALUES", 50_000)
    project.sql(
        """CREATE TYPE mood AS ENUM ('up', 'down');
        CREATE TABLE odd AS SELECT uuid() AS u, (['up', 'down'])[range % 2 + 1]::mood AS m,
            '{"a": 1}'::JSON AS j, 2::HUGEINT ** 0 AS one, (10::HUGEINT << 100) + range AS h,
            '10:00:00+02'::TIMETZ AS t,
            [range, NULL] AS l, {'k': range} AS s, INTERVAL (range) DAY AS i,
            now() AS z, 'nan'::DOUBLE AS n,
            1.25::DECIMAL(5, 2) AS d, range % 2 = 0 AS b, (hash(range) % 1000)::INT AS x
        FROM range(300000)"""
    )
    project.configure(source="odd", target=None, keep=["one", "h", "n", "d"]).run()
    kept = "SELECT column_name, column_type FROM (DESCRIBE {}) WHERE column_name <> 'x'"
    assert project.sql(kept.format("odd_normalized")) == project.sql(kept.format("odd"))
    rows = "SELECT rowid, * EXCLUDE (x) FROM {}"
    assert project.sql(
        f"SELECT count(*) FROM ({rows.format('odd')} EXCEPT {rows.format('odd_normalized')})"
    ) == [(0,)]
    assert_allclose(
        project.table("(SELECT x FROM odd_normalized)").x,
        stats.zscore(project.table("(SELECT x FROM odd)").x),
        atol=1e-12,
    )


def test_awkward_names_and_values_pass_through_all_four_tools(project):
    names = ['a "b"', "100% 'x'", "цена/м²", "<b>|{{ x }}", "..", "a.b", "$x", "table"]
    frame = pd.DataFrame({name: houses(seed=i).area for i, name in enumerate(names)})
    project.load('"my ""raw"" table"', frame.assign(price=houses().price))
    project.sql(
        '''CREATE VIEW v AS SELECT *, 7 AS constant, NULL::DOUBLE AS empty,
            round(price)::DECIMAL(30, 2) AS money,
            4611686018427387904 + rowid AS huge, (10::HUGEINT << 100) + rowid AS huger,
            price::VARCHAR AS text,
            if(rowid % 3 = 0, NULL, if(rowid % 3 = 1, 'nan'::DOUBLE, rowid)) AS gappy,
            '0' || rowid AS code
        FROM "my ""raw"" table"'''
    )
    summary = project.configure(
        source="V", normalize="quantile", columns={"TEXT": "zscore"}, output='"new schema".t'
    ).run()
    out = project.table('"new schema".t')
    assert not failed(summary) - {(None, "r2_fell", "warning")}
    assert out.huge.nunique() == out.huger.nunique() == 600
    assert out.gappy.count() == 200 and out["empty"].count() == 0
    assert out.text.std(ddof=0) == pytest.approx(1)
    (run,) = project.runs()
    assert len([key for key in run.data.params if key.startswith("method.")]) == len(names) + 7
    assert len([key for key in run.data.metrics if key.startswith("skew_after/")]) >= len(names)
    for part in ("'constant': constant", "'empty': no values", "'code': text that holds numbers"):
        assert part in " ".join(summary["warnings"])
    assert "<b>|" not in project.artifact(summary["run_id"], "report.html")


@pytest.mark.parametrize(
    ("prepare", "settings", "message"),
    [
        ("", {"database": "absent.duckdb"}, r"houses\.yaml:1: database: there is no file"),
        ("", {"database": "houses.yaml"}, "cannot open the database"),
        ("", {"source": "house"}, "no table or view 'house'. Did you mean 'houses'"),
        (
            "",
            {"columns": {"aera": "log"}, "target": "prise"},
            r"(?s)Did you mean 'price'.*:6: columns\.aera.*Did you mean 'area'",
        ),
        ("", {"columns": {"region": "log"}}, "'region' is text.*600 values.*'east'"),
        ("", {"columns": {"price": "log"}}, "is the target"),
        ("", {"columns": {"age": "boxcox"}}, "'age' has .* that boxcox cannot take, such as 0"),
        ("", {"output": "HOUSES"}, "is the source"),
        ("", {"fit_where": "age > 1000"}, "picks no rows"),
        ("", {"fit_where": "agee > 1"}, "fit_where: .*agee"),
        ("", {"source": {"query": "DROP TABLE houses"}, "output": "o"}, "not a single SELECT"),
        (
            "",
            {"checks": [{"expect_column_values_to_be_uniq": {"column": "id"}}]},
            "Did you mean 'expect_column_values_to_be_unique'",
        ),
        (
            "",
            {"checks": [{"expect_column_values_to_be_unique": {"colum": "id"}}]},
            "Did you mean 'column'",
        ),
        ("", {"evaluate": {"order_by": "region"}}, "does not sort in time order"),
        ("", {"evaluate": {"group_by": "region"}}, "too few distinct values of group_by"),
        ("", {"target": "region", "normalize_target": "log"}, "holds classes"),
        ("DELETE FROM houses", {}, "has no rows"),
        (
            "UPDATE houses SET area = 'inf' WHERE id = 3",
            {},
            "'area' has 1 value.*inf.*on_invalid: missing",
        ),
        (
            "CREATE TABLE houses_normalized AS SELECT 1",
            {},
            "made by something other than this pipeline",
        ),
        (
            "ALTER TABLE houses ADD n BIGINT; UPDATE houses SET n = id + (1::BIGINT << 62)",
            {"normalize": "log"},
            "cannot tell apart",
        ),
    ],
)
def test_bad_input_exits_2_and_changes_nothing(project, prepare, settings, message):
    project.sql(prepare or "SELECT 1")
    tables = project.tables()
    with pytest.raises(InputError, match=message) as error:
        project.configure(**settings).run()
    assert error.value.exit_code == 2
    assert project.tables() == tables and not project.runs()
    assert not (project.folder / "absent.duckdb").exists()


def test_a_query_to_parquet_with_groups_and_fit_where_matches_the_python_api(project, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_VALUES", 1000)
    frame = houses(30_000)
    project.load("houses", frame)
    settings = {
        "normalize": ["winsorize", "zscore"],
        "columns": {"income": "quantile"},
        "by": "region",
        "fit_where": "id % 4 > 0",
    }
    source = {
        "query": "SELECT * FROM houses WHERE region <> 'ééé;' ORDER BY id DESC; -- newest first"
    }
    summary = project.configure(source=source, output={"file": "out/o.parquet"}, **settings).run()
    expected = (
        TableNormalizer(keep="price", **settings).fit_transform(frame)[::-1].reset_index(drop=True)
    )
    pd.testing.assert_frame_equal(
        pd.read_parquet(project.folder / "out/o.parquet"), expected, atol=0.01
    )
    assert not failed(summary)
    assert {"drift", "out_of_range", "sd", "distribution"} <= {
        check["name"] for check in summary["checks"]
    }
    assert os.listdir(project.folder / "out") == ["o.parquet"]


def test_a_fit_where_that_could_change_between_passes_is_evaluated_once(project):
    summary = project.configure(
        normalize="log", fit_where="random() < (SELECT avg(age) / 90 FROM houses)"
    ).run()
    assert summary["status"] == "published"
    assert list(project.table().id) == list(range(600)) and list(project.table()) == list(houses())


def test_keys_fold_columns_and_the_target_pass_through(project):
    project.sql("ALTER TABLE houses ADD PRIMARY KEY (income)")
    summary = project.configure(evaluate={"order_by": "age"}, normalize_target="log").run()
    assert list(summary["columns"]) == ["area", "price_normalized"]
    assert "time-ordered" in summary["r2"]["basis"]
    assert_allclose(
        project.table().price_normalized, stats.zscore(np.log(houses().price)), atol=1e-12
    )


@pytest.mark.parametrize(
    ("update", "target", "message", "scored"),
    [
        ("1", "price", "is constant", False),
        ("id < 3", "price", "needs two with 5 rows each", False),
        ("if(id < 60, price, NULL)", "price", "missing in 90%", True),
    ],
)
def test_a_target_that_cannot_be_scored_well_is_explained(project, update, target, message, scored):
    project.sql(f"UPDATE houses SET price = {update}")
    summary = project.configure(target=target, normalize="auto").run()
    assert message in " ".join(summary["warnings"])
    assert (summary["status"], summary["r2"] is not None) == ("published", scored)


def test_the_pinned_yaml_repeats_what_the_planners_chose(project):
    summary = project.configure(normalize="monotone", normalize_target="auto").run()
    chosen = project.table()
    pinned = project.artifact(summary["run_id"], "pinned.yaml")
    assert set(yaml_text.parse(pinned, "")[0]["columns"]) == {"area", "income", "age"}
    project.path.write_text(pinned)
    assert project.run()["status"] == "published"
    pd.testing.assert_frame_equal(project.table()[list(houses())], chosen[list(houses())])


def test_run_works_in_a_flow_and_a_notebook_and_leaves_the_process_as_it_was(project, monkeypatch):
    import mlflow
    from prefect import flow
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    def settings(connection):
        duck = connection.sql("SELECT name, value FROM duckdb_settings()").fetchall()
        root = logging.getLogger()
        return (
            dict(os.environ),
            os.getcwd(),
            gc.isenabled(),
            root.level,
            root.handlers[:],
            warnings.filters[:],
            mlflow.get_tracking_uri(),
            mlflow.active_run(),
            duck,
        )

    async def notebook_cell():
        return project.run(force=True)

    monkeypatch.delenv("MLFLOW_LOGGING_LEVEL")
    with duckdb.connect(project.database) as connection:
        before = settings(connection)
        assert asyncio.run(notebook_cell())["status"] == "published"
        assert settings(connection) == before
    api = {key: os.environ.pop(key.name) for key in (PREFECT_API_URL, PREFECT_API_AUTH_STRING)}
    with temporary_settings(api):
        summary = flow(lambda: project.run(force=True), name="outer")()
    os.environ.update({key.name: value for key, value in api.items()})
    assert flow_run_of(project, summary["run_id"])["parent_task_run_id"]


def test_r2_with_many_groups_is_scored_on_whole_groups(project):
    rng = np.random.default_rng(0)
    groups, signal = rng.integers(0, 5000, 200_000), rng.normal(size=200_000)
    project.load(
        "houses",
        pd.DataFrame(
            {"g": groups, "x": signal + 100 * rng.normal(size=5000)[groups], "price": signal}
        ),
    )
    r2 = project.configure(normalize="quantile", by="g").run()["r2"]
    assert r2["before"] < 0.01 and r2["after"] > 0.85
