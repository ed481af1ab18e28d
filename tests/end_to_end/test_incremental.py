"""Growing tables: only the new rows are processed, and no row is lost or doubled."""

import json
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest

from ducknorm import InputError, TableNormalizer
from tests.project import failed, houses

FIRST = pd.Timestamp("2024-01-01")
A_DAY = 120


def days(numbers, rows=A_DAY, first_id=None):
    frames = []
    for number in numbers:
        start = number * 1000 if first_id is None else first_id
        frame = houses(rows, seed=start).assign(id=start + np.arange(rows))
        frames.append(frame.assign(sold=FIRST + pd.Timedelta(days=number, hours=9)))
    return pd.concat(frames, ignore_index=True)


class Growing:
    def __init__(self, project, to_file=False, **settings):
        self.project, self.file = project, project.folder / "out.parquet" if to_file else None
        self.settings = {"incremental": {"column": "sold", "lookback": "1d"}} | settings
        self.settings |= {"output": {"file": "out.parquet"}} if to_file else {}
        project.load("houses", days(range(10)))
        self.configure()

    def configure(self, **settings):
        self.project.configure(**self.settings | settings)

    def run(self, **options):
        return self.project.run(**options)

    def output(self):
        rows = (
            duckdb.sql(f"FROM '{self.file}/*.parquet'").df() if self.file else self.project.table()
        )
        return rows.sort_values("id", ignore_index=True)

    def assert_is_the_fit_of(self, source=None):
        source = self.project.table("houses") if source is None else source
        path = self.project.folder / "fit.json"
        path.write_text(self.project.cli("export", "--format", "json").stdout)
        expected = TableNormalizer.load(path).transform(source.sort_values("id", ignore_index=True))
        pd.testing.assert_frame_equal(self.output(), expected, check_dtype=False, check_exact=True)


@pytest.mark.filterwarnings("ignore::ducknorm.DucknormWarning")
@pytest.mark.parametrize(("to_file", "seed"), [(False, 0), (True, 1)])
def test_after_any_sequence_the_output_is_the_fit_applied_to_the_source(project, to_file, seed):
    growing, rng = Growing(project, to_file, normalize="quantile"), np.random.default_rng(seed)
    assert growing.run()["batch"] is None
    today = 10
    events = ["append", "late", "delete", "reject", "rollback", "null", "future", "recent edit"]
    for step, event in enumerate(rng.permutation(events)):
        before, new_id = growing.output(), 100_000 + 10 * step
        if event == "reject":
            project.append(days([today]).assign(area=lambda frame: frame.area * 100))
            project.append(days(range(today + 1, today + 25)))
            rejected = growing.run()
            (detail,) = [
                c["detail"]
                for c in rejected["checks"]
                if not c["passed"] and c["severity"] == "error"
            ]
            assert f"for 2024-{(FIRST + pd.Timedelta(days=today)):%m-%d}" in detail
            pd.testing.assert_frame_equal(growing.output(), before)
            project.sql(f"UPDATE houses SET area = area / 100 WHERE id // 1000 = {today}")
            today += 25
        elif event == "delete":
            project.sql(f"DELETE FROM houses WHERE id % 7 = 0 AND id // 1000 IN (3, {today - 1})")
        elif event == "recent edit":
            project.sql(f"UPDATE houses SET age = age + 1 WHERE id // 1000 = {today - 1}")
        elif event in ("late", "null", "future"):
            row = days([{"future": 80_000}.get(event, int(rng.integers(1, 8)))], 2, new_id)
            project.append(row.assign(sold=pd.NaT) if event == "null" else row)
        if event in ("append", "rollback") or (event != "reject" and rng.random() < 0.5):
            project.append(days([today]))
            today += 1
        summary = growing.run()
        assert summary["status"] == "published" and summary["batch"], event
        if event == "rollback":
            assert project.json("rollback")["rows"] == len(before)
            pd.testing.assert_frame_equal(growing.output(), before)
            assert growing.run()["status"] == "unchanged"
            project.append(days([today]))
            today += 1
            summary = growing.run()
        growing.assert_is_the_fit_of()
        assert summary["rows"] == len(growing.output())
    assert growing.run()["status"] == "unchanged"
    assert project.current().version == 1


