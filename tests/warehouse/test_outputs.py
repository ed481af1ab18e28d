"""Publishing keeps the previous output and what users added, whenever it is stopped."""

import itertools
import os
import shutil
from contextlib import closing

import duckdb
import pytest

from ducknorm import InputError
from ducknorm.warehouse import catalog
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.outputs import Stamp
from ducknorm.warehouse.parquet_output import ParquetOutput
from ducknorm.warehouse.table_output import TableOutput

A, B, C = (Stamp("p", run_id, "run") for run_id in "abc")


class Place:
    """An output of one kind, which is opened afresh for each command."""

    def __init__(self, warehouse, folder, kind):
        self.warehouse, self.kind, self.path = warehouse, kind, folder / "out" / "o.parquet"
        self.sql = warehouse.connection.execute

    def open(self):
        if self.kind == "table":
            entry = catalog.find(self.warehouse.connection, '"s.x".o')
            return TableOutput(self.warehouse, entry, "p", trial=False)
        return ParquetOutput(self.path, self.kind == "parts")

    def stage(self, stamp, values, column="x"):
        output = self.open()
        output.discard()
        pieces = [values[:1], values[1:]] if self.kind == "parts" else [values]
        for sink, piece in zip(output.stage(stamp, len(pieces)), pieces, strict=True):
            sink.write(self.warehouse.connection, f"SELECT unnest({piece}::INT[]) AS {column}")
        return output

    def publish(self, stamp, values, keep=True, column="x"):
        output = self.stage(stamp, values, column)
        output.publish(stamp, keep)
        assert output.existing() == (True, stamp)
        output.discard()

    def state(self):
        output = self.open()
        files = self.path / "*.parquet" if self.path.is_dir() else self.path
        rows = self.sql('FROM "s.x".o' if self.kind == "table" else f"FROM '{files}'").fetchall()
        return [x for (x,) in rows], output.existing()[1], output.previous()

    def drop(self):
        self.sql('DROP TABLE "s.x".o') if self.kind == "table" else self.path.unlink()


@pytest.fixture
def make(tmp_path):
    duckdb.connect(tmp_path / "w.duckdb").close()
    with closing(Warehouse(tmp_path / "w.duckdb", tmp_path, write=True)) as warehouse:
        warehouse.bound_memory(1)
        yield lambda kind, folder="": Place(warehouse, tmp_path / folder, kind)


@pytest.fixture(params=["table", "file", "parts"])
def place(request, make):
    return make(request.param)


@pytest.fixture
def table(make):
    place = make("table")
    place.publish(A, [1, 2])
    return place


def test_the_previous_output_comes_back_once(place):
    for stamp, values in ((A, [1, 2]), (B, [3, 4]), (C, [5, 6])):
        place.publish(stamp, values)
    output = place.open()
    output.start_discarding()
    output.restore_previous()
    assert (output.existing(), output.previous()) == ((True, B), None)
    assert place.state() == ([3, 4], B, None)
    with pytest.raises(InputError, match="no previous output"):
        output.restore_previous()


@pytest.mark.parametrize(("end", "previous"), [([1, 2], A), ([2, 1], B), ([1, 3], B), ([1], B)])
def test_only_a_change_of_values_or_order_replaces_the_previous(place, end, previous):
    start = list(range(2100))
    place.publish(A, [0, 0])
    place.publish(B, [*start, 1, 2])
    place.publish(C, start + end)
    assert place.state() == (start + end, C, previous)


def test_the_previous_goes_when_it_is_not_wanted(place):
    place.publish(A, [1, 2])
    place.publish(B, [3, 4])
    place.publish(C, [3, 4], keep=False)
    assert place.state() == ([3, 4], C, None)
    assert not list(place.path.parent.rglob("*.kept"))


def test_the_previous_outlasts_a_dropped_output(place):
    place.publish(A, [1, 2])
    place.publish(B, [3, 4])
    place.drop()
    place.publish(C, [5, 6])
    assert place.state() == ([5, 6], C, A)
    place.drop()
    place.open().restore_previous()
    assert place.state() == ([1, 2], A, None)


