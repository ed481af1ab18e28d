"""`ducknorm export`: a registered fit as JSON or SQL."""

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.steps.find_published import mend_after_kill
from ducknorm.steps.open_source import given_fit
from ducknorm.tracking.store import Store
from ducknorm.transforms import serialize
from ducknorm.transforms.sql.export import relation_sql, to_sql
from ducknorm.transforms.sql.quoting import text
from ducknorm.warehouse.files import format_of, is_data_file


def export(
    config: Config, form: str, version: int | None, inverse: bool, source: str | None
) -> str:
    if config.settings.fit and version is None:
        fit = given_fit(config)
    else:
        mend_after_kill(config)
        _, fit = Store(config.state, config.name).registered_fit(version)
    if form == "json":
        return serialize.dumps(fit)
    columns = fit.columns if inverse else None
    return f"{to_sql(fit, _relation(config, inverse, source), inverse, columns)};"


def _relation(config: Config, inverse: bool, named: str | None) -> str:
    if named:
        return text(named) if is_data_file(named) else relation_sql(named)
    place = config.output if inverse else config.settings.source
    if place.table:
        return relation_sql(place.table)
    if not place.file:
        return f"({(config.settings.source.query or '').strip().rstrip(';')}\n)"
    if format_of(place.file) == "csv":
        raise InputError(
            "plain SQL would not read this CSV as ducknorm does. Load it into a table, and name "
            "that with --source."
        )
    return text(str(config.resolve(place.file)))
