"""Where the result goes. It is staged out of sight, and published in one atomic step."""

import json
import os
import shutil
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ducknorm.transforms.sql.quoting import name, text
from ducknorm.warehouse import catalog
from ducknorm.warehouse.connection import Connection, Warehouse
from ducknorm.warehouse.files import parquet_sql

_KEY = "ducknorm"


@dataclass(frozen=True)
class Stamp:
    """In a table's comment or a file's metadata: the truth about what made it."""

    pipeline: str
    run_id: str
    """The MLflow run, which holds the fit."""
    command: Literal["run", "apply"]

    def __str__(self) -> str:
        return json.dumps({_KEY: 1, **asdict(self)}, ensure_ascii=False)

    @staticmethod
    def read(comment: str | bytes | None) -> "Stamp | None":
        try:
            data = json.loads(comment or "")
            return Stamp(data["pipeline"], data["run_id"], data["command"]) if data[_KEY] else None
        except (ValueError, TypeError, KeyError):
            return None


@dataclass(frozen=True)
class Sink:
    """How one part is written: a statement with a place for its query. Can be sent to a worker."""

    before: str
    after: str = ""
    path: Path | None = None

    def write(self, connection: Connection, query: str) -> None:
        if self.path is None:
            connection.execute(f"{self.before} {query}")
            return
        # A worker that was given up for lost may still be writing this part.
        draft = self.path.with_name(f".{self.path.name}.{os.urandom(6).hex()}.tmp")
        connection.execute(f"{self.before} ({query}) TO {text(str(draft))} {self.after}")
        _flush(draft)
        os.replace(draft, self.path)


class Output(ABC):
    label: str

    @abstractmethod
    def existing(self) -> tuple[bool, Stamp | None]:
        """Return whether there is something at the output, and its stamp."""

    @abstractmethod
    def stage(self, stamp: Stamp, parts: int) -> list[Sink]: ...

    @abstractmethod
    def staged(self) -> str:
        """Return SQL for the staged rows."""

    @abstractmethod
    def fingerprint(self, staged: bool) -> str:
        """Return a text that changes with the staged, or the published, contents."""

    @abstractmethod
    def publish(self, stamp: Stamp) -> None: ...

    @abstractmethod
    def discard(self) -> None:
        """Remove whatever this run, or one that was killed, left staged."""

    def start_discarding(self) -> None:
        """Begin `discard`, which may go on in the background until `stage`."""
        self.discard()


class TableOutput(Output):
    def __init__(
        self, warehouse: Warehouse, entry: catalog.Entry, pipeline: str, trial: bool
    ) -> None:
        self.warehouse = warehouse
        self.connection = warehouse.connection
        self.entry = entry
        self.label = str(entry)
        self.trial = trial
        self._prefix = f"{catalog.STAGING_PREFIX}{pipeline}/"
        beside = name(entry.catalog, entry.schema, self._prefix + entry.table)
        self._staging = warehouse.scratch_table("trial") if trial else beside
        self._schema = name(entry.catalog, entry.schema)
        self._made_schema = False

    def existing(self) -> tuple[bool, Stamp | None]:
        stamp = Stamp.read(self.entry.comment) if self.entry.kind == "table" else None
        return self.entry.kind is not None, stamp

    def stage(self, stamp: Stamp, parts: int) -> list[Sink]:
        known = "FROM duckdb_schemas() WHERE database_name = ? AND lower(schema_name) = lower(?)"
        if not self.trial and not self.warehouse.value(
            known, self.entry.catalog, self.entry.schema
        ):
            self.connection.execute(f"CREATE SCHEMA {self._schema}")
            self._made_schema = True
        return [Sink(f"CREATE OR REPLACE TABLE {self._staging} AS")]

    def staged(self) -> str:
        return self._staging

    def fingerprint(self, staged: bool) -> str:
        relation = self._staging if staged else self.entry.sql
        types = catalog.column_types(self.connection, relation)
        shape = f"hash({text(json.dumps(types))})"
        row = f"hash(hash({', '.join(map(name, types))}))"
        return str(self.warehouse.value(f"SELECT sum({row}) + {shape} FROM {relation}"))

    def publish(self, stamp: Stamp) -> None:
        try:
            self.connection.execute(
                f"""BEGIN;
                DROP TABLE IF EXISTS {self.entry.sql};
                ALTER TABLE {self._staging} RENAME TO {name(self.entry.table)};
                COMMENT ON TABLE {self.entry.sql} IS {text(str(stamp))};
                COMMIT"""
            )
        except BaseException:
            with suppress(duckdb.Error):
                self.connection.execute("ROLLBACK")
            raise
        self._made_schema = False

    def discard(self) -> None:
        for entry in [] if self.trial else catalog.entries(self.connection):
            if entry.table.startswith(self._prefix):
                self.connection.execute(f"DROP TABLE {entry.sql}")
        if self._made_schema:
            self.connection.execute(f"DROP SCHEMA {self._schema}")


