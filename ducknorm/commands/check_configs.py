"""What `ducknorm plan` can tell of configs without their data, as in CI."""

from pathlib import Path
from typing import Any

from ducknorm.config.config import Config
from ducknorm.errors import InputError
from ducknorm.runtime import environment
from ducknorm.steps.open_source import given_fit
from ducknorm.warehouse.conditions import condition_sql
from ducknorm.warehouse.connection import blaming, in_memory, one_select


def plan_without_data(config: Config) -> dict[str, Any]:
    """Refuse mistakes in the SQL's syntax, the checks and the fit. The keys are already valid."""
    settings = config.settings
    if settings.source.query:
        with blaming(config.origin.locate("source"), "Correct the query."), in_memory() as parser:
            one_select(parser, settings.source.query)
    if settings.fit_where:
        with blaming(config.origin.locate("fit_where"), "Write a SQL condition."):
            condition_sql(settings.fit_where)
    if settings.fit:
        given_fit(config)
    for key in ("source_checks", "checks"):
        if any(entry.expectation for entry in getattr(settings, key)):
            with environment.importing():
                from ducknorm.expectations.user_checks import refuse_bad_expectations
            environment.hush()
            refuse_bad_expectations(config, key)
    return {"name": config.name, "config": str(config.path), "status": "valid"}


class Claims:
    """The names and outputs of the configs seen so far, which no two may share."""

    def __init__(self) -> None:
        self._owners: dict[tuple[object, ...], Config] = {}

    def add(self, config: Config) -> None:
        output: tuple[Path | None, str] = config.database, (config.output.table or "").lower()
        if config.output.file:
            output = None, str(config.resolve(config.output.file))
        claims = {"name": (config.name,), "output": output}
        for key, claim in claims.items():
            owner = self._owners.setdefault((key, *claim), config)
            if owner.path.resolve() != config.path.resolve():
                message = f"{owner.origin.label} has the same {key}. Give each pipeline its own."
                raise InputError(config.problem(message, key))
