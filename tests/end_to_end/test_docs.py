"""The manual's examples run, and its references are complete."""

import re
import shlex
from pathlib import Path

import mlflow
import pytest

from ducknorm.cli.main import app
from ducknorm.config import yaml_text
from ducknorm.config.load import load_text
from ducknorm.config.schema import Settings
from ducknorm.demo import build
from ducknorm.transforms.methods import METHODS
from tests.project import invoke

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page, project, monkeypatch):
    text = page.read_text()
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()
    monkeypatch.chdir(project.folder)
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setenv("DUCKNORM_HOME", str(project.state.folder))
    build(Path("demo"))
    scope = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "yaml":
            settings = {"database": "w.duckdb", "source": "t", "target": "y"} | yaml_text.parse(
                code, page.name
            )[0]
            load_text(yaml_text.dump(settings), project.path, page.name)
        elif language == "python" and (module := re.match(r"# (\w+\.py)", code)):
            Path(module[1]).write_text(code)
        elif language == "python":
            try:
                exec(code, scope)
            finally:
                mlflow.set_tracking_uri(None)
        for line in (
            re.findall(r"^ducknorm (?!ui|serve)(.*)", code, re.MULTILINE)
            if language == "sh"
            else ()
        ):
            result = invoke(*shlex.split(line, comments=True))
            assert result.exit_code == line.endswith("# exit code 1"), result.output


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("config.md", Settings.model_fields),
        ("methods.md", METHODS),
        ("cli.md", [command.callback.__name__ for command in app.registered_commands]),
    ],
)
def test_a_reference_names_everything(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [
        name for name in names if not re.search(rf"^\|[^|]*`{name}\b", text, re.MULTILINE)
    ] == []
