"""A frozen fit stays frozen, a name stays with its database, and a rollback undoes a run."""

import shutil

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ducknorm
from ducknorm import InputError
from tests.project import houses, invoke


def grow(project, seed):
    project.append(houses(200, seed))


def test_a_frozen_fit_survives_edits_that_need_no_other_fit_and_refuses_the_rest(project):
    project.configure(refit="never", normalize="auto").run()
    project.sql("ALTER TABLE houses ADD zip INT DEFAULT 7")
    harmless = {"refit": "never", "normalize": "auto", "evaluate": {"folds": 3}, "keep": "zip"}
    assert project.configure(**harmless).run()["model_uri"] == "models:/houses/1"
    for edit in (
        {"columns": {"age": "minmax"}},
        {"by": "region"},
        {"fit_where": "id > 9"},
        {"keep": "age"},
    ):
        with pytest.raises(InputError, match=r"frozen by `refit: never`.*--refit.*--rechoose"):
            project.configure(**harmless | edit).run()
    trial = project.configure(**harmless).run({"normalize": "minmax"})
    assert (trial["status"], trial["columns"]["age"]["method"]) == ("trial", "minmax")
    before = project.table().area
    project.configure(**harmless, out_of_range="clip").run()
    assert project.table().area.equals(before)
    refitted = project.configure(**harmless, columns={"age": "minmax"}).run(refit=True)
    assert [refitted["columns"][c]["method"] for c in ("area", "age")] == ["log", "minmax"]


def test_lost_state_never_refits_a_frozen_fit_and_an_exported_one_needs_no_state(
    project, empty_store
):
    def lose_state():
        shutil.rmtree(project.state.artifacts)
        shutil.copy(empty_store, project.state.mlflow_database)

    project.configure(refit="never").run()
    before = project.table()
    (project.folder / "fit.json").write_text(project.cli("export", "--format", "json").stdout)
    lose_state()
    grow(project, 1)
    with pytest.raises(InputError, match=r"no longer holds it.*`fit:`.*--refit"):
        project.run()
    given = project.configure(fit="fit.json").run()
    assert "the 200 new rows" in " ".join(given["notes"])
    pd.testing.assert_frame_equal(project.table()[:600], before)
    grow(project, 2)
    assert project.run()["model_uri"] == given["model_uri"]
    with pytest.raises(InputError, match="the fit comes from this file"):
        project.run(refit=True)
    assert project.cli("rollback", "--to", "1").exit_code == 2
    lose_state()
    assert project.json("rollback")["rows"] == len(project.table()) == 800
    project.sql("UPDATE houses SET area = area * 100")
    rejected = project.run()
    assert rejected["status"] == "rejected" and "the fit's statistics" in " ".join(
        rejected["notes"]
    )


@pytest.mark.parametrize("output", [None, {"file": "o.parquet"}])
def test_rollback_puts_back_the_output_and_its_fit_and_pins_it(project, output):
    def published():
        return pd.read_parquet(project.folder / "o.parquet") if output else project.table()

    first = project.configure(output=output).run()
    before = published()
    grow(project, 1)
    project.configure(output=output, normalize="minmax").run()
    project.run(force=True)  # changes no value, so it leaves the previous output alone
    project.sql("ALTER TABLE houses RENAME TO away")
    undone = project.json("rollback")
    project.sql("ALTER TABLE away RENAME TO houses")
    assert (undone["status"], undone["model_uri"]) == ("rolled_back", "models:/houses/1")
    pd.testing.assert_frame_equal(published(), before)
    assert project.current().run_id == first["run_id"]
    again = project.cli("rollback")
    assert again.exit_code == 2 and "--to N" in again.stderr

    held = project.cli("run")
    assert held.exit_code == 0 and "were rolled back" in held.stdout and len(published()) == 600
    for seed in (2, 3):
        grow(project, seed)
        pinned = project.run()
        assert pinned["model_uri"] == "models:/houses/1" and "pinned" in pinned["notes"][0]
    pd.testing.assert_frame_equal(published()[:600], before)
    project.run(refit=True)
    grow(project, 4)
    assert project.run()["r2"] and published().area.max() == 1


