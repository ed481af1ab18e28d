"""`ducknorm plan`: what each column would get. Writes nothing, and starts no server."""

from typing import Any

from ducknorm.config.config import Config
from ducknorm.steps.left_alone import why_kept
from ducknorm.steps.open_source import given_fit, growing_column
from ducknorm.steps.profile_rows import Profile, SampledSource, profile_read_only
from ducknorm.steps.refuse_codes import code_problems
from ducknorm.steps.resolve_checks import normalized_sources, refuse_mistakes
from ducknorm.transforms.fit_table import fit_table
from ducknorm.transforms.fitter import fit_warnings
from ducknorm.transforms.names import Names


def plan(config: Config) -> dict[str, Any]:
    profile = profile_read_only(config)
    snapshot = profile.source.snapshot
    grows_by = growing_column(profile.source)
    is_given = bool(config.settings.fit)
    _refuse_bad_checks(profile)
    fit = given_fit(config) if is_given else fit_table(profile.recipe, SampledSource(profile)).fit
    columns = {}
    for column in dict.fromkeys([*snapshot.types, *fit.columns]):
        if column in fit.places:
            method = fit.description_of(column)
            reason = fit.choices.get(column, {}).get("reason", "set in the config")
            reason = f"from {config.settings.fit}" if is_given else reason
        else:
            method = None
            reason = "not in the fit" if is_given else why_kept(snapshot, profile.recipe, column)
            reason = "tells which rows are new" if column == grows_by else reason
        kind = snapshot.types.get(column, "DOUBLE")
        columns[column] = {"type": kind, "method": method, "reason": reason}
    # A sample makes sparse columns look constant.
    saw_every_row = profile.samples.learned.rows == profile.survey.drawn.learned.seen
    of_fit = fit_warnings(fit, name_groups=True) if saw_every_row else []
    found = {
        "name": config.name,
        "rows": snapshot.rows,
        "source": snapshot.label,
        "output": config.output.table or str(config.resolve(config.output.file or "")),
        "columns": columns,
        "fill_missing": fit.fill_missing,
        "warnings": profile.warnings + of_fit + ([] if is_given else code_problems(profile)),
    }
    return config.variables.hide_in(found)


def _refuse_bad_checks(profile: Profile) -> None:
    config, kinds = profile.source.config, profile.source.snapshot.kinds
    sources, outputs = normalized_sources(profile.columns), profile.columns.computed
    if config.settings.fit:
        fit, present = given_fit(config), Names(kinds)
        outputs = {column: present.find(column) or column for column in fit.columns}
        sources = {c: c for column in fit.columns if (c := present.find(fit.source_of(column)))}
    refuse_mistakes(config, kinds, sources, False, "source_checks")
    refuse_mistakes(config, kinds, outputs, False, "checks")
