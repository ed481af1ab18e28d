"""Matching the user's checks with the output's columns, before any work is done."""

from ducknorm.engines.columns import Columns
from ducknorm.expectations.user_checks import Configured, resolve
from ducknorm.request import Request
from ducknorm.steps.open_source import Source


def resolve_checks(request: Request, source: Source, columns: Columns) -> Configured:
    """Return the checks to run. They describe normalized values, so an inverse has none."""
    if columns.inverse:
        return Configured()
    lenient = request.command == "apply"
    return resolve(request.config, source.snapshot.kinds, columns.computed, lenient)
