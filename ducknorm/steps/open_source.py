"""Opening a pipeline's source, for a run or for a command that only looks."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from ducknorm.config.config import Config
from ducknorm.engines.dask import DaskEngine
from ducknorm.engines.local import Engine
from ducknorm.errors import InputError, raise_all
from ducknorm.runtime.progress import say
from ducknorm.transforms import serialize
from ducknorm.transforms.names import Names
from ducknorm.transforms.recipe import NUMERIC
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse import files
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.ranges import GROWING_TYPES
from ducknorm.warehouse.source import Snapshot, glance, settled, with_fit_where
from ducknorm.warehouse.source_spec import SourceSpec


@dataclass(frozen=True)
class Source:
    config: Config
    snapshot: Snapshot
    engine: Engine


def open_source(
    warehouse: Warehouse,
    config: Config,
    dask_client: Any = None,
    fitted: Sequence[str] = (),
    lazily: bool = False,
) -> Source:
    """Take a snapshot of the source, which every pass then reads in the same order.

    The `fitted` columns of a text file are read as numbers, whatever they look like today. A source
    that is opened `lazily` has only columns, until `with_rows` is called.
    """
    say("opening the source")
    spec = source_spec(config)
    snapshot = glance(warehouse, replace(spec, measured=(*spec.measured, *fitted)))
    source = Source(config, snapshot, Engine(warehouse.connection, snapshot))
    return source if lazily else with_rows(warehouse, source, dask_client)


def with_rows(
    warehouse: Warehouse, source: Source, dask_client: Any, where: str | None = None
) -> Source:
    """Give a source all of its rows, or only those of a batch."""
    config, spec = source.config, source_spec(source.config)
    if source.snapshot.rows:
        return source
    snapshot = settled(warehouse, spec, source.snapshot, where)
    if config.settings.fit_where and not config.settings.fit and not where:
        snapshot = with_fit_where(warehouse, spec, snapshot, config.settings.fit_where)
    warehouse.bound_memory(len(snapshot.types))
    if dask_client:
        return Source(
            config, snapshot, DaskEngine(dask_client, warehouse.connection, snapshot, spec)
        )
    return Source(config, snapshot, Engine(warehouse.connection, snapshot))


def typed_for_fit(warehouse: Warehouse, source: Source, fit: TableFit | None) -> Source:
    """Reopen a text file in which a column of the fit stayed text, as one that is all NA does."""
    snapshot = source.snapshot
    if not fit or not source.config.settings.source.file or snapshot.parquet:
        return source
    texts = Names(column for column, kind in snapshot.kinds.items() if kind == "text")
    fitted = [column for column in fit.columns if texts.find(column)]
    lazily = not snapshot.rows
    return open_source(warehouse, source.config, None, fitted, lazily) if fitted else source


def growing_column(source: Source) -> str | None:
    """Return the column of `incremental`, once it is known to suit its lookback."""
    config, snapshot = source.config, source.snapshot
    if not (incremental := config.settings.incremental):
        return None
    names = Names(snapshot.types, config.origin.locate)
    column = names.one(incremental.column, "incremental", "column") or ""
    raise_all(names.problems)
    is_time, is_number = snapshot.types[column] in GROWING_TYPES, snapshot.kinds[column] in NUMERIC
    holds = f"{column!r} holds {snapshot.types[column]}"
    if not (is_time or is_number or (snapshot.partitions and column in snapshot.keys)):
        message = (
            f"{holds}, but it must be a date, timestamp, number or partition key. Cast it in a "
            "source query, or name another. If it used to be a date, a new file has a value that "
            "is none: mend that file."
        )
        raise InputError(config.problem(message, "incremental", "column"))
    is_duration = isinstance(incremental.lookback, timedelta)
    if incremental.lookback and not (is_time if is_duration else is_number):
        remedy = "Write a length of time, such as 3d." if is_time else "Write a plain number."
        remedy = remedy if is_time or is_number else "Remove it: text has no distances."
        raise InputError(config.problem(f"{holds}. {remedy}", "incremental", "lookback"))
    return column


def source_spec(config: Config) -> SourceSpec:
    settings = config.settings
    methods = settings.fit_options.columns
    measured = [column for column, spec in methods.items() if spec.label != "none"]
    return SourceSpec(
        **settings.source.model_dump(),
        folder=config.path.parent,
        kept=(*settings.keep, *settings.by, settings.evaluate.group_by or ""),
        measured=tuple(measured),
        output_file=config.resolve(config.output.file) if config.output.file else None,
        output_table=config.output.table,
        on_dask=bool(settings.dask),
        locate=config.origin.locate,
    )


def require_files(config: Config) -> None:
    """Refuse a database, source files or a fit that are not there, before anything slow begins."""
    _require_database(config)
    if config.settings.source.file:
        files.matching(source_spec(config))
    if config.settings.fit:
        given_fit(config)


def given_fit(config: Config) -> TableFit:
    """Load the file that `fit` names. Policies that the YAML sets replace its own."""
    fit = serialize.loads(config.fit_text, f"{config.origin.locate('fit')}: {config.settings.fit}")
    if config.settings.fill_missing and not fit.fill_missing:
        message = (
            f"{config.settings.fit} was learned without it, and holds no medians. Export a fit "
            "that was learned with it, or remove this key."
        )
        raise InputError(config.problem(message, "fill_missing"))
    asked = config.settings.model_dump(include={"out_of_range", "on_invalid"}, exclude_unset=True)
    if "missing_values" in config.settings.model_fields_set:
        fit = fit.with_codes(config.settings.missing_values)
    return replace(fit, policy=replace(fit.policy, **asked))


def _require_database(config: Config) -> None:
    if config.database and not config.database.is_file():
        message = f"there is no file {config.database}. Paths are relative to the YAML file."
        raise InputError(config.problem(message, "database"))


def open_warehouse(config: Config, scratch: Path, write: bool = False) -> Warehouse:
    _require_database(config)  # or DuckDB would create an empty one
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
