"""`ducknorm export`: a registered fit as JSON or SQL."""

from collections.abc import Sequence
from pathlib import Path

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.steps.find_published import mend_after_kill
from ducknorm.steps.open_source import given_fit, read_only
from ducknorm.tracking.store import Store
from ducknorm.transforms import serialize
from ducknorm.transforms.frames.apply import match_columns
from ducknorm.transforms.names import Names
from ducknorm.transforms.predictions import refuse_both
from ducknorm.transforms.sql.export import predictions_sql, relation_sql, to_sql
from ducknorm.transforms.sql.quoting import text
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse import catalog
from ducknorm.warehouse.connection import in_memory, one_select
from ducknorm.warehouse.files import format_of, is_data_file


def export(
    config: Config,
    form: str,
    version: int | None,
    inverse: bool,
    source: str | None,
    columns: Sequence[str] | None,
    inverse_target: bool = False,
) -> str:
    """Return the fit as JSON, or as a query with no semicolon, which can stand inside another."""
    refuse_both(inverse, inverse_target, "--inverse and --inverse-target")
    if inverse_target and (columns or form == "json"):
        raise InputError(
            "--inverse-target prints SQL that changes only the predictions. Leave out --columns "
            "and --format json."
        )
    if config.settings.fit and version is None:
        fit = given_fit(config)
    else:
        mend_after_kill(config)
        _, fit = Store(config.state, config.name).registered_fit(version)
    if form == "json":
        return serialize.dumps(fit)
    if inverse_target:
        relation = _relation(config, True, source)
        return predictions_sql(fit, relation, _source_columns(config, source))
    if inverse and not columns:
        columns = _invertible(config, fit, source)
    return to_sql(fit, _relation(config, inverse, source), inverse, columns)


def _invertible(config: Config, fit: TableFit, source: str | None) -> list[str]:
    """Return the fitted columns that the source has, or all if it cannot be looked at."""
    present = _source_columns(config, source)
    return (
        fit.columns if present is None else list(match_columns(fit, Names(present), inverse=True))
    )


def _source_columns(config: Config, source: str | None) -> list[str] | None:
    """Return the columns of `--source`, or None if it cannot be looked at."""
    if not source:
        return None
    with read_only(config) as warehouse:
        is_file = is_data_file(source)
        if not (
            Path(source).exists() if is_file else catalog.find(warehouse.connection, source).kind
        ):
            return None
        return list(catalog.column_types(warehouse.connection, _relation(config, True, source)))


def _relation(config: Config, inverse: bool, named: str | None) -> str:
    if named:
        return _file_relation(named) if is_data_file(named) else relation_sql(named)
    place = config.output if inverse else config.settings.source
    if place.table:
        return relation_sql(place.table)
    if not place.file:
        with in_memory() as connection:
            return f"({one_select(connection, config.settings.source.query or '')}\n)"
    return _file_relation(str(config.resolve(place.file)))


def _file_relation(path: str) -> str:
    """Return SQL for a file or glob that DuckDB reads by its name, with the same values."""
    if Path(path).is_dir():
        raise InputError(
            f"plain SQL cannot read the folder {path}. Name its files, as in --source "
            f"'{path}/**/*.parquet', or a table."
        )
    if format_of(path) in ("csv", None):
        raise InputError(
            f"plain SQL would not read {Path(path).name} as ducknorm does. Load it into a table, "
            "and name that with --source. Or normalize the file with `ducknorm apply`."
        )
    return text(path)