def test_rollback_restores_what_the_guards_knew(project):
    project.run()
    project.append(houses(200, 1).assign(area=0.0))
    project.run(accept=True)
    project.json("rollback")
    assert project.run(force=True)["status"] == "rejected"


def test_rollback_to_rebuilds_todays_source_under_an_older_version(project):
    project.configure(keep_previous=False).run()
    grow(project, 1)
    project.configure(keep_previous=False, normalize="minmax").run()
    assert "keep_previous is false" in project.cli("rollback").stderr
    assert project.json("rollback", "--to", "1")["model_uri"] == "models:/houses/1"
    area = project.table("houses").area
    assert_allclose(project.table().area, (area - area[:600].mean()) / area[:600].std(ddof=0))
    unchanged = project.run()
    assert unchanged["status"] == "unchanged" and "pinned" in unchanged["notes"][0]


def test_a_name_belongs_to_one_database_until_it_is_adopted(project, monkeypatch):
    monkeypatch.setenv("DB", "warehouse.duckdb")
    first = project.configure(database="${DB}").run()
    shutil.copy(project.database, project.folder / "copy.duckdb")
    monkeypatch.setenv("DB", "copy.duckdb")
    with pytest.raises(InputError, match=r"belongs to another database.*--adopt"):
        project.run(force=True)
    assert project.run({"normalize": "log"})["status"] == "trial"
    assert project.current().run_id == first["run_id"]
    assert project.run(adopt=True, force=True)["status"] == "published"
    monkeypatch.setenv("DB", "warehouse.duckdb")
    with pytest.raises(InputError, match="belongs to another database"):
        project.run()


def test_two_folders_that_share_a_store_do_not_share_a_name(project, monkeypatch):
    monkeypatch.setenv("DUCKNORM_HOME", str(project.state.folder))
    other = shutil.copytree(project.folder, project.folder.with_name("us"))
    project.run()
    with pytest.raises(InputError, match="belongs to another database"):
        ducknorm.run(other / "houses.yaml")


def test_an_alias_moved_by_hand_gets_a_note_and_a_trial_leaves_it(project):
    project.run()
    project.configure(normalize="minmax").run()
    project.mlflow.set_registered_model_alias("houses", "current", "1")
    assert "rollback --to 1" in " ".join(project.run({"normalize": "log"})["notes"])
    assert project.current().version == 1
    assert "rollback --to 1" in " ".join(project.run()["notes"])
    assert project.current().version == 2


def test_an_output_that_lost_its_stamp_is_adopted_with_its_comment_and_fit(project):
    project.configure(refit="never").run()
    project.sql("COMMENT ON TABLE houses_normalized IS 'Owned by pricing'")
    grow(project, 1)
    with pytest.raises(InputError, match="--adopt"):
        project.run()
    assert project.run(adopt=True)["model_uri"] == "models:/houses/1"
    assert project.run()["status"] == "unchanged"
    query = "SELECT comment FROM duckdb_tables() WHERE table_name = 'houses_normalized'"
    assert "Owned by pricing" in project.sql(query)[0][0]


def test_a_change_that_only_fit_where_or_an_exact_hash_can_see_is_published(project):
    project.sql(
        "CREATE TABLE train AS FROM range(300); ALTER TABLE houses ADD tags INT[] DEFAULT []"
    )
    project.configure(fit_where="id IN (FROM train)").run()
    assert project.run()["status"] == "unchanged"
    for change in ("INSERT INTO train VALUES (400)", "UPDATE houses SET tags = NULL WHERE id = 3"):
        project.sql(change)
        assert project.run()["status"] == "published"


def test_a_source_that_reads_the_output_is_refused(project):
    project.run()
    project.sql("CREATE VIEW loop AS FROM houses_normalized")
    result = invoke("run", project.configure(source="loop", output="houses_normalized").path)
    assert result.exit_code == 2 and "output" in result.stderr
