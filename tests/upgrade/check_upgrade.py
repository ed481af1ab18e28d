"""What a released version stored still works, through today's commands and documented API.

It needs the git history, so pytest collects it only by name:

    pytest --noconftest tests/upgrade/check_upgrade.py

To add a case, add a pipeline to PIPELINES or a test that takes `folder`.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest

RELEASE = "7efb737"
TODAY = Path(__file__).parents[2]
ROWS = 1500
COMMON = {"database": "warehouse.duckdb", "source": "houses", "keep": ["id", "dear"]}
PIPELINES = {
    "frozen": {
        "output": "frozen",
        "refit": "never",
        "normalize": "zscore",
        "columns": {"area": "quantile", "income": "yeojohnson"},
    },
    "chosen": {"output": "chosen", "normalize": "auto", "target": "price"},
    "flagged": {
        "keep": ["id", "price"],
        "output": "flagged",
        "normalize": {"auto": {"candidates": ["minmax", "quantile"]}},
        "target": "dear",
    },
    "grouped": {"output": {"file": "grouped.parquet"}, "normalize": "robust", "by": "region"},
}
CONFIGS = [f"{name}.yaml" for name in PIPELINES]

HOUSES = """
SELECT *, 50 * ln(area) + 30 * ln(income) - age / 2 + hash(id, 'noise') % 20 AS price,
    (price > 620)::INTEGER AS dear
FROM (
    SELECT range AS id, ['north', 'south', 'east'][1 + id % 3] AS region,
        exp(5 + hash(id, 'area') % 3000 / 1000) AS area,
        exp(8 + hash(id, 'income') % 5000 / 1000) AS income,
        (hash(id, 'age') % 90)::INTEGER AS age
    FROM range({start}, {stop})
)"""
WHERE_FROM = """
import ducknorm, ducknorm.flows, ducknorm.transforms
print(ducknorm.__file__, ducknorm.flows.__file__, ducknorm.transforms.__file__, sep="\\n")
"""
SAVE_FIT = """
import pandas as pd
from ducknorm import TableNormalizer
rows = pd.read_parquet("houses.parquet")
normalizer = TableNormalizer("zscore", columns={"area": "quantile"}, keep=["id"]).fit(rows)
normalizer.save("saved.json")
normalizer.transform(rows).to_parquet("saved.released.parquet")
"""
USE_FITS = """
import sys, pandas as pd
from ducknorm import TableNormalizer
rows = pd.read_parquet("houses.parquet")
for name in sys.argv[1:]:
    TableNormalizer.load(f"{name}.json").transform(rows).to_parquet(f"{name}.today.parquet")
"""
RECORDS = "from ducknorm.cli.main import main; main()"
USE_MODELS = """
import sys, mlflow, pandas as pd
mlflow.set_tracking_uri(sys.argv[1])
rows = pd.read_parquet("houses.parquet")
for name in sys.argv[2:]:
    model = mlflow.pyfunc.load_model(f"models:/{name}@current")
    model.predict(rows).to_parquet(f"{name}.today.parquet")
"""


class Folder:
    """A user's folder, in which the release has published every pipeline."""

    def __init__(self, path):
        self.path = path
        self.released = {}  # each pipeline's summary

    def python(self, *arguments, code=TODAY):
        foreign = ("PREFECT_", "MLFLOW_", "DUCKNORM_")
        env = {key: value for key, value in os.environ.items() if not key.startswith(foreign)}
        env |= {"PYTHONPATH": str(code), "MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1"}
        env["XDG_CACHE_HOME"] = str(self.path / "cache")
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=self.path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def ducknorm(self, *arguments, code=TODAY):
        return self.python("-m", "ducknorm", *arguments, code=code)

    def run(self, *arguments, code=TODAY):
        lines = self.ducknorm("run", *arguments, "--json", code=code).splitlines()
        return {summary["name"]: summary for summary in map(json.loads, lines)}

    def sql(self, query):
        with duckdb.connect(self.path / "warehouse.duckdb") as connection:
            connection.execute("SET file_search_path = ?", [str(self.path)])
            return connection.execute(query).df()

    def output(self, name):
        output = PIPELINES[name]["output"]
        return self.sql(f"FROM '{output['file']}'" if "file" in output else f"FROM {output}")

    def parquet(self, stem):
        return pd.read_parquet(self.path / f"{stem}.parquet")

    def assert_as_released(self, name, frame, tolerance=0.0):
        expected = self.parquet(f"{name}.released").set_index("id").sort_index()
        found = frame.set_index("id").loc[expected.index]
        pd.testing.assert_frame_equal(found, expected, rtol=tolerance, atol=tolerance)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """The folder as the release left it, and a copy to restore it from."""
    code, folder = tmp_path_factory.mktemp("release"), Folder(tmp_path_factory.mktemp("user"))
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=TODAY)
    subprocess.run(["tar", "-x", "-C", code], input=archive, check=True)
    for root in (code, TODAY):
        for file in folder.python("-c", WHERE_FROM, code=root).splitlines():
            assert Path(file).is_relative_to(root), f"an installed ducknorm shadows {root}"

    folder.sql(f"CREATE TABLE houses AS {HOUSES.format(start=0, stop=ROWS)}")
    folder.sql("FROM houses").to_parquet(folder.path / "houses.parquet")
    for name, settings in PIPELINES.items():
        (folder.path / f"{name}.yaml").write_text(json.dumps(COMMON | settings))
    folder.released = folder.run(*CONFIGS, code=code)
    assert statuses(folder.released) == dict.fromkeys(PIPELINES, "published")
    for name in PIPELINES:
        folder.output(name).to_parquet(folder.path / f"{name}.released.parquet")
    folder.python("-c", SAVE_FIT, code=code)
    return folder, shutil.copytree(folder.path, tmp_path_factory.mktemp("copy") / "user")


