"""One `serve` process for all tests. It starts with a schedule, so the test of that is first."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.browser import browser_page
from tests.project import Project, prefect_api, prefect_request, wait_for
from tests.proxy import Proxy
from tests.webhook import Webhook

TWO_RUNS = 240  # seconds: each run is a new process, which may have kernels to compile
MANUAL = Path(__file__).parents[2] / "docs/operating.md"


class Served:
    """A project under `serve`, and its Prefect server."""

    def __init__(self, project, site):
        self.project, self.site = project, site
        self.password = project.state.prefect_password()

    def api(self, path, body=None, method="POST"):
        return prefect_api(path, body, f"{self.site}/api", self.password, method)

    def deployment(self):
        return self.api("deployments/filter")[0]

    def runs(self, *states):
        in_states = {"state": {"type": {"any_": states}}}
        return self.api("flow_runs/filter", {"flow_runs": in_states, "sort": "START_TIME_ASC"})

    def start(self, name=None, **parameters):
        body = {"parameters": parameters} | ({"name": name} if name else {})
        return self.api(f"deployments/{self.deployment()['id']}/create_flow_run", body)["id"]

    def ended(self, identifier):
        def final():
            run = self.api(f"flow_runs/{identifier}", method="GET")
            return run["end_time"] and run

        return wait_for(final, TWO_RUNS)

    def logged(self, identifier):
        """Return the MLflow run of a flow run."""
        runs = self.project.runs()
        return next(run for run in runs if run.data.tags["prefect.flow_run_id"] == identifier)


@pytest.fixture(scope="module")
def served(tmp_path_factory, empty_store, empty_prefect):
    project = Project(tmp_path_factory.mktemp("served") / "project")
    shutil.copy(empty_store, project.state.make())
    shutil.copytree(empty_prefect, project.state.prefect_home)
    project.configure(schedule={"interval": "5s"})
    (project.folder / "prefect.toml").write_text("not [ toml")
    ports = "--prefect-port", "0", "--mlflow-port", "0"
    with Proxy() as proxy:
        serve = project.start("serve", "houses.yaml", *ports, env=proxy.variables)
        try:
            first_line = serve.stdout.readline()
            assert first_line.startswith("Prefect: http://127.0.0.1:"), serve.stderr.read()
            mlflow_link = [serve.stdout.readline() for _ in range(2)][1].split()[1]
            mlflow_site = mlflow_link.partition("/?token=")[0]
            assert prefect_request("GET", mlflow_site).status_code == 401
            assert prefect_request("GET", mlflow_link).status_code == 200
            given = {each.info["environ"].get("DUCKNORM_MLFLOW_UI") for each in project.processes()}
            assert mlflow_site in given
            yield Served(project, first_line.split()[1])
        finally:
            serve.terminate()
            _, errors = serve.communicate(timeout=90)
    assert serve.returncode == 0 and not project.processes()
    assert "Traceback" not in errors
    assert not proxy.received


@pytest.fixture
def idle(served):
    """The same with no schedule, and no run under way."""
    served.project.configure(normalize="minmax")
    wait_for(lambda: not served.deployment()["schedules"])
    wait_for(lambda: not served.runs("PENDING", "RUNNING"), TWO_RUNS)
    return served


@pytest.fixture(scope="module")
def page(served):
    """A browser that is signed in to Prefect's UI."""
    with browser_page() as page:
        page.set_default_timeout(90_000)
        page.goto(served.site)
        page.locator("input[type=password]").fill(served.password)
        page.get_by_role("button", name="Login").click()
        page.wait_for_url("**/dashboard*")
        yield page


def test_the_schedule_fires_without_overlap_and_follows_edits(served):
    project, runs = served.project, served.runs
    one, two, *_ = wait_for(lambda: len(done := runs("COMPLETED")) > 1 and done, TWO_RUNS)
    assert one["end_time"] <= two["start_time"]
    logged = [run.data.tags["prefect.flow_run_id"] for run in project.runs()[:2]]
    assert logged == [one["id"], two["id"]]

    cancelled = wait_for(lambda: runs("CANCELLED"))
    assert all(run["auto_scheduled"] for run in cancelled)
    assert {run["name"] for run in (one, two, *cancelled)} == {"houses · scheduled"}

    def cancelled_after_starting():
        return [run for run in runs("CANCELLED") if run["start_time"] and run["run_count"]]

    with project.state.exclusive("houses", 90, print):  # as `ducknorm run` would
        wait_for(cancelled_after_starting)

    project.path.write_text("sauce: houses")
    wait_for(lambda: any("mean 'source'" in run["state"]["message"] for run in runs("FAILED")))

    address = f"deployments/{one['deployment_id']}"
    served.api(f"{address}/pause_deployment")
    switch = f"{address}/schedules/{served.deployment()['schedules'][0]['id']}"
    served.api(switch, {"active": False}, method="PATCH")
    project.configure(schedule={"cron": "0 6 * * *"})
    wait_for(lambda: any("cron" in each["schedule"] for each in served.deployment()["schedules"]))
    deployment = served.deployment()
    assert deployment["paused"] and not deployment["schedules"][0]["active"]


def test_the_api_needs_the_password(served):
    refused = prefect_request("POST", f"{served.site}/api/flow_runs/filter", json={})
    assert refused.status_code == 401
    assert prefect_request("GET", served.site, follow_redirects=True).status_code == 200


