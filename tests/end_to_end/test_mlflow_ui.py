"""The MLflow UI that `ducknorm ui` serves: who gets in, and what they see."""

import httpx
import psutil

from ducknorm.tracking.saved_view import VIEW_TAG
from tests.browser import browser_page

EXPERIMENT = "api/2.0/mlflow/experiments/get-by-name?experiment_name=houses"
COLUMNS = ("ducknorm.status", "normalize", "r2_before", "r2_after", "r2_gain")


def test_the_printed_link_signs_in_and_shows_what_each_run_did(project):
    published = project.run()
    experiment = project.runs()[0].info.experiment_id
    project.mlflow.delete_experiment_tag(experiment, VIEW_TAG)
    project.run()
    assert VIEW_TAG in project.mlflow.get_experiment(experiment).tags
    ui = project.start("ui", "houses.yaml", "--port", "0", "--no-browser")
    try:
        link = ui.stdout.readline().split()[1]
        site = link.partition("?")[0]
        connections = [
            each for process in project.processes() for each in process.net_connections()
        ]
        assert {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        assert project.state.prefect_password().partition(":")[2] not in link
        check_the_api(site, project.state.prefect_password())
        with browser_page() as page:
            check_signing_in(page, site, link)
            check_the_landing_view(page, published)
            check_the_link_to_the_report(page, link)
    finally:
        ui.terminate()
        ui.communicate(timeout=60)
    assert ui.returncode == 0 and not project.processes()


def check_the_api(site, password):
    with httpx.Client(base_url=site, trust_env=False, timeout=60) as client:
        bearer = {"Authorization": f"Bearer {password}"}
        assert client.get(EXPERIMENT, headers=bearer).status_code == 200
        assert client.get(EXPERIMENT, auth=tuple(password.split(":"))).status_code == 200
        refused = [
            client.get(EXPERIMENT),
            client.get(EXPERIMENT, auth=("ducknorm", "wrong")),
            client.get(EXPERIMENT, headers={"Authorization": "Bearer"}),
            client.get("?token=wröng"),
            client.post("api/2.0/mlflow/registered-models/create", json={"name": "other"}),
        ]
        assert {response.status_code for response in refused} == {401}
        assistant = client.get("ajax-api/3.0/mlflow/assistant/config", headers=bearer)
        assert assistant.status_code == 404


def check_signing_in(page, site, link):
    assert page.goto(site).status == 401
    assert "Open the link that `ducknorm ui`" in page.inner_text("body")
    page.goto(link)
    assert "token" not in page.url and "#/experiments/" in page.url
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert page.request.get(site + EXPERIMENT).status == 200
    from_another_port = {"Origin": "http://127.0.0.1:1"}
    assert page.request.get(site + EXPERIMENT, headers=from_another_port).status == 401


def check_the_landing_view(page, published):
    page.get_by_text("published v1 · zscore").wait_for()
    page.get_by_text(f"{published['r2']['after']:.3f}"[:4]).first.wait_for()
    for column in COLUMNS:
        header = page.get_by_role("columnheader").filter(has_text=column).bounding_box()
        assert header["x"] + header["width"] <= 1280, column
    page.get_by_test_id("experiment-runs-mode-switch-combined").click()
    page.get_by_text("R² gained").wait_for()


def check_the_link_to_the_report(page, link):
    page.get_by_role("link", name="unchanged v1 · zscore").click()
    report = page.get_by_role("link", name="The report of run").get_attribute("href")
    page.goto(link.partition("?")[0] + report)
    page.frame_locator("iframe").get_by_text("Published 600 rows").first.wait_for()
