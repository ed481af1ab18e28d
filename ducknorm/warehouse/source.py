"""A pipeline's source as one snapshot that every pass reads in the same order."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ducknorm.errors import DucknormError, InputError, suggest
from ducknorm.transforms.recipe import Kind
from ducknorm.transforms.sql.quoting import PREFIX, name
from ducknorm.warehouse import catalog, files
from ducknorm.warehouse.conditions import condition_sql, is_row_local
from ducknorm.warehouse.connection import Warehouse, blaming, interruptibly, one_select
from ducknorm.warehouse.feedback import refusing_own_output
from ducknorm.warehouse.file_reader import read_files
from ducknorm.warehouse.partitions import Partitions
from ducknorm.warehouse.source_spec import SourceSpec

_LEARN_FLAG = f"{PREFIX}learn"


@dataclass(frozen=True)
class Snapshot:
    relation: str
    """SQL for a FROM clause."""
    label: str
    types: dict[str, str]
    rows: int
    row_hash: str
    """SQL for a hash of a row's values. It names only columns."""
    keys: frozenset[str] = frozenset()
    """Declared keys, partition keys and stored indexes. They are normalized only if named."""
    learn_where: str | None = None
    """SQL for whether the fit learns from a row."""
    parquet: dict[Path, tuple[int, int]] = field(default_factory=dict)
    """Files that are read in place, with the size and time that they had."""
    partitions: Partitions = field(default_factory=dict)
    is_steady: bool = True
    """Whether every pass would read the same rows, quickly. If not, `settled` copies them."""
    where: str | None = None
    """SQL for which of the source's rows these are, unless they are all."""

    def absent_sql(self, path: Path, column: str) -> str:
        """Return SQL for a column that a file does not store: its partition key, or NULL."""
        return self.partitions.get(path, {}).get(column, "NULL")

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {column: catalog.kind_of(kind) for column, kind in self.types.items()}

    @property
    def is_split_stored(self) -> bool:
        """Whether `fit_where` depends on more than the rows, and so was evaluated only once."""
        return self.learn_where == name(_LEARN_FLAG)

    def confirm_unchanged(self) -> None:
        for path, seen in self.parquet.items():
            if not path.exists() or _signature(path) != seen:
                raise DucknormError(
                    f"{path} changed while it was being read. Nothing was published; run again."
                )


def glance(warehouse: Warehouse, spec: SourceSpec) -> Snapshot:
    """Find the source and its columns. Its rows are neither counted nor copied."""
    connection = warehouse.connection
    keys: frozenset[str] = frozenset()
    signatures = {}
    partitions: Partitions = {}
    with blaming(spec.locate("source"), "Correct the source."):
        warehouse.set(file_search_path=str(spec.folder))
        if spec.table:
            entry = _existing(warehouse, spec, spec.table)
            keys = catalog.declared_keys(connection, entry)
            label, relation, in_place = str(entry), entry.sql, entry.kind == "table"
        elif spec.query:
            query = one_select(connection, spec.query)
            label, relation, in_place = "the query", f"({query}\n)", False
        else:
            label = spec.file or ""
            opened = read_files(warehouse, spec)
            relation, in_place = opened.relation, opened.in_place
            keys, partitions = opened.keys, opened.partitions
            signatures = {path: _signature(path) for path in partitions if in_place}
        types = catalog.column_types(connection, relation)
        row_hash = catalog.row_hash(connection, relation)
    found = Snapshot(relation, label, types, 0, row_hash, keys, is_steady=in_place)
    return replace(found, parquet=signatures, partitions=partitions)


def settled(
    warehouse: Warehouse, spec: SourceSpec, snapshot: Snapshot, where: str | None = None
) -> Snapshot:
    """Return a glanced source's rows, or those that meet `where`, ready for the passes."""
    relation = f"(FROM {snapshot.relation} WHERE {where})" if where else snapshot.relation
    with blaming(spec.locate("source"), "Correct the source."):
        if not snapshot.is_steady:
            with refusing_own_output(warehouse, spec, snapshot.label, f"FROM {relation}"):
                relation = _materialized(
                    warehouse, f"FROM {relation}", "part" if where else "source"
                )
            types = catalog.column_types(warehouse.connection, relation)
            snapshot = replace(
                snapshot, types=types, row_hash=catalog.row_hash(warehouse.connection, relation)
            )
        rows = warehouse.value(f"SELECT count(*) FROM {relation}")
    if not rows:
        raise InputError(
            f"{spec.locate('source')}: {snapshot.label} has no rows: it is empty. Load it first."
        )
    return replace(snapshot, relation=relation, rows=rows, is_steady=True, where=where)


def with_fit_where(
    warehouse: Warehouse, spec: SourceSpec, snapshot: Snapshot, written: str
) -> Snapshot:
    """Mark the rows to learn from. A condition that could change is evaluated once, and stored."""
    place = spec.locate("fit_where")
    with blaming(place, "Write a SQL condition on the source's columns."):
        condition = condition_sql(written)
        if not is_row_local(warehouse.connection, condition, snapshot.types):
            row, flag = f"{PREFIX}row", _LEARN_FLAG
            numbered = f"(SELECT *, row_number() OVER () AS {row} FROM {snapshot.relation})"
            query = (
                f"SELECT * EXCLUDE ({row}), {condition} AS {flag} FROM {numbered} ORDER BY {row}"
            )
            if spec.on_dask:
                catalog.column_types(warehouse.connection, f"({query})")  # a typo is named first
                raise InputError(
                    f"{place}: on Dask this can only use a row's own values. For a random split, "
                    "write hash(id) % 10 < 8."
                )
            snapshot = replace(snapshot, relation=_materialized(warehouse, query, "split"))
            condition = name(flag)
        if not warehouse.value(f"SELECT bool_or({condition}) FROM {snapshot.relation}"):
            problem = "this picks no rows, so there is nothing to learn from. Widen it."
            raise InputError(f"{place}: {problem}")
    return replace(snapshot, learn_where=condition)


def _existing(warehouse: Warehouse, spec: SourceSpec, written: str) -> catalog.Entry:
    entry = catalog.find(warehouse.connection, written)
    if entry.kind is None:
        offered = [e for e in catalog.entries(warehouse.connection) if not catalog.is_ours(e)]
        known = [str(each).removeprefix("main.") for each in offered]
        is_file = files.is_data_file(written)
        hint = "For a file, write {file: path}." if is_file else suggest(written, known)
        raise InputError(f"{spec.locate('source')}: there is no table or view {written!r}. {hint}")
    return entry


def _materialized(warehouse: Warehouse, query: str, table: str = "source") -> str:
    relation = warehouse.scratch_table(table)
    connection, create = warehouse.connection, f"CREATE OR REPLACE TABLE {relation} AS {query}"
    interruptibly(connection, lambda: connection.execute(create))
    return relation


def _signature(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