def test_runs_started_by_hand_wait_their_turn_and_take_a_mapping_but_no_bad_line(idle):
    started = [
        idle.start("mine", overrides={"columns.age": "log"}),
        idle.start(overrides="normalize=log\nrobust"),
    ]
    good, bad = (idle.ended(identifier) for identifier in started)
    assert (good["state_type"], bad["state_type"]) == ("COMPLETED", "FAILED")
    assert bad["state"]["message"].startswith("overrides, line 2: 'robust': write key=value")
    assert good["name"] == "houses · trial · columns.age=log · mine"
    trial = idle.logged(started[0]).data
    assert trial.tags["ducknorm.status"] == "trial"
    assert (trial.params["method.age"], trial.params["method.area"]) == ("log", "minmax")


def test_a_run_from_the_terminal_uses_the_server_of_serve(idle):
    result = idle.project.command("run", "houses.yaml", "--force", "--json")
    assert result.returncode == 0, result.stderr
    logged = idle.project.mlflow.get_run(json.loads(result.stdout)["run_id"])
    resource = f"prefect.flow-run.{logged.data.tags['prefect.flow_run_id']}"
    of_run = {"filter": {"resource": {"id": [resource]}}}
    wait_for(lambda: idle.api("events/filter", of_run)["events"])  # a run's own server keeps none


def test_a_custom_run_with_overrides_is_a_trial(idle, page):
    tables = idle.project.sql("SELECT table_name, comment FROM duckdb_tables()")
    page.goto(f"{idle.site}/deployments/deployment/{idle.deployment()['id']}/run")
    lines = page.get_by_role("tabpanel", name="key=value lines").get_by_role("textbox")
    lines.fill("normalize=robust\n\ncolumns.age = log\n")
    with page.expect_response(lambda sent: "create_flow_run" in sent.url and sent.ok) as created:
        page.get_by_role("button", name="Submit").click()
    run = idle.ended(created.value.json()["id"])
    assert run["state_type"] == "COMPLETED"
    assert run["name"].startswith("houses · trial · normalize=robust, columns.age=log · ")
    trial = idle.logged(run["id"]).data
    assert trial.tags["ducknorm.status"] == "trial"
    assert (trial.params["method.age"], trial.params["method.area"]) == ("log", "robust")
    assert idle.project.sql("SELECT table_name, comment FROM duckdb_tables()") == tables


def from_manual(label):
    """Return the text that the manual's section on alerts gives for a field."""
    return re.search(rf"\*\*{label}\*\*[^`]*`([^`]+)`", MANUAL.read_text(encoding="utf-8"))[1]


def add_webhook_block(served, url):
    kind = served.api("block_types/slug/custom-webhook", method="GET")["id"]
    of_kind = {"block_schemas": {"block_type_id": {"any_": [kind]}}}
    schema = served.api("block_schemas/filter", of_kind)[0]["id"]
    data = {"name": "alerts", "url": url, "json_data": json.loads(from_manual("JSON Data"))}
    block = {"name": "alerts", "block_type_id": kind, "block_schema_id": schema, "data": data}
    served.api("block_documents/", block)


def add_automation(served, page):
    """Fill in Prefect's form as the manual says."""
    page.goto(f"{served.site}/automations/create")
    page.get_by_role("combobox", name="Trigger Template").click()
    page.get_by_role("option", name="Flow run state").click()
    page.get_by_placeholder("All tags").fill(from_manual("Flow Run Tags"))
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Any state").click()
    for state in ("Failed", "Crashed"):
        page.get_by_role("option", name=state, exact=True).click()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Next").click()
    page.get_by_role("combobox", name="select action").click()
    page.get_by_role("option", name="Send a notification").click()
    page.get_by_role("button", name="Select notification block").click()
    page.get_by_role("option", name="alerts").click()
    for field in ("Subject", "Body"):
        page.get_by_role("textbox", name=field).fill(from_manual(field))
    page.get_by_role("button", name="Next").click()
    page.get_by_role("textbox", name="Name").fill("alerts")
    page.get_by_role("button", name="Save").click()
    wait_for(lambda: served.api("automations/filter"))


def test_a_rejected_run_reaches_a_webhook_through_the_manuals_automation(idle, page):
    idle.project.configure(source_checks=[{"between": {"columns": "age", "max": 50}}])
    with Webhook() as webhook:
        add_webhook_block(idle, webhook.url)
        add_automation(idle, page)
        run = idle.ended(idle.start(name="urgent"))
        alert = wait_for(lambda: [each for each in webhook.received if run["id"] in each["text"]])
    message = run["state"]["message"]
    assert message.startswith(
        "source.between of age: the maximum is 89, expected at most 50. If the"
    )
    link = f"{idle.site}/runs/flow-run/{run['id']}"
    assert alert[0]["text"] == f"houses · urgent: Failed\n{message} {link}"

    page.goto(link)
    page.get_by_role("tab", name="Details").click()
    page.get_by_text(message).first.wait_for()
    logs = idle.api("logs/filter", {"logs": {"flow_run_id": {"any_": [run["id"]]}}})
    assert logs and not any("Traceback" in log["message"] for log in logs)
