"""The guard that needs no rows: are the columns that were normalized still there?"""

from collections.abc import Mapping

from ducknorm.errors import raise_all
from ducknorm.expectations.guards import columns_gates, turned_text_gates
from ducknorm.request import Request
from ducknorm.steps.choose_basis import Basis
from ducknorm.steps.find_published import Published
from ducknorm.steps.guarded import Guarded, judge_guards
from ducknorm.steps.open_source import Source
from ducknorm.transforms.names import Names
from ducknorm.transforms.recipe import NUMERIC


def guard_columns(request: Request, source: Source, published: Published, basis: Basis) -> Guarded:
    """Object to a normalized column, or the target, that is gone or no longer numeric."""
    settings, snapshot = request.config.settings, source.snapshot
    earlier = _earlier_kinds(published, basis, settings.target)
    known = Names([*earlier, *snapshot.kinds], request.config.origin.locate)
    excluded = known.select_all(settings.guard.exclude, "guard", "exclude")
    if request.command == "run":
        raise_all(known.problems)
    if request.command != "run" or not settings.guard.columns or not earlier:
        return Guarded()
    present, named = Names(snapshot.kinds), Names(settings.columns)
    spared = {*excluded, *known.select_all(settings.keep, "keep")}
    problems = {}
    for column, kind in earlier.items():
        if column in spared:
            continue
        if (found := present.find(column)) is None:
            problems[column] = "is gone"
        elif kind in NUMERIC and snapshot.kinds[found] not in NUMERIC and not named.find(column):
            problems[column] = f"now holds {snapshot.types[found]}"
    turned = [
        column
        for column, kind in _last_kinds(published).items()
        if kind != "text" and snapshot.kinds.get(column) == "text"
        if column not in earlier and column not in excluded
    ]
    gates = [*columns_gates(problems, settings.guard.columns), *turned_text_gates(turned)]
    return judge_guards(request, "columns guard", gates)


def _last_kinds(published: Published) -> Mapping[str, str]:
    """Return the kind of every column of the last published source."""
    last = published.last
    return last.guards["kinds"] if last and last.guards else {}


def _earlier_kinds(published: Published, basis: Basis, target: str | None) -> Mapping[str, str]:
    """Return the kind that each normalized column, and the target if it is still that, had."""
    last = published.last
    if not (fit := basis.frozen_fit or (last and last.fit)):
        return {}
    features = [column for column in fit.columns if column != fit.target_column]
    kinds = _last_kinds(published)
    earlier = {column: kinds.get(column, fit.inputs.get(column, "number")) for column in features}
    inputs = kinds or (fit.inputs if last else {})
    if found := Names(inputs).find(target or ""):
        earlier[found] = inputs[found]
    return earlier
