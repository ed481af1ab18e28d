import pytest

from tests.project import flow_run_of, houses, prefect_api, wait_for


def failed_tasks(flow_run):
    """Return the names and messages of the failed tasks, once the last task is recorded."""

    def recorded():
        ours = {"task_runs": {"flow_run_id": {"any_": [flow_run["id"]]}}}
        tasks = prefect_api("task_runs/filter", ours)
        last = [task for task in tasks if task["name"].startswith(("reject", "close record"))]
        return last and all(task["end_time"] for task in tasks) and tasks

    failed = [task for task in wait_for(recorded) if task["state_type"] != "COMPLETED"]
    assert all(task["state_type"] == "FAILED" and not task["state"]["data"] for task in failed)
    return [(task["name"].split("-")[0], task["state"]["message"]) for task in failed]


@pytest.mark.parametrize(
    ("key", "name", "highest"), [("checks", "between", 1), ("source_checks", "source.between", 89)]
)
def test_a_failed_check_fails_the_validate_task_alone(project, key, name, highest):
    limits = "[{between: {columns: [age, area], max: 0.5}}]"
    result = project.configure(normalize="minmax").cli("run", "--set", f"{key}={limits}")
    assert result.exit_code == 1 and "Traceback" not in result.output, result.output
    flow_run = flow_run_of(project, project.runs()[0].info.run_id)
    ((task, message),) = failed_tasks(flow_run)
    assert task == "validate"
    assert message.startswith(f"{name} of age: the maximum is {highest}, expected at most 0.5. ")
    assert f"loosen it in the override of {key}" in message
    assert message.endswith(f"Also failed: {name} of area. This was a trial.")
    assert (flow_run["state_type"], flow_run["state"]["message"]) == ("FAILED", message)
    assert flow_run["name"].startswith(f"houses · trial · {key}=[{{")


def test_a_guard_that_objects_before_any_row_is_read_fails_the_validate_task(project):
    project.run()
    project.load("houses", houses().drop(columns="age"))
    rejected = project.run()
    ((task, message),) = failed_tasks(flow_run_of(project, rejected["run_id"]))
    assert task == "validate" and message.startswith("guard.") and "age" in message
    assert message.endswith(f"{project.path} --accept`. Nothing was published.")
    assert project.runs()[-1].data.tags["ducknorm.status"] == "rejected"
