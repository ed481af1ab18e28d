"""Whole runs on files."""

import pandas as pd
import pytest

from ducknorm import InputError
from tests.project import houses, invoke


def test_an_output_that_the_glob_would_read_next_time_is_refused(project):
    houses().to_parquet(project.folder / "a.parquet")
    with pytest.raises(InputError, match="among the source's files"):
        project.configure(
            database=None, source={"file": "*.parquet"}, output={"file": "b.parquet"}
        ).run()


def test_init_on_an_untidy_csv_writes_a_config_that_runs(project):
    frame = houses().assign(
        ticket=["A/5", *map(str, range(599))], postal=[f"{i:05}" for i in range(600)]
    )
    (project.folder / "my data.csv").write_text(
        "Report\n" + frame.to_csv(sep=";", decimal=",", index=False)
    )
    config = project.folder / "mine.yaml"
    command = ("init", project.folder / "my data.csv", "-o", config)
    assert "'ticket' looks numeric" in invoke(*command).stderr and not config.exists()
    assert invoke(*command, "--keep", "ticket").exit_code == 0
    assert invoke("run", config).exit_code == 0
    out = pd.read_parquet(project.folder / "my data_normalized.parquet")
    assert list(out.postal) == list(frame.postal) and out.ticket[0] == "A/5"
    assert out.area.std(ddof=0) == pytest.approx(1)


def test_a_fitted_column_stays_a_measure_whatever_new_rows_look_like(project):
    houses().to_csv(project.folder / "a.csv", index=False)
    project.configure(database=None, source={"file": "a.csv"}, output={"file": "a.parquet"}).run()
    new, out = project.folder / "b.csv", project.folder / "b.parquet"
    new.write_text("id;region;area;income;age;price\n1;NA;NA;+22026,5;07;1\n")
    result = project.cli("apply", "--source", new, "--output", out, "--accept")
    assert result.exit_code == 0, result.stderr
    (row,) = pd.read_parquet(out).itertuples()
    known = houses()
    assert row.region == "NA" and pd.isna(row.area)
    assert row.income == pytest.approx((22026.5 - known.income.mean()) / known.income.std(ddof=0))
    assert row.age == pytest.approx((7 - known.age.mean()) / known.age.std(ddof=0))


def test_a_date_column_that_turns_into_text_warns_and_sql_over_csv_is_refused(project):
    folder = project.folder / "in"
    folder.mkdir()
    houses().assign(day="2024-06-30").to_csv(folder / "a.csv", index=False)
    project.configure(database=None, source={"file": "in"}, output={"file": "o.parquet"}).run()
    houses().assign(day="01/07/2024").head(5).to_csv(folder / "b.csv", index=False)
    warned = [check for check in project.run()["checks"] if check["column"] == "day"]
    assert [(check["passed"], check["severity"]) for check in warned] == [(False, "warning")]
    assert "cannot read the folder" in project.cli("export").stderr
    assert "would not read a.csv" in project.cli("export", "--source", folder / "a.csv").stderr
