"""Judging the source's rows against what the pipeline published before."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ducknorm.errors import counted
from ducknorm.expectations.gates import FactGate
from ducknorm.expectations.guard_history import History
from ducknorm.expectations.guard_periods import period_gates, statistics_of
from ducknorm.expectations.guards import drift_gates, expiry_gate, guard_gates, rows_gate
from ducknorm.request import Request
from ducknorm.runtime.progress import say
from ducknorm.steps.choose_basis import Basis, Reuse
from ducknorm.steps.find_batch import Batch
from ducknorm.steps.find_published import Published
from ducknorm.steps.guarded import Guarded, judge_guards
from ducknorm.steps.match_rows import Matched
from ducknorm.steps.profile_rows import Profile
from ducknorm.tracking.logged_run import LoggedRun
from ducknorm.transforms.names import Names
from ducknorm.transforms.summaries.watch import Observed
from ducknorm.transforms.table_fit import TableFit

_APPLY_GUARDS = ("missing", "scale", "stuck", "code")


def guard_source(
    request: Request, profile: Profile, published: Published, basis: Basis, batch: Batch | None
) -> Guarded:
    """Run the guards on the rows that are new, or on all rows where that cannot be told."""
    if request.inverse:
        return Guarded()
    say("guarding")
    if request.command == "apply":
        return _guard_other_rows(
            request, profile, basis.earlier if request.version else published.last, basis
        )
    if not batch:
        return _guard_table(request, profile, published, basis)
    if batch.alone:
        return _guard_batch(request, batch.alone, published, basis)
    # A rebuild may publish edits anywhere, and must not slip a bad new day in among them.
    new = _guard_batch(request, batch.matched, published, basis) if batch.matched else Guarded()
    failed = [check for check in new.checks if not check.passed]
    whole = _guard_table(request, profile, published, basis)
    expiry = guard_expired(request, batch)
    return Guarded(failed, new.records, accepted=new.accepted) + whole + expiry


def _guard_batch(request: Request, matched: Matched, published: Published, basis: Basis) -> Guarded:
    profile, last, levels = matched.profile, published.last, request.config.settings.guard.levels
    fit = basis.fit or (last.fit if last else None)
    history, notes = _history(profile, last, fit, leads=False)
    assert history
    gates = (
        [rows_gate(matched.rows_after, matched.rows_before, levels["rows"])]
        if "rows" in levels
        else []
    )
    judged = _observe(profile, profile.earlier_rows, without=_spared(request, profile))
    drift = Guarded()
    if matched.added:
        drift = judge_guards(
            request, "drift", drift_gates(judged, history, fit, True) if fit else []
        )
        found, history = period_gates(judged, matched.new, history, levels, fit)
        gates += _lenient_on_labels(request, found)
    scope = f"The guards judged the {counted(matched.added, 'row')} that had not been published."
    return judge_guards(request, "guards", gates) + Guarded(
        records=drift.records,
        drift=drift.checks,
        notes=[scope, *notes] if levels else [],
        memory=_memory(profile, replace(history, rows=matched.rows_after)),
        statistics=statistics_of(judged),
    )


def guard_expired(request: Request, batch: Batch) -> Guarded:
    """Object to a rebuild that would drop the rows which only the output still has."""
    changes, severity = batch.changes, request.config.settings.guard.levels.get("rows")
    if not severity or not changes.expired_rows:
        return Guarded()
    before = f"{changes.ranges.column} {changes.expired_before}"
    gate = expiry_gate(changes.expired_rows, before, batch.rebuild or "", severity)
    return judge_guards(request, "expiry guard", [gate])


def _guard_table(request: Request, profile: Profile, published: Published, basis: Basis) -> Guarded:
    last, rows = published.last, profile.source.snapshot.rows
    fit = basis.fit or (last.fit if last else None)
    leads = published.source_digest == profile.prefix_digest
    is_batch = leads and not request.trial
    history, notes = _history(profile, last, fit, leads)
    whole = _observe(profile)
    if history is None:
        notes = ["The guards have no earlier run to compare with. Their history starts here."]
        return Guarded(
            notes=notes if published.in_output else [],
            memory=_memory(profile, History.seeded(whole)),
        )
    if is_batch and rows == profile.earlier_rows:
        return Guarded(
            notes=["The source has no new rows to guard."], memory=_memory(profile, history)
        )
    start = profile.earlier_rows if is_batch else 0
    levels = request.config.settings.guard.levels
    gates = _value_gates(request, profile, history, levels, start)
    if published.rows and "rows" in levels:
        gates.append(rows_gate(rows, profile.earlier_rows, levels["rows"]))
    guarded = judge_guards(request, "guards", gates)
    judged = _observe(profile, start)
    if fit and basis.reuse in (Reuse.FIT, Reuse.FIT_UNLESS_DRIFTED):
        drift = judge_guards(request, "drift", drift_gates(judged, history, fit, is_batch))
        guarded += Guarded(records=drift.records, drift=drift.checks)
    explains = (
        bool(published.rows) and not request.trial and not request.config.settings.incremental
    )
    notes = [
        _scope_note(profile, is_batch, explain=explains),
        *notes,
    ]
    memory = _memory(profile, history.extended(judged, whole, fit))
    return guarded + Guarded(notes=notes if levels else [], memory=memory)


def _guard_other_rows(
    request: Request, profile: Profile, last: LoggedRun | None, basis: Basis
) -> Guarded:
    """Judge the rows given to `apply`, which may be few, unlabelled and unrelated in order."""
    history, notes = _history(profile, last, basis.fit, leads=False)
    assert history
    levels = request.config.settings.guard.levels
    levels = {name: level for name, level in levels.items() if name in _APPLY_GUARDS}
    gates = _value_gates(request, profile, history, levels, 0)
    return judge_guards(request, "guards", gates) + Guarded(notes=notes if levels else [])


def _history(
    profile: Profile, last: LoggedRun | None, fit: TableFit | None, leads: bool
) -> tuple[History | None, list[str]]:
    """Return the stored history, or else the best that can stand in for it."""
    if last and last.guards:
        return History.from_json(json.dumps(last.guards["history"])), []
    if leads:
        return History.seeded(_observe(profile, stop=profile.earlier_rows)), []
    if fit:
        return History.from_fit(fit), [
            "Having no history, the guards compared with the fit's statistics."
        ]
    return None, []


def _value_gates(
    request: Request, profile: Profile, history: History, levels: dict[str, str], start: int
) -> list[FactGate]:
    judged = _observe(profile, start, without=_spared(request, profile))
    return _lenient_on_labels(request, guard_gates(judged, history, levels, start > 0))


def _spared(request: Request, profile: Profile) -> list[str]:
    settings, names = request.config.settings, Names(profile.columns.guarded)
    target = names.find(settings.target or "") if request.command == "apply" else None
    return names.select_all(settings.guard.exclude, "guard") + ([target] if target else [])


def _lenient_on_labels(request: Request, gates: list[FactGate]) -> list[FactGate]:
    """Only warn of a missing target, since labels often arrive after their rows do."""
    late_labels = ((request.config.settings.target or "").lower(), "guard.missing")
    return [
        replace(gate, severity="warning")
        if gate.column and (gate.column.lower(), gate.name) == late_labels
        else gate
        for gate in gates
    ]


def _observe(
    profile: Profile, start: int = 0, stop: int | None = None, without: Collection[str] = ()
) -> Observed:
    columns = profile.columns
    names = {name: row for name, row in columns.guarded.items() if name not in without}
    return profile.survey.watched.observed(names, columns.offsets, start, stop)


def _memory(profile: Profile, history: History) -> dict[str, Any]:
    return {"kinds": profile.source.snapshot.kinds, "history": json.loads(history.to_json())}


def _scope_note(profile: Profile, is_batch: bool, explain: bool) -> str:
    rows = profile.source.snapshot.rows
    if is_batch:
        return f"The guards judged the {counted(rows - profile.earlier_rows, 'new row')}."
    cause = (
        " They could not tell which are new, since the rows published before no longer lead the "
        "source unchanged and in order; one bad day may then be too diluted to notice. With "
        "`incremental` they can always tell."
    )
    return f"The guards judged all {rows:,} rows.{cause if explain else ''}"
