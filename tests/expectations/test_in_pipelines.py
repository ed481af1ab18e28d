"""When the user's checks are refused, and where the values that they see may go."""

import json

import pytest

from ducknorm.steps import profile_rows
from tests.project import flow_run_of, houses, prefect_api

MARKER, NUMBER = "zqmarker", 7_654_321
MISTAKES = [
    (
        {"expect_column_values_to_be_uniqe": {"column": "id"}},
        "Did you mean 'expect_column_values_to_be_unique'",
    ),
    ({"expect_column_values_to_be_unique": {"column": "id", "mostli": 1}}, "Did you mean 'mostly'"),
    ({"expect_column_values_to_be_unique": {"column": "regoin"}}, "Did you mean 'region'"),
    ({"between": {"columns": "aera", "min": 0}}, "Did you mean 'area'"),
    (
        {"expect_column_values_to_match_like_pattern": {"column": "region", "like_pattern": "n%"}},
        "on a pandas frame",
    ),
]


@pytest.mark.parametrize("key", ["checks", "source_checks"])
@pytest.mark.parametrize("command", ["plan", "run"])
def test_mistakes_are_refused_before_a_run_reads_rows(project, monkeypatch, command, key):
    if command == "run":
        monkeypatch.delattr(profile_rows.passes, "survey")
    result = project.configure(**{key: [check for check, _ in MISTAKES]}).cli(command)
    message = " ".join(result.stderr.split())
    assert result.exit_code == 2
    assert [hint for _, hint in MISTAKES if hint not in message] == []
    assert project.tables() == ["houses"]


def test_plan_refuses_a_column_of_between_without_loading_gx(fresh):
    fresh.configure(checks=[{"between": {"columns": "aera", "min": 0}}])
    result = fresh.command("plan", fresh.path, python=("-X", "importtime", "-m", "ducknorm"))
    assert result.returncode == 2 and "'aera'" in result.stderr
    assert "duckdb" in result.stderr and "great_expectations" not in result.stderr


def stored_text(project, run_id):
    """Return every file of the state folder, and all that Prefect has on the run, by place."""
    files = [path for path in project.state.artifacts.parent.rglob("*") if path.is_file()]
    found = {str(path): path.read_bytes().decode("latin-1") for path in files}
    flow_run = flow_run_of(project, run_id)
    ours = {"any_": [flow_run["id"]]}
    records = {
        "flow run": flow_run,
        "logs": prefect_api("logs/filter", {"logs": {"flow_run_id": ours}}),
        "tasks": prefect_api("task_runs/filter", {"task_runs": {"flow_run_id": ours}}),
        "artifacts": prefect_api("artifacts/filter", {"artifacts": {"flow_run_id": ours}}),
    }
    assert records["logs"] and records["artifacts"]
    return found | {place: json.dumps(record) for place, record in records.items()}


@pytest.mark.parametrize("key", ["checks", "source_checks"])
def test_values_that_pass_through_reach_the_terminal_and_no_record(project, key):
    project.load("houses", houses().assign(email=MARKER, phone=NUMBER))
    email = {"column": "email"}
    checks = [
        {"expect_column_values_to_be_unique": email},
        {"expect_column_values_to_be_in_set": email | {"value_set": ["a"]}},
        {"expect_column_distinct_values_to_be_in_set": email | {"value_set": ["a"]}},
        {"expect_column_most_common_value_to_be_in_set": email | {"value_set": ["a"]}},
        {"expect_column_values_to_be_increasing": {"column": "phone", "strictly": True}},
        {"expect_column_values_to_not_be_outliers": email},
        {"expect_column_max_to_be_between": {"column": "phone", "max_value": 1}},
        {"between": {"columns": "phone", "max": 1}},
    ]
    result = project.configure(keep=["phone"], data_docs=True, **{key: checks}).cli("run")
    assert result.exit_code == 1, result.stderr
    secrets = MARKER, str(NUMBER), f"{NUMBER:,}"
    lines = result.stdout.splitlines()
    assert sum(any(secret in line for secret in secrets) for line in lines) >= len(checks) - 1
    stored = stored_text(project, project.runs()[0].info.run_id)
    assert any("data_docs" in place for place in stored)
    assert [place for place, text in stored.items() if any(s in text for s in secrets)] == []


def test_a_small_group_is_named_on_the_terminal_and_in_the_fit_alone(project):
    frame = houses()
    frame.loc[0, "region"] = MARKER
    project.load("houses", frame)
    result = project.configure(by="region").cli("run")
    assert result.exit_code == 0 and MARKER in result.stdout
    stored = stored_text(project, project.runs()[0].info.run_id)
    assert "1 group with fewer than 3 values" in stored["artifacts"]
    assert {place.rpartition("/")[2] for place in stored if MARKER in stored[place]} == {"fit.json"}