def test_a_batch_is_recorded_checked_and_undone_by_itself(project):
    unique = {"expect_column_values_to_be_unique": {"column": "id"}}
    growing = Growing(project, source="recent", output="houses_normalized", checks=[unique])
    odd = "region::ENUM('north', 'south', 'east') AS kind, to_json(id) AS j, [age] AS ages"
    project.sql(f"CREATE VIEW recent AS SELECT *, {odd} FROM houses")
    growing.run()
    project.append(pd.concat([days([9], 5, 50_000), days([10])]))
    summary = growing.run()
    assert summary["batch"] | {"range": ""} == {
        **{"column": "sold", "range": "", "rows_written": 365},
        **{"rows_added": 125, "rows_replaced": 240, "rows_removed": 0},
    }
    logged = project.runs()[-1].data
    assert logged.tags["mlflow.runName"] == f"published v1 · batch {logged.params['range']}"
    assert logged.params["range"] == "sold from 2024-01-09 09:00:00"
    assert (logged.metrics["rows"], logged.metrics["r2_rows"]) == (1325, 365)
    statistics = json.loads(project.artifact(summary["run_id"], "guard_statistics.json"))
    assert statistics["data"][0][:2] == ["area", 125]
    assert project.sql("SELECT count(*) FROM _ducknorm_previous_houses_normalized") == [(240,)]
    assert growing.run()["status"] == "unchanged"

    project.append(days([11], first_id=0))
    assert ("id", "expect_column_values_to_be_unique", "error") in failed(growing.run())
    project.sql("DELETE FROM houses WHERE sold > '2024-01-12'")
    project.sql("INSERT INTO houses FROM houses WHERE sold > '2024-01-11'")
    assert (None, "guard.duplicates", "error") in failed(growing.run())


def test_expired_rows_outlast_edits_and_stop_a_rebuild(project):
    growing = Growing(project)
    growing.run()
    project.append(days([10]))
    whole = project.table("houses")
    project.sql("DELETE FROM houses WHERE sold < '2024-01-03'")
    project.sql("UPDATE houses_normalized SET area = 0 WHERE id = 5001")
    assert "had been edited" in str(growing.run()["notes"])
    growing.assert_is_the_fit_of(whole)
    growing.configure(incremental=None)
    assert (None, "guard.rows", "error") in failed(growing.run())
    growing.configure()
    assert (None, "guard.rows", "error") in failed(growing.run(refit=True))
    assert growing.run(refit=True, accept=True)["rows"] == 9 * A_DAY


def test_a_changed_schema_or_a_dropped_output_rebuilds_under_the_same_fit(project):
    growing = Growing(project)
    growing.configure(incremental=None)
    growing.run()
    growing.configure()
    for change in ("SELECT 1", "ALTER TABLE houses ADD note TEXT", "DROP TABLE houses_normalized"):
        project.sql(change)
        summary = growing.run()
        assert (summary["status"], summary["batch"]) == ("published", None)
        growing.assert_is_the_fit_of()
    assert project.current().version == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"incremental": "region"}, "must be a date, timestamp, number or partition key"),
        ({"incremental": "sould"}, "Did you mean 'sold'"),
        ({"incremental": {"column": "sold", "lookback": 3}}, "such as 3d"),
        ({"incremental": {"column": "id", "lookback": "3d"}}, "Write a plain number"),
        ({"incremental": {"column": "sold", "lookback": "1 month"}}, "fixed length of time"),
        ({"incremental": "age", "columns": {"age": "log"}}, "so it passes through"),
        ({"refit": "always"}, "cannot change on every run"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(project, settings, message):
    Growing(project, **settings)
    with pytest.raises(InputError, match=message):
        project.run()


@pytest.mark.parametrize("dask", [None, "local"])
def test_partitioned_files_grow_by_their_key(project, dask):
    def write(numbers):
        for number in numbers:
            folder = project.folder / f"raw/week=w{number:02}"
            folder.mkdir(parents=True, exist_ok=True)
            name = f"{len(list(folder.iterdir()))}.parquet"
            days([number], first_id=len(list(project.folder.glob("raw/*/*"))) * 1000).to_parquet(
                folder / name
            )

    growing = Growing(project, True, source={"file": "raw"}, incremental="week", dask=dask)
    write(range(6))
    growing.run()
    write([2, 6])
    batch = growing.run()["batch"]
    assert (batch["range"], batch["rows_added"]) == ("w02, from w05", 2 * A_DAY)
    growing.assert_is_the_fit_of(duckdb.sql(f"FROM '{project.folder}/raw/*/*.parquet'").df())


def test_on_drift_adds_batches_until_one_drifts_and_then_rebuilds(project):
    growing = Growing(project, refit="on_drift")
    growing.run()
    project.append(days([10]))
    assert growing.run()["batch"]["rows_added"] == A_DAY
    project.append(days([11]).assign(age=lambda frame: frame.age + 60))
    assert (growing.run()["batch"], project.current().version) == (None, 2)
    growing.assert_is_the_fit_of()


def test_a_given_fit_adds_batches_with_no_stored_state(project):
    growing = Growing(project, out_of_range="clip")
    growing.run()
    growing.assert_is_the_fit_of()
    growing.configure(fit="fit.json", out_of_range=None)
    growing.run()
    shutil.rmtree(project.state.folder)
    project.append(days([10]))
    assert growing.run()["batch"]["rows_added"] == A_DAY
    growing.assert_is_the_fit_of()
    growing.configure(fit="fit.json", out_of_range="extend")
    assert "its policies" in str(growing.run()["notes"])