@pytest.fixture
def folder(published):
    """Restored in place after each test, so that only tests of moving find it moved."""
    folder, copy = published
    yield folder
    shutil.rmtree(folder.path)
    shutil.copytree(copy, folder.path)


def statuses(summaries):
    return {name: summary["status"] for name, summary in summaries.items()}


def methods(summary):
    return {column: facts["method"] for column, facts in summary["columns"].items()}


def test_a_rerun_is_unchanged(folder):
    assert statuses(folder.run(*CONFIGS)) == dict.fromkeys(PIPELINES, "unchanged")


def test_a_forced_run_gives_the_same_values(folder):
    assert statuses(folder.run(*CONFIGS, "--force")) == dict.fromkeys(PIPELINES, "published")
    for name in PIPELINES:
        folder.assert_as_released(name, folder.output(name), tolerance=1e-12)


def test_new_rows_keep_a_frozen_fit_and_autos_methods(folder):
    folder.sql(f"INSERT INTO houses {HOUSES.format(start=ROWS, stop=ROWS + 100)}")
    today, released = folder.run(*CONFIGS), folder.released
    assert statuses(today) == dict.fromkeys(PIPELINES, "published")
    assert {len(folder.output(name)) for name in PIPELINES} == {ROWS + 100}
    folder.assert_as_released("frozen", folder.output("frozen"))
    assert today["frozen"]["model_uri"] == released["frozen"]["model_uri"]
    assert methods(today["chosen"]) == methods(released["chosen"])
    assert len(set(methods(released["chosen"]).values())) > 1, "auto had nothing to choose"


def test_auto_keeps_its_scale_and_task_until_told_to_rechoose_and_says_so_once(folder):
    first, second = (folder.run("flagged.yaml", "--force")["flagged"] for _ in range(2))
    assert ["would give each mean 0" in str(each["notes"]) for each in (first, second)] == [1, 0]
    assert first["r2"]["task"] == second["r2"]["task"] == "regression"
    folder.assert_as_released("flagged", folder.output("flagged"), tolerance=1e-12)
    assert folder.run("flagged.yaml", "--rechoose")["flagged"]["r2"]["task"] == "classification"
    assert folder.output("flagged").age.std(ddof=0) == pytest.approx(1)


def test_exported_and_saved_fits_give_the_same_values(folder):
    for name in PIPELINES:
        exported = folder.ducknorm("export", f"{name}.yaml", "--format", "json")
        (folder.path / f"{name}.json").write_text(exported)
    folder.python("-c", USE_FITS, *PIPELINES, "saved")
    for name in (*PIPELINES, "saved"):
        folder.assert_as_released(name, folder.parquet(f"{name}.today"))


def test_exported_sql_gives_the_same_values(folder):
    for name in PIPELINES:
        query = folder.ducknorm("export", f"{name}.yaml", "--format", "sql")
        folder.assert_as_released(name, folder.sql(query), tolerance=1e-9)


def test_apply_gives_the_same_values(folder):
    folder.ducknorm("apply", "chosen.yaml", "--output", "applied")
    folder.assert_as_released("chosen", folder.sql("FROM applied"))


def test_the_registered_models_give_the_same_values(folder):
    folder.python("-c", USE_MODELS, folder.released["frozen"]["tracking_uri"], *PIPELINES)
    for name in PIPELINES:
        folder.assert_as_released(name, folder.parquet(f"{name}.today"))


def test_a_moved_folder_works_with_its_old_place_gone(folder, tmp_path):
    moved = Folder(Path(shutil.move(folder.path, tmp_path / "moved é")))
    try:
        today = moved.run(*CONFIGS)
        assert statuses(today) == dict.fromkeys(PIPELINES, "unchanged")
        assert all(Path(each["report"]).is_relative_to(moved.path) for each in today.values())
        moved.python("-c", USE_MODELS, today["frozen"]["tracking_uri"], *PIPELINES)
        for name in PIPELINES:
            moved.assert_as_released(name, moved.parquet(f"{name}.today"))
        assert statuses(moved.run("chosen.yaml", "--force")) == {"chosen": "published"}
        assert not folder.path.exists()
    finally:
        folder.path.mkdir(exist_ok=True)


def test_history_and_diff_read_the_released_runs(folder):
    runs = map(json.loads, folder.python("-c", RECORDS, "history", *CONFIGS, "--json").splitlines())
    found = [(run["name"], run["status"], run["version"], run["rows"]) for run in runs]
    assert found == [(name, "published", 1, ROWS) for name in PIPELINES]
    folder.run("grouped.yaml", "--force")
    changes = json.loads(folder.python("-c", RECORDS, "diff", "grouped.yaml", "--json"))
    assert [changes[part] for part in ("config", "methods", "learned", "data")] == [[]] * 4
