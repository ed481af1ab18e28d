import pytest

from ducknorm.config.load import load
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.run_facts import RunFacts
from ducknorm.tracking.store import STATUS, Store
from tests.project import houses


def test_names_tags_and_descriptions_say_what_happened(project, monkeypatch):
    monkeypatch.setenv("REGION", "hunter2-s3cret")
    project.run()
    project.load("houses", houses(700))
    query = {"query": "FROM houses WHERE region <> '${REGION}'"}
    project.configure(columns={"area": "log"}, output="houses_normalized").run()
    project.run({"normalize": "quantile", "source": query})
    project.json("rollback")
    applied = project.json("apply", "--output", project.folder / "new.parquet", "--accept")
    project.sql("ALTER TABLE houses DROP income")
    project.configure().run()

    runs = project.runs()
    assert [(run.info.run_name, run.data.tags[STATUS]) for run in runs] == [
        ("published v1 · zscore", "published"),
        ("published v2 · zscore", "published"),
        (f'trial · normalize=quantile, source={{"query": "{query["query"]}"}}', "trial"),
        ("rolled back to v1", "rolled_back"),
        ("applied v1 · to new.parquet", "applied"),
        ("rejected · guard.columns of income", "rejected"),
    ]
    assert {key.partition("/")[0] for key in runs[0].data.metrics if "/" in key} == {
        "skew_before",
        "skew_after",
    }
    first, second = (project.mlflow.get_model_version("houses", n).description for n in "12")
    assert first.startswith("A fit for 600 rows of main.houses: zscore on 3 columns.")
    for part in ("Since version 1", "columns.area", "area zscore → log", "rows 600 → 700", "R²"):
        assert part in second

    store = Store(project.state, "houses")
    assert store.result_of(applied["run_id"])["status"] == "published"
    project.mlflow.set_tag(applied["run_id"], STATUS, "published")  # as the first release did
    facts = RunFacts.of(store, store.run(applied["run_id"]))
    assert (facts.status, facts.version) == ("applied", 1)


@pytest.mark.parametrize(
    ("command", "trial", "status", "name"),
    [
        ("run", True, "rejected", "rejected trial · a b"),
        ("apply", False, "error", "error in apply · a b"),
        ("run", False, None, "killed · a b"),
    ],
)
def test_a_run_that_failed_says_what_it_was(project, command, trial, status, name):
    store = Store(project.state, "houses")
    recorder = Recorder(store, load(project.path), command, "a\nb", trial=trial)
    if status:
        recorder.end(status, "")
    store.close_abandoned(None)
    assert store.run(recorder.id).info.run_name == name
