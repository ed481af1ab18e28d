"""`ducknorm plan`: what each column would get. Writes nothing, and starts no server."""

from typing import Any

from ducknorm.config.config import Config
from ducknorm.pipeline.reading import Reading, look
from ducknorm.transforms.fitter import fit_batch, fit_warnings
from ducknorm.transforms.recipe import is_identifier, target_output
from ducknorm.transforms.selection.planner import make_plan


def preview(config: Config) -> dict[str, Any]:
    reading = look(config)
    plan = make_plan(reading.recipe, reading.planning_sample(), config.settings.evaluate.model)
    sample = reading.learned_sample()
    fit = fit_batch(plan.recipe, sample.batch, sample.grouping)
    # A sample makes sparse columns look constant.
    whole = sample.rows == reading.survey.learned.seen
    types = dict(reading.snapshot.types)
    if reading.recipe.target is not None and reading.recipe.target_spec:
        types[target_output(reading.recipe.target)] = "DOUBLE"
    columns = {
        column: {
            "type": kind,
            "method": str(fit.places[column][0].spec),
            "reason": plan.choices.get(column, {}).get("reason", "set in the config"),
        }
        if column in fit.places
        else {"type": kind, "method": None, "reason": _why_kept(reading, column)}
        for column, kind in types.items()
    }
    output = config.output.table or str(config.resolve(config.output.file or ""))
    found = {
        "name": config.name,
        "rows": reading.snapshot.rows,
        "source": reading.snapshot.label,
        "output": output,
    }
    warnings = reading.warnings() + (fit_warnings(fit) if whole else [])
    return config.variables.hide_in(found | {"columns": columns, "warnings": warnings})


def _why_kept(reading: Reading, column: str) -> str:
    kind, recipe = reading.snapshot.kinds[column], reading.recipe
    reasons = [
        (column == recipe.target, "the target"),
        (column in recipe.by, "defines the groups"),
        (column == reading.blueprint.fold_key, "defines the folds"),
        (kind not in ("number", "integer"), "a boolean" if kind == "boolean" else "not numeric"),
        (column in reading.snapshot.keys, "a declared key"),
        (is_identifier(column, kind), "an identifier"),
        (column in recipe.specs, "its method is none"),
    ]
    return next((reason for applies, reason in reasons if applies), "under keep")