def test_a_table_that_is_not_ours_is_never_dropped(table):
    table.sql('CREATE TABLE "s.x"._ducknorm_previous_o AS SELECT 7')
    with pytest.raises(InputError, match="was not made by ducknorm"):
        table.publish(B, [3, 4])
    table.publish(B, [3, 4], keep=False)
    assert table.sql('FROM "s.x"._ducknorm_previous_o').fetchall() == [(7,)]


ADDITIONS = """ALTER TABLE "s.x".o ADD PRIMARY KEY (x);
    COMMENT ON COLUMN "s.x".o.x IS 'it''s x';
    CREATE UNIQUE INDEX "by x" ON "s.x".o ((x % 10));
    COMMENT ON INDEX "s.x"."by x" IS 'quick'"""


def additions(connection):
    queries = [
        "SELECT sql, comment FROM duckdb_indexes()",
        "SELECT constraint_text FROM duckdb_constraints()",
        "SELECT comment FROM duckdb_columns()",
    ]
    return [sorted(connection.execute(f"{q} WHERE table_name = 'o'").fetchall()) for q in queries]


def test_additions_survive_publishing_restoring_and_a_kill(table, tmp_path):
    table.sql(ADDITIONS)
    expected = additions(table.warehouse.connection)
    steps = [
        (lambda: table.publish(B, [3, 4]), 3),
        (lambda: table.open().restore_previous(), 1),
        (lambda: table.publish(B, [3, 4]), 3),
        (lambda: table.publish(C, [5, 6]), 5),
        (lambda: table.open().restore_previous(), 3),
        (lambda: table.publish(C, [7, 8], keep=False), 7),
    ]
    for i, (step, first) in enumerate(steps):
        step()
        assert additions(table.warehouse.connection) == expected
        killed = tmp_path / f"killed-{i}"
        killed.mkdir()
        for file in tmp_path.glob("w.duckdb*"):
            shutil.copy(file, killed)
        with duckdb.connect(killed / "w.duckdb") as replayed:
            assert additions(replayed) == expected
            assert replayed.execute(f'FROM "s.x".o WHERE x = {first}').fetchall() == [(first,)]
            with pytest.raises(duckdb.ConstraintException):
                replayed.execute(f'INSERT INTO "s.x".o VALUES ({first + 10})')


@pytest.mark.parametrize(
    ("values", "column", "cause"),
    [([3, 3], "x", "PRIMARY KEY"), ([3, 13], "x", "index 'by x'"), ([3, 4], "y", '"x"')],
)
def test_an_addition_that_cannot_hold_changes_nothing(table, values, column, cause):
    table.publish(B, [5, 6])
    table.sql(ADDITIONS)
    expected = additions(table.warehouse.connection)
    with pytest.raises(InputError, match=f"cannot keep.*{cause}.*Nothing was changed"):
        table.publish(C, values, column=column)
    assert table.state() == ([5, 6], B, A)
    assert additions(table.warehouse.connection) == expected


def test_a_foreign_key_to_the_output_is_named(table):
    table.sql('ALTER TABLE "s.x".o ADD PRIMARY KEY (x)')
    table.sql('CREATE TABLE "s.x".child (x INT REFERENCES "s.x".o (x))')
    with pytest.raises(InputError, match="foreign key"):
        table.publish(B, [3, 4])
    assert table.state() == ([1, 2], A, None)


def test_the_users_comment_stays_beside_the_stamp(table):
    def comment():
        return table.open().entry.comment

    assert comment() == (
        '{"ducknorm": 2, "pipeline": "p", "run_id": "a", "command": "run", "rows": 0, '
        '"source_digest": null}'
    )
    table.sql("""COMMENT ON TABLE "s.x".o IS 'Ann''s {"ducknorm"'""")
    assert table.open().existing() == (True, None) and table.open().replaceable
    table.publish(B, [3, 4])
    assert table.open().previous() is None
    table.publish(C, [5, 6])
    table.open().restore_previous()
    assert comment() == f"""Ann's {{"ducknorm"\n\n{B}"""
    assert Stamp.read(f"before {A} after") == A


