"""A table as the output. One transaction publishes it, or puts the previous one back."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from ducknorm.errors import InputError
from ducknorm.transforms.sql.quoting import name, text
from ducknorm.warehouse import catalog, comparing
from ducknorm.warehouse.connection import Warehouse, blaming, transaction
from ducknorm.warehouse.outputs import Output, Sink, Stamp
from ducknorm.warehouse.table_additions import Additions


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

    @property
    def replaceable(self) -> bool:
        return self._published().kind != "view"

    def existing(self) -> tuple[bool, Stamp | None]:
        published = self._published()
        return published.kind is not None, _stamp_of(published)

    def previous(self) -> Stamp | None:
        return _stamp_of(self._kept())

    def stage(self, stamp: Stamp, parts: int) -> list[Sink]:
        has_schema = catalog.has_schema(self.connection, self.entry.catalog, self.entry.schema)
        if not self.trial and not has_schema:
            self.connection.execute(f"CREATE SCHEMA {self._schema}")
            self._made_schema = True
        return [Sink(f"CREATE OR REPLACE TABLE {self._staging} AS")]

    def staged(self) -> str:
        return self._staging

    def fingerprint(self, staged: bool) -> str:
        relation = self._staging if staged else self.entry.sql
        types = catalog.column_types(self.connection, relation)
        shape = f"hash({text(json.dumps(types))})"
        row = f"hash({catalog.row_hash(self.connection, relation)})"
        return str(self.warehouse.value(f"SELECT sum({row}) + {shape} FROM {relation}"))

    def publish(self, stamp: Stamp, keep_previous: bool = False) -> None:
        self._require_replaceable()
        published, kept = self._published(), self._kept()
        if keep_previous and kept.kind and not _stamp_of(kept):
            raise InputError(
                f"{kept} was not made by ducknorm, which needs that name for the previous "
                f"{self.label}. Rename it, or drop it yourself."
            )
        kept_stays = keep_previous and (not published.kind or self._changes_nothing())
        with self._replacing(published, self._staging, stamp.beside(published.comment)):
            if not kept_stays and _stamp_of(kept):
                self.connection.execute(f"DROP TABLE {kept.sql}")
            if not kept_stays and keep_previous and _stamp_of(published):
                self.connection.execute(f"ALTER TABLE {published.sql} RENAME TO {name(kept.table)}")
            else:
                self.connection.execute(f"DROP TABLE IF EXISTS {published.sql}")
        self._made_schema = False

    def restore_previous(self) -> None:
        self._require_replaceable()
        stamp = self._require_previous()
        published, kept = self._published(), self._kept()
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
        return comparing.are_identical(self.connection, self._staging, self.entry.sql)

    def _published(self) -> catalog.Entry:
        return catalog.current(self.connection, self.entry)

    def _kept(self) -> catalog.Entry:
        table = catalog.PREVIOUS_PREFIX + self.entry.table
        entry = catalog.Entry(self.entry.catalog, self.entry.schema, table)
        return catalog.current(self.connection, entry)


def _stamp_of(entry: catalog.Entry) -> Stamp | None:
    return Stamp.read(entry.comment) if entry.kind == "table" else None
