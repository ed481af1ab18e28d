"""A table as the output. One transaction publishes it, or puts the previous one back."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import duckdb

from ducknorm.errors import InputError
from ducknorm.transforms.sql.quoting import name, text
from ducknorm.warehouse import catalog, comparing
from ducknorm.warehouse.connection import Warehouse, blaming, transaction
from ducknorm.warehouse.outputs import Output, Sink, Stamp
from ducknorm.warehouse.ranges import Ranges
from ducknorm.warehouse.table_additions import Additions

# Of a growing table. Hashing more would find more edits, and make a batch's cost grow with history.
_MOST_HASHED_VALUES = 20_000_000


class TableOutput(Output):
    def __init__(
        self,
        warehouse: Warehouse,
        entry: catalog.Entry,
        pipeline: str,
        trial: bool,
        grows: bool = False,
    ) -> None:
        self.warehouse = warehouse
        self.connection = warehouse.connection
        self.entry = entry
        self.label = str(entry)
        self.trial = trial
        self.grows = grows
        self._prefix = f"{catalog.STAGING_PREFIX}{pipeline}/"
        beside = name(entry.catalog, entry.schema, self._prefix + entry.table)
        self._staging = warehouse.scratch_table("trial") if trial else beside
        self._schema = name(entry.catalog, entry.schema)
        self._made_schema = False

    @property
    def replaceable(self) -> bool:
        return self._published().kind != "view"

    def existing(self) -> tuple[bool, Stamp | None]:
        published = self._published()
        return published.kind is not None, _stamp_of(published)

    def previous(self) -> Stamp | None:
        stamp = _stamp_of(self._kept())
        return None if stamp and stamp.only and not _stamp_of(self._published()) else stamp

    def stage(self, stamp: Stamp, parts: int, replacing: Ranges | None = None) -> list[Sink]:
        self.replacing = replacing
        if replacing:
            self._staging = self.warehouse.uncompressed_table("batch")
        has_schema = catalog.has_schema(self.connection, self.entry.catalog, self.entry.schema)
        if not self.trial and not has_schema:
            self.connection.execute(f"CREATE SCHEMA {self._schema}")
            self._made_schema = True
        return [Sink(f"CREATE OR REPLACE TABLE {self._staging} AS")]

    def staged(self) -> str:
        return self._staging

    def published(self) -> str:
        return self.entry.sql

    def fingerprint(self, staged: bool) -> str:
        relation = self.to_be_published() if staged else self.entry.sql
        types = catalog.column_types(self.connection, relation)
        shape = f"hash({text(json.dumps(types))})"
        rows = self.warehouse.value(f"SELECT count(*) FROM {relation}") if self.grows else 0
        if rows * len(types) > _MOST_HASHED_VALUES:
            return str(self.warehouse.value(f"SELECT {shape}") + rows)
        row = f"hash({catalog.row_hash(self.connection, relation)})"
        return str(self.warehouse.value(f"SELECT sum({row}) + {shape} FROM {relation}"))

    def publish(self, stamp: Stamp, keep_previous: bool = False) -> None:
        self._require_replaceable()
        published, kept = self._published(), self._kept()
        kept_stamp = _stamp_of(kept)
        if keep_previous and kept.kind and not kept_stamp:
            raise InputError(
                f"{kept} was not made by ducknorm, which needs that name for the previous "
                f"{self.label}. Rename it, or drop it yourself."
            )
        if self.replacing:
            return self._publish_batch(stamp, self.replacing, keep_previous)
        # The rows that a batch replaced mean nothing without the table that they came from.
        outlasts = not published.kind and not (kept_stamp and kept_stamp.only)
        kept_stays = keep_previous and (outlasts or self._changes_nothing())
        with self._replacing(published, self._staging, stamp.beside(published.comment)):
            if not kept_stays and _stamp_of(kept):
                self.connection.execute(f"DROP TABLE {kept.sql}")
            if not kept_stays and keep_previous and _stamp_of(published):
                self.connection.execute(f"ALTER TABLE {published.sql} RENAME TO {name(kept.table)}")
            else:
                self.connection.execute(f"DROP TABLE IF EXISTS {published.sql}")
        self._made_schema = False

    def _publish_batch(self, stamp: Stamp, ranges: Ranges, keep_previous: bool) -> None:
        published, kept = self._published(), self._kept()
        replaced, earlier = ranges.inside(published.sql), _stamp_of(published)
        assert earlier is not None
        kept_stays = keep_previous and comparing.are_identical(
            self.connection, self._staging, replaced
        )
        with self._exchanging(published, ranges, self._staging, stamp):
            if not kept_stays and _stamp_of(kept):
                self.connection.execute(f"DROP TABLE {kept.sql}")
            if not kept_stays and keep_previous:
                self.connection.execute(f"CREATE TABLE {kept.sql} AS FROM {replaced}")
                comment = text(str(replace(earlier, only=ranges)))
                self.connection.execute(f"COMMENT ON TABLE {kept.sql} IS {comment}")

    @contextmanager
    def _exchanging(
        self, published: catalog.Entry, ranges: Ranges, rows: str, stamp: Stamp
    ) -> Iterator[None]:
        """Move a table's rows into the output's ranges, in one transaction with the block."""
        execute = self.connection.execute
        remedy = "Nothing was changed. Mend the source, or drop the constraint that refuses them."
        with (
            blaming(f"{self.label} cannot take the rows", remedy),
            self.warehouse.unbounded_memory(),
            transaction(self.connection),
        ):
            yield
            execute(f"DELETE FROM {published.sql} WHERE {ranges.sql}")
            execute(f"INSERT INTO {published.sql} FROM {rows}")
            if rows != self._staging:
                execute(f"DROP TABLE {rows}")
            execute(f"COMMENT ON TABLE {published.sql} IS {text(stamp.beside(published.comment))}")

    def restore_previous(self) -> None:
        self._require_replaceable()
        stamp = self._require_previous()
        published, kept = self._published(), self._kept()
        if stamp.only:
            with self._exchanging(published, stamp.only, kept.sql, replace(stamp, only=None)):
                return
        comment = stamp.beside(published.comment if published.kind else kept.comment)
        with self._replacing(published, kept.sql, comment):
            Additions.of(self.connection, kept).drop_indexes(self.connection, kept)
            self.connection.execute(f"DROP TABLE IF EXISTS {published.sql}")

    def discard(self) -> None:
        for entry in [] if self.trial else catalog.entries(self.connection):
            if entry.table.startswith(self._prefix):
                self.connection.execute(f"DROP TABLE {entry.sql}")
        if self._made_schema:
            self.connection.execute(f"DROP SCHEMA {self._schema}")
            self._made_schema = False

    @contextmanager
    def _replacing(self, published: catalog.Entry, successor: str, comment: str) -> Iterator[None]:
        """Give `successor` the output's name and additions, once the block has freed that name."""
        connection = self.connection
        additions = Additions.of(connection, published)
        try:
            with self.warehouse.unbounded_memory(), transaction(connection):
                additions.drop_indexes(connection, published)
                yield
                connection.execute(f"ALTER TABLE {successor} RENAME TO {name(published.table)}")
                connection.execute(f"COMMENT ON TABLE {published.sql} IS {text(comment)}")
                additions.add_to(connection, published)
        except (duckdb.DependencyException, duckdb.CatalogException):
            remedy = "Nothing was changed. Drop what depends on it, such as a foreign key."
            with blaming(f"{self.label} cannot be replaced", remedy):
                raise

    def _changes_nothing(self) -> bool:
        """Tell whether the staged rows are the published ones."""
        exists = self._published().kind is not None
        return exists and comparing.are_identical(self.connection, self._staging, self.entry.sql)

    def _published(self) -> catalog.Entry:
        return catalog.current(self.connection, self.entry)

    def _kept(self) -> catalog.Entry:
        table = catalog.PREVIOUS_PREFIX + self.entry.table
        entry = catalog.Entry(self.entry.catalog, self.entry.schema, table)
        return catalog.current(self.connection, entry)


def _stamp_of(entry: catalog.Entry) -> Stamp | None:
    return Stamp.read(entry.comment) if entry.kind == "table" else None
