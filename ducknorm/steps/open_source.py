"""Opening a pipeline's source, for a run or for a command that only looks."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ducknorm.config.config import Config
from ducknorm.engines.dask import DaskEngine
from ducknorm.engines.local import Engine
from ducknorm.errors import InputError
from ducknorm.runtime.progress import say
from ducknorm.warehouse import files
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.source import Snapshot, take_snapshot, with_fit_where
from ducknorm.warehouse.source_spec import SourceSpec


@dataclass(frozen=True)
class Source:
    config: Config
    snapshot: Snapshot
    engine: Engine


def open_source(warehouse: Warehouse, config: Config, dask_client: Any = None) -> Source:
    """Take a snapshot of the source, which every pass then reads in the same order."""
    say("opening the source")
    spec = source_spec(config)
    snapshot = take_snapshot(warehouse, spec)
    if config.settings.fit_where:
        snapshot = with_fit_where(warehouse, spec, snapshot, config.settings.fit_where)
    warehouse.bound_memory(len(snapshot.types))
    if dask_client:
        return Source(
            config, snapshot, DaskEngine(dask_client, warehouse.connection, snapshot, spec)
        )
    return Source(config, snapshot, Engine(warehouse.connection, snapshot))


def source_spec(config: Config) -> SourceSpec:
    settings = config.settings
    return SourceSpec(
        **settings.source.model_dump(),
        folder=config.path.parent,
        kept=(*settings.keep, *settings.by, settings.evaluate.group_by or ""),
        output_file=config.resolve(config.output.file) if config.output.file else None,
        on_dask=bool(settings.dask),
        locate=config.origin.locate,
    )


def require_files(config: Config) -> None:
    """Refuse a database or source files that are not there, before anything slow begins."""
    if config.database and not config.database.is_file():
        message = f"there is no file {config.database}. Paths are relative to the YAML file."
        raise InputError(config.problem(message, "database"))
    if config.settings.source.file:
        files.matching(source_spec(config))


def open_warehouse(config: Config, scratch: Path, write: bool = False) -> Warehouse:
    require_files(config)  # or DuckDB would create an empty database
    timeout = config.settings.lock_timeout
    return Warehouse(config.database, scratch, write=write, timeout=timeout, waiting=say)


@contextmanager
def read_only(config: Config) -> Iterator[Warehouse]:
    """Lend the database with no write lock and no state folder."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(open_warehouse(config, Path(scratch))) as opened,
    ):
        yield opened
