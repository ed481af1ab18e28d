"""Matching the user's checks with the columns, before any work is done.

`plan` uses this file too, so it loads Great Expectations only when a check needs that.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ducknorm.config.check_columns import CheckColumns
from ducknorm.config.config import Config
from ducknorm.engines.columns import Columns
from ducknorm.errors import raise_all
from ducknorm.request import Request
from ducknorm.runtime import environment
from ducknorm.steps.open_source import Source
from ducknorm.transforms.recipe import Kind

if TYPE_CHECKING:
    from ducknorm.expectations.user_checks import Configured


def resolve_checks(request: Request, source: Source, columns: Columns) -> "Configured":
    """Return the checks to run on the output, and refuse mistakes in them or in `source_checks`.

    They describe normalized values, so an inverse has none.
    """
    from ducknorm.expectations.user_checks import Configured, resolve

    if columns.inverse:
        return Configured()
    config, kinds, lenient = request.config, source.snapshot.kinds, request.command == "apply"
    refuse_mistakes(config, kinds, normalized_sources(columns), lenient, "source_checks")
    return resolve(config, kinds, columns.computed, lenient)


def normalized_sources(columns: Columns) -> dict[str, str]:
    """Return the source's columns that are normalized, as `source_checks` names them."""
    positions = set(columns.positions)
    return {column: column for column, row in columns.guarded.items() if row in positions}


def refuse_mistakes(
    config: Config, kinds: Mapping[str, Kind], outputs: Mapping[str, str], lenient: bool, key: str
) -> None:
    """Raise every problem with the checks under `key`."""
    matched = CheckColumns(config, kinds, outputs, lenient, key)
    if any(entry.expectation for entry in matched.entries):
        with environment.importing():
            from ducknorm.expectations.user_checks import resolve
        environment.hush()
        resolve(config, kinds, outputs, lenient, key)
    raise_all(matched.names.problems)
