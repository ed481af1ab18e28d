"""What a run tells its reader: the next step after a rejection, the links, and the report."""

import html
import re
import shlex

import pytest

from ducknorm.config.load import load
from ducknorm.report.links import links
from ducknorm.report.markdown import markdown
from ducknorm.request import Request
from ducknorm.result import Check, told_apart
from ducknorm.runtime.servers import start_mlflow
from ducknorm.steps.next_steps import next_steps
from ducknorm.steps.validate import Verdict
from tests.browser import browser_page
from tests.project import flow_run_of, houses, invoke, prefect_api


def text_of(project, result):
    page = project.artifact(result["run_id"], "report.html").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", page)).split())


def follow(step):
    program, *arguments = shlex.split(step["command"])
    assert program == "ducknorm"
    return invoke(*arguments)


def prefect_artifact(project, result):
    ours = {"flow_run_id": {"any_": [flow_run_of(project, result["run_id"])["id"]]}}
    found = prefect_api("artifacts/filter", {"artifacts": ours})
    return next(each["data"] for each in found if each["type"] == "markdown")


def test_the_command_in_a_rejection_works_and_the_report_says_what_changed(project):
    project.configure(normalize="minmax", refit="never").run()
    new = houses(seed=1)
    project.append(new.assign(area=new.area * 100))

    trial = project.cli("run", "--set", "evaluate.folds=3")
    lines = trial.stdout.strip().splitlines()
    assert lines[1].startswith("Trial rejected: guard.scale of area failed.")
    assert lines[2].startswith("  failed: guard.scale of area: its ")
    assert f"ducknorm run {project.path} --set evaluate.folds=3 --accept" in trial.stdout

    outside = project.run(accept=True)
    assert outside["links"]["mlflow"] is None
    summary = prefect_artifact(project, outside)
    assert summary.startswith(r"**Rejected: out\_of\_range of area failed")
    assert f"`ducknorm ui {project.path}`" in summary and outside["report"] in summary
    _, refit, _ = outside["next_steps"]
    assert "Published 1,200 rows" in follow(refit).stdout

    report = text_of(project, {"run_id": project.current().run_id})
    for part in (
        "version 2 source",
        "target price overrides none",
        "id an identifier region not numeric price the target",
        "The settings and methods are the same.",
        "rows 600 1,200",
        "rows: 600 to 1,200",
    ):
        assert part in report


def test_a_rejected_runs_records_link_to_each_other_in_a_browser(project, monkeypatch):
    from playwright.sync_api import expect

    frame = houses(60_000).rename(columns={"age": "age_of_the_building_in_years"})
    frame.loc[[7, 8], "income"] = 9e8
    project.load("houses", frame)
    project.configure(target=None, checks=[{"between": {"columns": "income", "max": 20}}])
    with start_mlflow(project.state, [0]) as server, browser_page() as page:
        monkeypatch.setenv("DUCKNORM_MLFLOW_UI", server.url)
        result = project.run()
        addresses = result["links"]
        assert addresses["prefect"].endswith(flow_run_of(project, result["run_id"])["id"])
        summary = prefect_artifact(project, result)
        assert f"[Report]({addresses['report']}) · [MLflow run]({addresses['mlflow']})" in summary

        server.wait("/health")
        page.goto(f"{server.url}/?token={project.state.mlflow_token()}")
        page.goto(addresses["mlflow"])
        page.get_by_text("Rejected: between of income failed").wait_for()
        page.get_by_text(f"ducknorm run {project.path}").wait_for()
        to_prefect = page.get_by_role("link", name="Prefect flow run")
        assert to_prefect.get_attribute("href") == addresses["prefect"]
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Report", exact=True).click()
        page = opened.value
        page.wait_for_url(addresses["report"])

        report = page.frame_locator("iframe")
        failed = report.locator("section.failed")
        report.get_by_text("See its plots").wait_for()
        expect(failed).not_to_be_in_viewport()
        report.get_by_text("See its plots").click()
        expect(failed.locator("h3")).to_be_in_viewport()
        assert "900,000,000" in failed.inner_text()
        assert failed.locator("path.wrong").count() == 2
        for name in ("mlflow", "prefect"):
            assert report.locator(f'a[href="{addresses[name]}"]').count() == 1

        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(f"file://{result['report']}")
        page.locator("section summary").first.click()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("label", has_text="age_of").bounding_box()["height"] < 25
        last_statistic = page.locator("section").first.locator("td").last
        last_statistic.scroll_into_view_if_needed()
        expect(last_statistic).to_be_in_viewport()


@pytest.mark.parametrize(
    ("name", "cause", "advice"),
    [
        ("guard.rows", "", "If the change is real"),
        ("guard.rows", "expiry", "To drop them from the output"),
        ("source.between", "", "under source_checks in houses.yaml"),
        ("expect_column_values_to_be_unique", "", "under checks in houses.yaml"),
        ("normality", "unjudged", "could not be judged"),
        ("r2", "", "ducknorm compare"),
        ("rows", "", "See that the source has rows"),
        ("finite", "", "could not handle"),
    ],
)
def test_each_kind_of_check_has_a_step_with_a_command(fresh, name, cause, advice):
    check = Check("area", name, False, "error", "", cause=cause)
    steps = next_steps(Request(load(fresh.path)), Verdict([check], {}, None, []))
    assert advice in str(steps) and steps[0].command == f"ducknorm run {fresh.path}"
    assert any("--accept" in step.command for step in steps) == name.startswith("guard.")


def test_links_hold_no_password_or_token(monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", "http://ann:secret@127.0.0.1:4200/team/api/")
    monkeypatch.setenv("DUCKNORM_MLFLOW_UI", "http://127.0.0.1:5001/?token=secret")
    team = links("https://ann:secret@127.0.0.1:5000", "1", "a", "a", "f")
    assert team["mlflow"] == "https://127.0.0.1:5000/#/experiments/1/runs/a"
    assert team["prefect"] == "http://127.0.0.1:4200/team/runs/flow-run/f"
    served = links("sqlite:///mlflow.db", "1", "a", "b", "f")
    assert served["report"] == "http://127.0.0.1:5001/#/experiments/1/runs/b/artifacts/report.html"
    monkeypatch.delenv("PREFECT_API_URL")
    monkeypatch.delenv("DUCKNORM_MLFLOW_UI")
    assert not any(links("sqlite:///mlflow.db", "1", "a", "a", "f").values())


def test_a_result_of_the_first_release_is_summarized_and_a_command_stays_code():
    check = {"column": "<b>", "name": "sd", "passed": False, "severity": "error", "detail": "x"}
    stored = {"status": "rejected", "rows": 9, "output": "t", "r2": None, "columns": {}}
    stored |= {"checks": [check], "warnings": [], "notes": []}
    assert markdown(stored).startswith("**Rejected: sd of &lt;b&gt; failed")
    step = {"text": "Run:", "command": "a `<b>`\n# c"}
    assert "- Run: `` a `<b>` # c ``" in markdown(stored | {"next_steps": [step]})


def test_the_ends_of_an_axis_differ():
    assert told_apart(1.7e9, 1.7e9 + 86_400) == ("1,700,000,000", "1,700,086,400")
    assert told_apart(1.00001, 1.00002) == ("1.00001", "1.00002")
    assert told_apart(0.5, 3.14159) == ("0.5", "3.142")
