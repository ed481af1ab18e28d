"""A pipeline's source as one snapshot that every pass reads in the same order."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ducknorm.config.config import Config
from ducknorm.errors import DucknormError, InputError, suggest
from ducknorm.transforms.recipe import Kind
from ducknorm.transforms.sql.quoting import PREFIX, name
from ducknorm.warehouse import catalog, files
from ducknorm.warehouse.connection import Warehouse, blaming, condition_sql, one_select


@dataclass(frozen=True)
class Snapshot:
    relation: str
    """SQL for a FROM clause."""
    label: str
    types: dict[str, str]
    rows: int
    keys: frozenset[str] = frozenset()
    learn_where: str | None = None
    """SQL for whether the fit learns from a row."""
    parquet: dict[Path, tuple[int, int]] = field(default_factory=dict)
    """Files that are read in place, with the size and time that they had."""

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {column: catalog.kind_of(kind) for column, kind in self.types.items()}

    def confirm_unchanged(self) -> None:
        for path, seen in self.parquet.items():
            if not path.exists() or _signature(path) != seen:
                raise DucknormError(
                    f"{path} changed while it was being read. Nothing was published; run again."
                )


def require_files(config: Config) -> None:
    """Fail early, and before DuckDB would create an empty database."""
    if config.database and not config.database.is_file():
        message = f"there is no file {config.database}. Paths are relative to the YAML file."
        raise InputError(config.problem(message, "database"))
    if config.settings.source.file:
        files.matching(config)


def open_source(
    warehouse: Warehouse, config: Config, as_text: Callable[[str, str], bool] | None = None
) -> Snapshot:
    """`as_text` is asked, with a CSV column's name and fault, whether it may be left as text."""
    source, connection = config.settings.source, warehouse.connection
    keys: frozenset[str] = frozenset()
    parquet: Sequence[Path] = ()
    with blaming(config.origin.locate("source"), "Correct the source."):
        warehouse.set(file_search_path=str(config.path.parent))
        if source.table:
            entry = _existing(warehouse, config, source.table)
            label, keys = str(entry), catalog.declared_keys(connection, entry)
            relation = (
                entry.sql
                if entry.kind == "table"
                else _materialized(warehouse, f"FROM {entry.sql}")
            )
        elif source.query:
            label, relation = (
                "the query",
                _materialized(warehouse, one_select(connection, source.query)),
            )
        else:
            label, paths = source.file or "", files.matching(config)
            query, in_place = files.reader(warehouse, config, paths, as_text)
            relation, parquet = (
                (query, paths) if in_place else (_materialized(warehouse, f"FROM {query}"), ())
            )
        signatures = {path: _signature(path) for path in parquet}
        types = catalog.column_types(connection, relation)
        rows = warehouse.value(f"SELECT count(*) FROM {relation}")
    if not rows:
        raise InputError(
            config.problem(f"{label} has no rows: it is empty. Load it first.", "source")
        )
    return Snapshot(relation, label, types, rows, keys, parquet=signatures)


def with_fit_where(warehouse: Warehouse, config: Config, snapshot: Snapshot) -> Snapshot:
    """A condition that could pick other rows on another pass is evaluated once, and stored."""
    if not (written := config.settings.fit_where):
        return snapshot
    with blaming(
        config.origin.locate("fit_where"), "Write a SQL condition on the source's columns."
    ):
        condition = condition_sql(written)
        unstable = warehouse.connection.execute(
            "SELECT function_name FROM duckdb_functions() WHERE stability <> 'CONSISTENT'"
        ).fetchall()
        words = [
            "select",
            "from",
            "over",
            "current_\\w+",
            "local\\w+",
            *(rf"{re.escape(n)}\s*\(.*" for (n,) in unstable),
        ]
        if re.search(
            rf"\b({'|'.join(words)})\b", re.sub(r"'[^']*'", "", written) + " x", re.IGNORECASE
        ):
            if config.settings.dask:
                message = (
                    "on Dask this can only use a row's own values. For a random split, write "
                    "hash(id) % 10 < 8."
                )
                raise InputError(config.problem(message, "fit_where"))
            row, flag = f"{PREFIX}row", f"{PREFIX}learn"
            numbered = f"(SELECT *, row_number() OVER () AS {row} FROM {snapshot.relation})"
            query = (
                f"SELECT * EXCLUDE ({row}), {condition} AS {flag} FROM {numbered} ORDER BY {row}"
            )
            snapshot, condition = (
                replace(snapshot, relation=_materialized(warehouse, query, "split")),
                name(flag),
            )
        if not warehouse.value(f"SELECT bool_or({condition}) FROM {snapshot.relation}"):
            raise InputError(
                config.problem(
                    "this picks no rows, so there is nothing to learn from. Widen it.", "fit_where"
                )
            )
    return replace(snapshot, learn_where=condition)


def _existing(warehouse: Warehouse, config: Config, written: str) -> catalog.Entry:
    entry = catalog.find(warehouse.connection, written)
    if entry.kind is None:
        known = [
            str(known).removeprefix("main.") for known in catalog.entries(warehouse.connection)
        ]
        hint = (
            "For a file, write {file: path}."
            if files.is_data_file(written)
            else suggest(written, known)
        )
        raise InputError(config.problem(f"there is no table or view {written!r}. {hint}", "source"))
    return entry


def _materialized(warehouse: Warehouse, query: str, table: str = "source") -> str:
    relation = warehouse.scratch_table(table)
    warehouse.connection.execute(f"CREATE TABLE {relation} AS {query}")
    return relation


def _signature(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
