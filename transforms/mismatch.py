"""Telling whether an existing fit is what a recipe asks for."""

from collections.abc import Iterable

from ducknorm.transforms.recipe import Recipe, target_output
from ducknorm.transforms.spec import Spec
from ducknorm.transforms.table_fit import TableFit


def mismatches(recipe: Recipe, fit: TableFit, named: Iterable[str]) -> list[str]:
    """List what the recipe asks for and the fit lacks.

    A column that is newer than the fit counts only if it is among the `named`.
    """
    folded = {name.lower() for name in named}
    newer = [column for column in recipe.specs if column.lower() in folded]
    asked = {column: recipe.specs.get(column) for column in [*fit.inputs, *newer]}
    if fit.target_column:
        asked[fit.target_column] = None
    if recipe.target and recipe.target_spec:
        asked[target_output(recipe.target)] = recipe.target_spec
    found = [
        f"{spec or 'no method'} for {column!r}"
        for column, spec in asked.items()
        if not _gives(fit, column, spec)
    ]
    if recipe.by != (fit.grouping.columns if fit.grouping else ()):
        found.append("other groups")
    if recipe.fill_missing != fit.fill_missing:
        found.append(
            f"fill_missing: {recipe.fill_missing}" if recipe.fill_missing else "no filling"
        )
    return found


def _gives(fit: TableFit, column: str, spec: Spec | None) -> bool:
    if spec is None or spec.label == "none":
        return column not in fit.places
    if not spec.planner:
        return column in fit.places and fit.places[column][0].spec.steps == spec.steps
    choice = fit.choices.get(column, {})
    offered = [Spec.parse(each).written() for each in spec.candidates]
    return choice.get("planner") == spec.planner and (not offered or choice["base"] in offered)
