"""`run --watch`."""

import json


def test_each_save_is_a_trial_and_a_broken_file_waits(project):
    base = project.folder / "base.yaml"
    base.write_text("columns: {age: minmax}")
    project.configure(extends="base.yaml")
    watching = project.start("run", "houses.yaml", "--watch", "--json")
    try:

        def next_result():
            return json.loads(watching.stdout.readline())

        assert next_result()["status"] == "trial"
        project.sql("CREATE TABLE written_meanwhile AS SELECT 1")
        base.write_text("columns: {age: minimax}")
        assert "base.yaml:1: columns.age (for houses.yaml): unknown" in next_result()["error"]
        base.write_text("columns: {age: minmax, income: log}")
        scores, method = next_result()["since_last_trial"]
        assert scores.startswith("R²: 0.") and method == "income: zscore → log"
    finally:
        watching.terminate()
        watching.communicate(timeout=60)
    assert project.tables() == ["houses", "written_meanwhile"] and not project.processes()