def test_a_view_or_a_real_folder_is_not_replaceable(make):
    view, folder = make("table"), make("file")
    view.sql('CREATE SCHEMA "s.x"; CREATE VIEW "s.x".o AS SELECT 1')
    folder.path.mkdir(parents=True)
    for place in (view, folder):
        assert not place.open().replaceable
        with pytest.raises(InputError, match="never replaced"):
            place.publish(A, [1, 2])


KINDS = list(itertools.product(["file", "parts"], repeat=2))


@pytest.mark.parametrize(("before", "after"), KINDS)
def test_a_private_file_stays_private_and_out_of_globs(make, before, after):
    place = make(before)
    place.publish(A, [1, 2])
    place.path.chmod(0o700 if before == "parts" else 0o600)

    def exposed():
        files = [file for file in place.path.parent.rglob("*") if file.is_file()]
        return [f for f in files if f.stat().st_mode & 0o044 and f.parent.stat().st_mode & 0o011]

    place.kind = after
    output = place.stage(B, [3, 4])
    assert not exposed()
    output.publish(B, keep_previous=True)
    assert not exposed()
    place.open().discard()
    assert place.sql(f"SELECT min(x) FROM '{place.path.parent}/**/*.parquet'").fetchall() == [(3,)]
    place.open().restore_previous()
    assert not exposed() and place.state() == ([1, 2], A, None)


@pytest.mark.parametrize(("before", "after"), KINDS)
def test_the_users_link_is_written_through(make, before, after):
    place, real = make(before), make(before, "real")
    place.path.parent.mkdir()
    place.path.symlink_to("../real/out/o.parquet")
    place.publish(A, [1, 2])
    place.kind = after
    place.publish(B, [3, 4])
    assert real.state() == ([3, 4], B, A)
    place.open().restore_previous()
    assert real.state() == ([1, 2], A, None)
    assert os.readlink(place.path) == "../real/out/o.parquet"


class Killed(BaseException):
    pass


def kill_at(patch, step):
    """Make the file operation number `step` fail, and every one after it."""
    calls = itertools.count()

    def failing(operation):
        def call(*arguments, **options):
            if next(calls) >= step:
                raise Killed
            return operation(*arguments, **options)

        return call

    for each in ("replace", "link", "symlink", "mkdir", "rmdir", "unlink", "chmod", "fsync"):
        patch.setattr(os, each, failing(getattr(os, each)))


@pytest.mark.parametrize(("before", "after"), KINDS)
@pytest.mark.parametrize(
    ("action", "done"),
    [
        ("keep", ([5, 6], C, B)),
        ("same", ([3, 4], C, A)),
        ("drop", ([5, 6], C, None)),
        ("restore", ([1, 2], A, None)),
    ],
)
def test_a_kill_at_each_file_operation(make, monkeypatch, before, after, action, done):
    for step in itertools.count():
        place = make(after, str(step))
        place.publish(A, [1, 2])
        place.kind = before
        place.publish(B, [3, 4])
        place.kind = after
        output = place.open() if action == "restore" else place.stage(C, done[0])
        with monkeypatch.context() as patch:
            kill_at(patch, step)
            try:
                if action == "restore":
                    output.restore_previous()
                else:
                    output.publish(C, keep_previous=action != "drop")
                output.discard()
                break
            except Killed:
                pass
        state = place.state()
        assert state in (([3, 4], B, A), done)
        place.open().discard()
        assert place.state() == state
        left = list(place.path.parent.glob(".*/*"))
        assert len(left) == place.path.is_symlink() + bool(state[2])
        if state[2]:
            place.open().restore_previous()
            assert place.state() == ({A: [1, 2], B: [3, 4]}[state[2]], state[2], None)
    assert step > 2 and place.state() == done


def test_a_stamp_of_format_1_is_read():
    written = '{"ducknorm": 1, "pipeline": "p", "run_id": "a", "command": "run"}'
    assert Stamp.read(written) == Stamp("p", "a", "run", 0, None)
