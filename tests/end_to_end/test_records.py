"""`history` and `diff`."""

import json

import pytest

from ducknorm.config.load import load
from ducknorm.tracking.recorder import Recorder
from ducknorm.tracking.store import MODEL_RUN, Store
from tests.project import houses, invoke


def objects(*arguments):
    result = invoke(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return list(map(json.loads, result.stdout.splitlines()))


def refusal(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 2, result.output
    return result.stderr


def record(project, status=None, command="run", summary=None, tags=None, note=""):
    recorder = Recorder(Store(project.state, "houses"), load(project.path), command)
    recorder.log(tags=tags)
    if summary:
        recorder.files({"summary.json": summary})
    if status:
        recorder.end(status, note)
    return recorder.id


def test_history_and_diff_tell_what_ran_and_what_changed(project):
    first = project.run()
    assert "only one published run" in refusal("diff", project.path)
    project.load("houses", houses(700))
    second = project.configure(columns={"area": {"minmax": {"range": [0, 2]}}}).run()
    unchanged = project.run()
    check = {"column": "[b]age", "name": "guard.scale", "passed": False, "severity": "error"}
    summary = {"status": "rejected", "rows": 9, "columns": {}, "checks": [check | {"detail": "x"}]}
    rejected = record(project, "rejected", summary=summary, tags={"ducknorm.pinned": "true"})
    record(project, "error", note="the disk is full\nof files")
    record(project, summary=second | {"status": "checked"})

    keys = ("status", "version", "current", "rows", "problem")
    with project.state.exclusive("houses", 0, print):  # as the unfinished run would, if alive
        runs = objects("history", project.path)
    assert [tuple(run[key] for key in keys) for run in runs] == [
        ("unfinished", None, False, None, None),
        ("error", None, False, None, "the disk is full"),
        ("rejected", None, False, 9, "guard.scale of [b]age: x"),
        ("unchanged", 2, True, 700, None),
        ("published", 2, True, 700, None),
        ("published", 1, False, 600, None),
    ]
    shown = invoke("history", project.path, "--limit", 5).stdout
    assert all(text in shown for text in ("v2 (current)", "rejected (pinned)", "of [b]age: x"))
    assert first["run_id"][:8] not in shown

    (changes,) = objects("diff", project.path)
    for names in (["1"], ["v1", "2"], [first["run_id"][:8], second["run_id"]]):
        assert objects("diff", project.path, *names) == [changes]
    assert changes["config"] == [
        {"key": "columns.area", "a": None, "b": {"minmax": {"range": [0, 2]}}}
    ]
    assert [(row["column"], row["a"]) for row in changes["methods"]] == [("area", "zscore")]
    count = {"column": "age", "group": None, "value": "count", "a": 600, "b": 700}
    assert count in changes["learned"]
    mean = next(
        row for row in changes["data"] if (row["column"], row["statistic"]) == ("age", "mean")
    )
    assert (mean["a"], mean["b"]) == pytest.approx((houses().age.mean(), houses(700).age.mean()))
    assert changes["b"]["r2_after"] == second["r2"]["after"]
    assert "count 600 → 700" in invoke("diff", project.path).stdout

    (same,) = objects("diff", project.path, unchanged["run_id"])
    assert (same["same_fit"], same["same_data"], same["data"]) == (True, True, [])
    (partial,) = objects("diff", project.path, rejected)
    assert (partial["config"], partial["learned"], partial["data"]) == ([], None, None)

    rollback = record(project, "rolled_back", "rollback", tags={MODEL_RUN: first["run_id"]})
    project.mlflow.set_registered_model_alias("houses", "current", "1")
    (latest,) = objects("history", project.path, "--limit", 1)
    assert (latest["status"], latest["version"], latest["current"]) == ("rolled_back", 1, True)
    assert objects("diff", project.path, rollback, 1)[0]["same_fit"]


def test_several_configs_show_the_latest_of_each(project):
    record(project, "error")
    latest = record(project, "trial")
    other = project.folder / "other.yaml"
    other.write_text(project.path.read_text())
    result = invoke("history", other, project.path, "--json")
    problem, run = map(json.loads, result.stdout.splitlines())
    assert (result.exit_code, run["run_id"]) == (2, latest)
    assert "'other' has no runs" in problem["error"]


def test_names_that_match_no_run_or_many_are_refused(project):
    ids, shared = [], []
    while not shared:  # until two ids start with one letter
        ids.append(record(project, "trial"))
        shared = [each[0] for each in ids[:-1] if each[0] == ids[-1][0] and each[0].isalpha()]
    assert "Give more of the id" in refusal("diff", project.path, shared[0])
    assert "no version 7" in refusal("diff", project.path, "v7")
    assert "no current version" in refusal("diff", project.path, ids[0])
    for name in ("' OR 1=1", "%", ""):
        assert "has no run" in refusal("diff", project.path, name)


@pytest.mark.parametrize("command", ["history", "diff"])
def test_no_state_folder_is_made(fresh, command):
    assert "Run it first" in refusal(command, fresh.path)
    assert not fresh.state.folder.exists()
