"""The state folder can be moved, migrated and pruned, and stays small."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from alembic import command
from mlflow.store.db.utils import _get_alembic_config

from ducknorm.config.load import load
from ducknorm.errors import DucknormError
from ducknorm.runtime import mlflow_internals
from ducknorm.runtime.state import State
from ducknorm.tracking.model import save_model
from ducknorm.tracking.recorder import CONFIG_PATH, Recorder
from ducknorm.tracking.store import OWNER, STATUS, Store
from ducknorm.transforms import serialize
from tests.project import houses

ODD = "a é%20_'#?b"
USE_MODEL = """
import sys, mlflow, pandas as pd
sys.modules["ducknorm"] = None
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model("models:/houses@current")
model.predict(pd.read_parquet("rows.parquet")).to_parquet("served.parquet")
"""


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sql(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


def follow(project, folder):
    project.folder, project.path = folder, folder / "houses.yaml"
    project.database, project.state = folder / "warehouse.duckdb", State(folder / ".ducknorm")


def recorded(project, state):
    """A run left open, with a summary and a report."""
    recorder = Recorder(Store(state, "houses"), load(project.path), "run")
    report = str(recorder.local_path("report.html"))
    recorder.files({"summary.json": {"status": "published", "report": report}, "report.html": ""})
    return recorder


def test_a_copy_touches_only_itself_and_outlives_the_original(project, tmp_path):
    first, original = project.run(), project.folder
    before = files(original)
    follow(project, shutil.copytree(original, tmp_path / "copy é"))
    again = project.run()
    assert again["status"] == "unchanged"
    assert Path(again["report"]).is_relative_to(project.folder)
    assert project.run(force=True)["model_uri"] == "models:/houses/2"
    assert project.mlflow.get_run(first["run_id"]).data.tags[CONFIG_PATH] == str(project.path)
    assert files(original) == before
    shutil.rmtree(original)
    assert project.cli("export", "--version", 1).exit_code == 0
    assert project.json("apply", "--output", "applied", "--version", 1)["status"] == "published"


def test_a_moved_model_loads_without_ducknorm_and_writes_nothing(project, tmp_path):
    project.run()
    model = files(project.state.artifacts / "models")
    assert sum(map(len, model.values())) < 130_000
    moved = State(project.state.folder.rename(tmp_path / "moved é'#"))
    Store(moved, "houses")
    before = set(files(moved.artifacts))
    houses().to_parquet(tmp_path / "rows.parquet")
    arguments = [sys.executable, "-B", "-c", USE_MODEL, moved.tracking_uri]
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    subprocess.run(arguments, cwd=tmp_path, env=os.environ | cache, check=True)
    assert list(tmp_path.glob("cache/ducknorm/*/served.py"))
    served = pd.read_parquet(tmp_path / "served.parquet")
    pd.testing.assert_series_equal(served["area"], project.table()["area"])
    assert set(files(moved.artifacts)) == before


def test_a_models_code_unpacks_without_a_writable_cache(tmp_path):
    code = save_model("{}", tmp_path, "model", "run") / "code"
    (package,) = code.iterdir()
    (tmp_path / "file").touch()
    cache = {"XDG_CACHE_HOME": str(tmp_path / "file")}
    arguments = [sys.executable, "-c", f"import {package.name}.errors"]
    subprocess.run(arguments, cwd=code, env=os.environ | cache, check=True)


def test_a_move_from_an_odd_path_keeps_the_records(project, tmp_path):
    fit = Store(project.state, "houses").fit_of(project.run()["run_id"])
    old = State(project.state.folder.rename(tmp_path / ODD))
    recorder = recorded(project, old)
    recorder.files({"fit.json": serialize.dumps(fit)})
    recorder.model(serialize.dumps(fit))
    recorder.store.make_current(recorder.client.get_run(recorder.id))
    own = recorder.client.create_experiment("own", (tmp_path / "own/artifacts").as_uri())
    recorder.client.create_run(own)

    new = State(old.folder.rename(tmp_path / "new"))
    store = Store(new, "houses")
    for number in (1, 2):
        assert store.registered_fit(number)[1].columns == fit.columns
        location = store.client.get_model_version_download_uri("houses", str(number))
        assert location.startswith(f"{new.artifacts.as_uri()}/models/")
    assert Path(store.result_of(recorder.id)["report"]).is_relative_to(new.artifacts)
    assert store.client.get_experiment(own).artifact_location.endswith("/own/artifacts")
    assert not old.folder.exists()


def test_artifacts_left_in_the_old_place_are_fetched(project, tmp_path):
    recorder = recorded(project, project.state)
    new = State(tmp_path / "new")
    shutil.copy(project.state.mlflow_database, new.make())
    store = Store(new, "houses")
    shutil.rmtree(project.state.folder)
    assert store.result_of(recorder.id)["report"]


def test_a_reader_leaves_a_moved_store_as_it_is(project, tmp_path):
    recorder = recorded(project, project.state)
    new = State(project.state.folder.rename(tmp_path / "new"))
    before = files(new.folder)
    assert Store(new, "houses", relocate=False).result_of(recorder.id)["report"]
    assert files(new.folder) == before


def test_a_run_abandoned_on_another_host_is_closed_and_never_published(project):
    recorder = recorded(project, project.state)
    recorder.log(tags={OWNER: "container:/mnt/state"})
    store = recorder.store
    unlocked = Recorder(store, load(project.path), "compare", locked=False)
    assert store.result_of(recorder.id)["status"] == "checked"
    store.close_abandoned(None)
    assert store.result_of(recorder.id)["status"] == "killed"
    assert STATUS not in store.run(unlocked.id).data.tags


@pytest.fixture
def behind(project, tmp_path):
    """A store with one run, which is one migration behind."""
    recorded(project, project.state).end("published", "")
    state = State(project.state.folder.rename(tmp_path / "behind"))
    command.downgrade(_get_alembic_config(state.tracking_uri), mlflow_internals.revisions()[1])
    return state


def test_a_store_that_is_behind_is_migrated_after_a_backup(behind):
    head, previous = mlflow_internals.revisions()[:2]
    assert len(list(Store(behind, "houses").runs())) == 1
    assert sql(behind.mlflow_database, mlflow_internals.REVISION) == [(head,)]
    (backup,) = behind.backups.iterdir()
    assert sql(backup, mlflow_internals.REVISION) == [(previous,)]
    assert sql(backup, "SELECT count(*) FROM runs") == [(1,)]


def test_a_failed_migration_leaves_the_store_as_it_was(behind):
    sql(behind.mlflow_database, f"UPDATE alembic_version SET version_num = '{_early()}'")
    before = behind.mlflow_database.read_bytes()
    with pytest.raises(DucknormError, match="cannot migrate"):
        Store(behind, "houses")
    assert behind.mlflow_database.read_bytes() == before


def _early():
    """A revision after which migrations create tables that the store already has."""
    return mlflow_internals.revisions()[-2]


def test_a_newer_or_damaged_store_is_refused(project):
    sql(project.state.mlflow_database, "UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(DucknormError, match="newer MLflow"):
        Store(project.state, "houses")
    project.state.mlflow_database.write_text("not a database" * 100)
    with pytest.raises(DucknormError, match="restore it from a backup"):
        Store(project.state, "houses")


def test_the_documented_backup_and_pruning_work(project):
    page = (Path(__file__).parents[2] / "docs/state.md").read_text(encoding="utf-8")
    (project.folder / "prune.py").write_text(re.findall(r"```py\n(.*?)```", page, re.S)[0])
    pruned = project.run()["run_id"]
    frozen = project.run(force=True)["run_id"]
    store = Store(project.state, "houses")
    for _ in range(5):
        recorder = Recorder(store, load(project.path), "run")
        recorder.log(tags={"ducknorm.model_run": frozen})
        recorder.end("published", "")
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).replace("houses 90", "houses 0")
    script = script.replace("python -m ducknorm", ":")  # this folder has not moved
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["sh", "-ec", script], cwd=project.folder, env=os.environ | {"PATH": path}, check=True
    )

    assert (store.run(pruned), store.version(1)) == (None, None)
    assert not files(project.state.artifacts / pruned)
    assert len(list(project.state.artifacts.glob("models/*/artifacts/MLmodel"))) == 1
    assert store.registered_fit(None)[0].run_id == frozen
    assert Store(State(project.folder / "backup"), "houses").registered_fit(1)
