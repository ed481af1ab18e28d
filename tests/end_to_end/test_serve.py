import httpx
import pytest

from ducknorm.runtime.servers import start_mlflow
from ducknorm.runtime.state import State
from tests.project import prefect_api, wait_for


def test_serve_fires_the_schedule_follows_edits_takes_overrides_and_stops_cleanly(fresh):
    fresh.configure(schedule={"interval": "5s"})
    serve = fresh.start("serve", "houses.yaml", "--prefect-port", "0", "--mlflow-port", "0")
    try:
        first_line = serve.stdout.readline()
        assert first_line.startswith("Prefect: http://127.0.0.1:"), serve.stderr.read()
        site = first_line.split()[1]
        access = {"url": f"{site}/api", "password": fresh.state.prefect_password()}

        def ended(state):
            return prefect_api(
                "flow_runs/filter",
                {"flow_runs": {"state": {"type": {"any_": [state]}}}, "sort": "START_TIME_ASC"},
                **access,
            )

        assert httpx.post(f"{site}/api/flow_runs/filter", json={}).status_code == 401
        assert httpx.get(site, follow_redirects=True).status_code == 200
        one, two, *_ = wait_for(lambda: len(runs := ended("COMPLETED")) > 1 and runs, 150)
        assert one["end_time"] <= two["start_time"]
        assert [run.data.tags["prefect.flow_run_id"] for run in fresh.runs()[:2]] == [
            one["id"],
            two["id"],
        ]

        fresh.path.write_text("sauce: houses")
        assert "Did you mean 'source'" in wait_for(lambda: ended("FAILED"))[0]["state"]["message"]

        fresh.configure(normalize="minmax")
        wait_for(lambda: not prefect_api("deployments/filter", **access)[0]["schedules"])
        wait_for(lambda: not ended("RUNNING") and not ended("PENDING"))
        start = f"deployments/{one['deployment_id']}/create_flow_run"
        prefect_api(start, {"parameters": {"overrides": {"columns.age": "log"}}}, **access)
        trial = wait_for(
            lambda: [run for run in fresh.runs() if run.data.tags.get("ducknorm.status") == "trial"]
        )[0]
        assert (trial.data.params["method.age"], trial.data.params["method.area"]) == (
            "log",
            "minmax",
        )
    finally:
        serve.terminate()
        serve.communicate(timeout=90)
    assert serve.returncode == 0 and not fresh.processes()


@pytest.fixture
def team_mlflow(tmp_path, empty_store):
    state = State(tmp_path / "team")
    (state.make() / empty_store.name).write_bytes(empty_store.read_bytes())
    with start_mlflow(state, [0]) as server:
        server.wait("/health")
        yield server.url


def test_a_teams_mlflow_server_gets_the_runs_and_the_model(project, team_mlflow, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", team_mlflow)
    summary = project.run()
    assert project.run()["status"] == "unchanged"
    assert (
        MlflowClient(team_mlflow, team_mlflow)
        .get_model_version_by_alias("houses", "current")
        .run_id
        == summary["run_id"]
    )
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert not project.runs()