class ParquetOutput(Output):
    """One file. From several workers it is instead a link to a folder of parts.

    Either way one rename publishes it.
    """

    def __init__(self, path: Path, in_parts: bool) -> None:
        self.path, self.label, self.in_parts = path, str(path), in_parts
        self._versions = path.with_name(f".{path.name}.ducknorm")
        self._parts: list[Path] = []
        self._previous: Path | None = None
        self._sweeper = ThreadPoolExecutor(1)

    def existing(self) -> tuple[bool, Stamp | None]:
        try:
            metadata = pq.read_metadata(self._published()[0]).metadata or {}
        except (OSError, IndexError, pa.ArrowException):
            metadata = {}
        real_folder = self.path.is_dir() and not self.path.is_symlink()
        return self.path.exists(), None if real_folder else Stamp.read(metadata.get(_KEY.encode()))

    def stage(self, stamp: Stamp, parts: int) -> list[Sink]:
        self._sweeper.shutdown()
        folder = self._versions / stamp.run_id
        folder.mkdir(parents=True)
        # Names differ from run to run, so a reader that listed the old parts cannot open new ones.
        end = "parquet" if self.in_parts else "staged"
        self._parts = [folder / f"part-{i:05}-{stamp.run_id[:8]}.{end}" for i in range(parts)]
        # A small dictionary gives up sooner on normalized values, which seldom repeat.
        options = (
            "(FORMAT parquet, DICTIONARY_SIZE_LIMIT 4096, KV_METADATA "
            f"{{{_KEY}: {text(str(stamp))}}})"
        )
        return [Sink("COPY", options, path) for path in self._parts]

    def staged(self) -> str:
        return parquet_sql(self._parts, {"hive_partitioning": False})

    def fingerprint(self, staged: bool) -> str:
        """Return the size. Parquet is not altered in place, and rewriting it drops the stamp."""
        paths = self._parts if staged else self._published()
        return str(sum(path.stat().st_size for path in paths))

    def publish(self, stamp: Stamp) -> None:
        folder, new = self._parts[0].parent, self._parts[0]
        previous = self.path.resolve() if self.path.is_symlink() else None
        if self.in_parts:
            _flush(folder)
            new = self._versions / "next"
            new.symlink_to(folder.relative_to(self.path.parent))
        os.replace(new, self.path)
        _flush(self.path.parent)
        self._previous = previous

    def start_discarding(self) -> None:
        """Delete in a thread: gigabytes keep the disk busy, and rows can be read meanwhile."""
        self._sweeper.submit(self._sweep)

    def discard(self) -> None:
        self._sweeper.shutdown()
        self._sweep()

    def _sweep(self) -> None:
        """Delete old versions. The one just replaced stays until the next run, for slow readers."""
        spared = {self.path.resolve(), self._previous}
        for leftover in self._versions.iterdir() if self._versions.is_dir() else ():
            if leftover.is_symlink():
                leftover.unlink()
            elif leftover.resolve() not in spared:
                shutil.rmtree(leftover, ignore_errors=True)
        with suppress(OSError):
            self._versions.rmdir()

    def _published(self) -> list[Path]:
        return sorted(self.path.glob("*.parquet")) if self.path.is_dir() else [self.path]


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
