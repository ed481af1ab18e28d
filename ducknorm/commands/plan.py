"""`ducknorm plan`: what each column would get. Writes nothing, and starts no server."""

from typing import Any

from ducknorm.config.config import Config
from ducknorm.steps.open_source import given_fit
from ducknorm.steps.profile_rows import Profile, SampledSource, profile_read_only
from ducknorm.transforms.fit_table import fit_table
from ducknorm.transforms.fitter import fit_warnings
from ducknorm.transforms.recipe import NUMERIC, is_identifier


def plan(config: Config) -> dict[str, Any]:
    profile = profile_read_only(config)
    snapshot = profile.source.snapshot
    is_given = bool(config.settings.fit)
    fit = given_fit(config) if is_given else fit_table(profile.recipe, SampledSource(profile)).fit
    columns = {}
    for column in dict.fromkeys([*snapshot.types, *fit.columns]):
        if column in fit.places:
            method = str(fit.places[column][0].spec)
            reason = fit.choices.get(column, {}).get("reason", "set in the config")
            reason = f"from {config.settings.fit}" if is_given else reason
        else:
            method, reason = None, "not in the fit" if is_given else _why_kept(profile, column)
        kind = snapshot.types.get(column, "DOUBLE")
        columns[column] = {"type": kind, "method": method, "reason": reason}
    # A sample makes sparse columns look constant.
    saw_every_row = profile.samples.learned.rows == profile.survey.drawn.learned.seen
    found = {
        "name": config.name,
        "rows": snapshot.rows,
        "source": snapshot.label,
        "output": config.output.table or str(config.resolve(config.output.file or "")),
        "columns": columns,
        "warnings": profile.warnings + (fit_warnings(fit) if saw_every_row else []),
    }
    return config.variables.hide_in(found)


def _why_kept(profile: Profile, column: str) -> str:
    snapshot, recipe = profile.source.snapshot, profile.recipe
    kind = snapshot.kinds[column]
    reasons = [
        (column == recipe.target, "the target"),
        (column in recipe.by, "defines the groups"),
        (column == recipe.fold_key, "defines the folds"),
        (kind not in NUMERIC, "a boolean" if kind == "boolean" else "not numeric"),
        (column in snapshot.keys, "a declared key"),
        (is_identifier(column, kind), "an identifier"),
        (column in recipe.specs, "its method is none"),
    ]
    return next((reason for applies, reason in reasons if applies), "under keep")
