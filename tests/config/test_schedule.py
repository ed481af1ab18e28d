"""Schedules mean the same to us and to Prefect, and a name is the same however it is encoded."""

import subprocess
import sys

import pytest

from ducknorm import InputError
from ducknorm.config.load import load


@pytest.fixture
def loaded(tmp_path):
    def load_with(line, stem="p"):
        path = tmp_path / f"{stem}.yaml"
        path.write_text(f"database: w.duckdb\nsource: t\n{line}\n", encoding="utf-8")
        return load(path)

    return load_with


@pytest.mark.parametrize("cron", ["0 6 * * *", "@daily", "0 6 L * *", "0 6 * mar thu#2"])
def test_prefect_accepts_the_crons_that_we_do(loaded, cron):
    from prefect.client.schemas.schedules import CronSchedule

    assert CronSchedule(cron=loaded(f"schedule: {{cron: '{cron}'}}").settings.schedule.cron)


@pytest.mark.parametrize(
    "cron",
    ["0 0 6 * * *", "0 6 LW * *", "0 6 * *", "@reboot", "H 6 * * *", "R 6 * * *", "0 6 31 2 *"],
)
def test_other_crons_are_refused(loaded, cron):
    with pytest.raises(InputError, match=r"p.yaml:3: schedule.cron: .*five fields"):
        loaded(f"schedule: {{cron: '{cron}'}}")


@pytest.mark.parametrize(
    ("interval", "seconds"),
    [(90, 90), ("'90'", 90), ("15 mins", 900), ("1.5H", 5400), ("1 week", 604800), ("PT1M", 60)],
)
def test_an_interval_has_its_length(loaded, interval, seconds):
    schedule = loaded(f"schedule: {{interval: {interval}}}").settings.schedule
    assert schedule.interval.total_seconds() == seconds


@pytest.mark.parametrize("interval", ["1 month", "1mo", "1M", "P1M", "1 year", "500ms", "true"])
def test_an_interval_of_no_fixed_or_known_length_is_refused(loaded, interval):
    with pytest.raises(InputError, match=r"schedule.interval: .*use cron"):
        loaded(f"schedule: {{interval: {interval}}}")


def test_checking_a_schedule_loads_no_prefect(loaded):
    path = loaded("schedule: {cron: '0 6 * * *'}").path
    script = "import sys; from ducknorm.config.load import load; load(sys.argv[1]); "
    script += "assert 'prefect' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_a_combining_accent_gives_the_same_name(loaded):
    composed, combining = "caf\u00e9", "cafe\u0301"
    assert loaded(f"name: {combining}").name == loaded("", stem=combining).name == composed
    assert loaded(f"name: {combining}").digest() == loaded(f"name: {composed}").digest()
    assert loaded("name: हिंदी").name == "हिंदी"
