"""`init` opens a source as `plan` does, and writes a config that `plan` accepts."""

import numpy as np
import pytest

from ducknorm.commands.apply import apply_request
from ducknorm.config.load import load
from tests.project import houses, invoke

FRAME = houses(120)[["area", "income"]]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def started(*arguments):
    result = invoke("init", *arguments, "-o", "p.yaml")
    assert result.exit_code == 0, result.stderr
    assert invoke("plan", "p.yaml").exit_code == 0
    return load("p.yaml").settings


@pytest.mark.parametrize(
    ("name", "content", "cause", "option"),
    [
        ("a.csv", FRAME.to_csv(index=False, header=False), "header: false", "header=false"),
        ("a.csv", FRAME.to_csv(index=False, header=[2019, 2020]), "header: true", "header=true"),
        ("a.data", FRAME.to_csv(index=False), "format: csv", "format=csv"),
        ("a.csv", FRAME.to_csv(index=False) + "***,1\n", "nullstr", "nullstr=***"),
    ],
    ids=range(4),
)
def test_a_refusal_names_an_option_that_init_takes(tmp_path, name, content, cause, option):
    (tmp_path / name).write_text(content)
    refused = invoke("init", name)
    said = " ".join(refused.stderr.split())
    assert refused.exit_code == 2 and cause in said and "--option" in said
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert not started(name, "--option", option).keep


def test_a_spreadsheet_is_not_taken_for_a_database(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(b"PK\x03\x04")
    assert "save the sheet as CSV" in " ".join(invoke("init", "a.xlsx").stderr.split())


@pytest.mark.parametrize("data", ["raw", "raw/*/*.parquet"])
def test_what_is_no_measure_is_kept(data):
    i = np.arange(120)
    frame = FRAME.assign(
        batch=100 + i % 2, year=2000.0 + i % 20, grade=i % 4 + 1, fold=i % 5, visits=i % 40
    ).assign(split=np.where(i % 3, "train", "test"))
    frame[i != 7].to_parquet("raw", partition_cols=["batch"], index=True)
    settings = started(data)
    assert set(settings.keep) == {"batch", "year", "grade", "fold", "__index_level_0__"}
    assert settings.fit_where == "split = 'train'"


def test_apply_takes_a_folder_with_the_options_of_the_pipeline(tmp_path):
    (tmp_path / "new").mkdir()
    for name in ("a.csv", "new/b.csv"):
        FRAME.to_csv(name, index=False, header=False)
    started("a.csv", "--option", "header=false")
    request = apply_request(tmp_path / "p.yaml", "new", "b.parquet", None, False, False)
    source = request.config.settings.source
    assert (source.file, source.options) == (str(tmp_path / "new"), {"header": False})


def test_help_shows_flags_without_a_value():
    shown = invoke("run", "--help").stdout
    assert "--force" in shown and "<bool>" not in shown
