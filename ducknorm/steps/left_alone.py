"""Why a column passes through without being normalized."""

from collections.abc import Collection

from ducknorm.errors import InputError
from ducknorm.steps.open_source import Source, growing_column
from ducknorm.transforms.names import Names
from ducknorm.transforms.recipe import NUMERIC, Recipe, is_identifier, make_recipe
from ducknorm.warehouse.source import Snapshot

_NOT_FITTED = "not in the fit"


def left_alone(source: Source, normalized: Collection[str]) -> dict[str, str]:
    """Return the reason for each column of the source that is not among the `normalized`."""
    config, snapshot, names = source.config, source.snapshot, Names(normalized)
    columns = [column for column in snapshot.types if not names.find(column)]
    try:
        options = config.settings.fit_options
        recipe = make_recipe(options, snapshot.kinds, snapshot.keys, config.origin.locate)
        reasons = {column: why_kept(snapshot, recipe, column) for column in columns}
    except InputError:  # rows given to an earlier fit need not have all that the config names
        reasons = dict.fromkeys(columns, _NOT_FITTED)
    if (grows_by := growing_column(source)) in reasons:
        reasons[grows_by] = "tells which rows are new"
    return reasons


def why_kept(snapshot: Snapshot, recipe: Recipe, column: str) -> str:
    """Return why a column that the fit does not have passes through."""
    kind, spec = snapshot.kinds[column], recipe.specs.get(column)
    reasons = [
        (column == recipe.target, "the target"),
        (column in recipe.by, "defines the groups"),
        (column == recipe.fold_key, "defines the folds"),
        (kind not in NUMERIC, "a boolean" if kind == "boolean" else "not numeric"),
        (column in snapshot.keys, "a key or a stored index"),
        (is_identifier(column, kind), "an identifier"),
        (spec is not None and spec.label == "none", "its method is none"),
        (spec is not None, _NOT_FITTED),
    ]
    return next((reason for applies, reason in reasons if applies), "under keep")
