"""`extends`, `${VAR:-default}`, and checking many configs without their data."""

import json
import subprocess

import pytest

from ducknorm import InputError
from ducknorm.config.load import load
from ducknorm.request import Request
from ducknorm.steps.command_line import command_line
from tests.project import invoke

BASE = """\
database: ${ENV:-dev}.duckdb
source: {file: raw.csv, options: {delim: ";"}}
output: base_out
normalize: {minmax: {range: [-1, 1]}}
keep: [a, b]
columns: {Area: log, age: {zscore: {ddof: 1}}, gone: sqrt}
evaluate: {folds: 3, order_by: day}
checks:
  - between: {min: 0}
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ENV", raising=False)
    (tmp_path / "team").mkdir()
    (tmp_path / "base.yaml").write_text(BASE)

    def written(text, name="team/p.yaml"):
        (tmp_path / name).write_text(text)
        return name

    return written


def test_mappings_merge_and_the_rest_is_replaced(write):
    own = """\
extends: ../base.yaml
source: {query: FROM t}
normalize: {quantile: {distribution: uniform}}
keep: [c]
columns: {area: sqrt, age: {minmax: {range: [0, 2]}}, gone: null}
evaluate: {group_by: shop}
checks:
"""
    flat = """\
database: ../dev.duckdb
source: {query: FROM t}
output: base_out
normalize: {quantile: {distribution: uniform}}
keep: [c]
columns: {area: sqrt, age: {minmax: {range: [0, 2]}}}
evaluate: {folds: 3, group_by: shop}
"""
    assert load(write(own)).settings == load(write(flat)).settings


def test_a_path_is_relative_to_the_file_that_it_is_written_in(write, tmp_path, monkeypatch):
    write("extends: ../base.yaml\nfit: fit.json", "team/middle.yaml")
    config = load(write("extends: team/middle.yaml", "p.yaml"))
    assert config.database == tmp_path / "dev.duckdb"
    assert config.resolve(config.settings.fit) == tmp_path / "team/fit.json"
    config = load(write("extends: ../base.yaml"))
    assert config.resolve(config.settings.source.file) == tmp_path / "raw.csv"
    assert "extends" not in config.filled()
    monkeypatch.setenv("ENV", "/srv/prod")
    assert str(load("team/p.yaml").database) == "/srv/prod.duckdb"


@pytest.mark.parametrize(("value", "expected"), [(None, "dev"), ("", "dev"), ("prod", "prod")])
def test_a_default_stands_in_for_an_unset_or_empty_variable(write, monkeypatch, value, expected):
    if value is not None:
        monkeypatch.setenv("ENV", value)
    config = load(write("extends: ../base.yaml\nname: houses-${ENV:-dev}"))
    assert (config.name, config.database.name) == (f"houses-{expected}", f"{expected}.duckdb")
    assert config.variables.hide("dev and prod") == f"dev and {'${ENV}' if value else 'prod'}"


@pytest.mark.parametrize(
    ("base", "own", "message"),
    [
        (BASE + "refit: somtimes", "", r"^base\.yaml:10: refit \(for team/p.yaml\): "),
        (
            BASE.replace("folds: 3", "folds: 1"),
            "evaluate: {model: knn}",
            r"^base\.yaml:7: evaluate.folds",
        ),
        (BASE, "checks: [{between: {mni: 0}}]", r"^team/p\.yaml:2: checks"),
        (
            BASE + "extends: team/p.yaml",
            "",
            r"base\.yaml:10: .*circle: p.yaml → base.yaml → p.yaml",
        ),
        (BASE + "extends: lost.yaml", "", r"^base\.yaml:10: extends: cannot read"),
        (BASE + "extends: [a, b]", "", "name one YAML file"),
    ],
)
def test_an_error_names_the_file_that_the_key_came_from(write, base, own, message):
    write(base, "base.yaml")
    with pytest.raises(InputError, match=message):
        load(write(f"extends: ../base.yaml\n{own}"))


def test_plan_checks_many_configs_with_no_database(write, tmp_path):
    condition = {
        "column": "a",
        "min_value": 0,
        "row_condition": "b > 1",
        "condition_parser": "pandas",
    }
    owns = {
        "good": {"checks": [{"expect_column_values_to_be_between": condition}]},
        "misspelt": {"checks": [{"expect_column_values_to_be_uniqe": {"column": "a"}}]},
        "option": {"source_checks": [{"expect_column_values_to_be_unique": {"colum": "a"}}]},
        "syntax": {"source": {"query": "SELEC 1 FRM"}},
        "twin": {"output": "good"},
    }
    paths = [
        write(json.dumps({"extends": "base.yaml", "output": name} | own), f"{name}.yaml")
        for name, own in owns.items()
    ]
    before = sorted(tmp_path.iterdir())
    result = invoke("plan", *paths, "--no-data", "--json")
    statuses = [json.loads(line)["status"] for line in result.stdout.splitlines()]
    assert (result.exit_code, statuses) == (2, ["valid", *["error"] * 4])
    assert "good.yaml has the same output" in result.stderr
    assert invoke("plan", "good.yaml", "--no-data").exit_code == 0
    assert sorted(tmp_path.iterdir()) == before


def test_a_printed_command_stops_in_a_shell_that_lacks_the_runs_variable(write, monkeypatch):
    monkeypatch.setenv("ENV", "prod")
    line = command_line(Request(load(write("extends: ../base.yaml")), watching=True))
    assert "prod" not in line.partition("ducknorm run")[0] and line.endswith("--watch")
    script = f'ducknorm() {{ echo "$ENV"; }}; {line}'
    found = [
        subprocess.run(["/bin/bash", "-c", script], env=env, capture_output=True, text=True).stdout
        for env in ({"ENV": "prod"}, {})
    ]
    assert found == ["prod\n", ""]
