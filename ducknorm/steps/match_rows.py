"""Reading a batch, and telling its new rows from those that are published already."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ducknorm.engines import matching
from ducknorm.engines.columns import Columns
from ducknorm.expectations.guard_periods import NewRows
from ducknorm.steps.open_source import Source, with_rows
from ducknorm.steps.open_workspace import Workspace
from ducknorm.steps.profile_rows import Profile, profile_rows
from ducknorm.steps.resolve_columns import resolve_columns
from ducknorm.steps.resolve_scoring import with_scoring
from ducknorm.transforms.evaluation.classes import Task
from ducknorm.transforms.kernels.jit import Bools
from ducknorm.transforms.sql.quoting import as_double, name, text
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse import catalog
from ducknorm.warehouse.batches import Layout
from ducknorm.warehouse.changes import Changes, period_sql
from ducknorm.warehouse.ranges import Ranges

_MOST_MATCHED = 30_000_000  # rows: matching takes about 50 bytes of memory for each


@dataclass(frozen=True)
class Matched:
    ranges: Ranges
    profile: Profile
    """Of the source's rows in the ranges. Those that are published already count as leading."""
    new: NewRows
    replaced: int
    """How many of the output's rows are in the ranges."""
    rows_before: int
    """Of the whole output."""
    whole_source: str

    @property
    def written(self) -> int:
        return self.profile.source.snapshot.rows

    @property
    def added(self) -> int:
        return self.written - self.profile.earlier_rows

    @property
    def removed(self) -> int:
        """How many published rows are no longer in the source as they were."""
        return self.replaced - self.profile.earlier_rows

    @property
    def rows_after(self) -> int:
        return self.rows_before - self.replaced + self.written

    def to_json(self) -> dict[str, Any]:
        return {
            "column": self.ranges.column,
            "range": self.ranges.shown,
            "rows_written": self.written,
            "rows_added": self.added,
            "rows_replaced": self.replaced,
            "rows_removed": self.removed,
        }


def match_rows(
    workspace: Workspace, source: Source, changes: Changes, fit: TableFit, task: Task | None
) -> Matched:
    """Profile the rows in the changed ranges. Recent rows that are as published are left out."""
    warehouse, output, ranges = workspace.warehouse, workspace.output.published(), changes.ranges
    batch = with_rows(warehouse, source, workspace.dask_client, ranges.sql)
    columns = resolve_columns(batch, fit)
    replaced = warehouse.value(f"SELECT count(*) FROM {ranges.inside(output)}")
    rows_before = warehouse.value(f"SELECT count(*) FROM {output}")
    if max(batch.snapshot.rows, replaced) > _MOST_MATCHED:
        new = NewRows(np.array([batch.snapshot.rows]), [ranges.shown])
        profile = profile_rows(batch, with_scoring(batch, columns, fit, task), 0)
        return Matched(ranges, profile, new, replaced, rows_before, source.snapshot.relation)
    are_published, are_later, periods = _compared(workspace, batch, columns, changes, fit)
    if are_later.any() and are_published.sum() == replaced == (~are_later).sum():
        ranges, replaced = replace(ranges, spans=ranges.spans[-1:], after=changes.last), 0
        batch = with_rows(warehouse, source, workspace.dask_client, ranges.sql)
        columns = resolve_columns(batch, fit)
        are_published, periods = are_published[are_later], periods.filter(are_later)
    ranks, labels = matching.ranked(periods)
    places = np.empty(len(ranks), np.int64)
    places[np.argsort(np.where(are_published, -1, ranks), kind="stable")] = np.arange(len(ranks))
    sizes = np.bincount(ranks[~are_published], minlength=len(labels))
    new = NewRows(sizes[sizes > 0], labels.filter(sizes > 0))
    columns = with_scoring(batch, columns, fit, task)
    profile = profile_rows(batch, columns, int(are_published.sum()), places=places)
    return Matched(ranges, profile, new, replaced, rows_before, source.snapshot.relation)


def _compared(
    workspace: Workspace, batch: Source, columns: Columns, changes: Changes, fit: TableFit
) -> tuple[Bools, Bools, pa.ChunkedArray]:
    """Return whether each row is published, whether it is later than those, and its period."""
    connection, types = workspace.warehouse.connection, batch.snapshot.types
    output, key = workspace.output.published(), name(changes.ranges.column)
    present = catalog.column_types(connection, output)
    computed = [column for column in columns.computed.values() if column in present]
    passed = [column for column in types if column in present and column not in computed]
    typed = [f"TRY_CAST({name(c)} AS {types[c]}) AS {name(c)}" for c in passed]
    published = (
        f"(SELECT {', '.join([*typed, *map(name, computed)])} FROM {changes.ranges.inside(output)})"
    )
    passed_hash = {
        matching.PASSED: catalog.row_hash(
            connection, f"(SELECT {', '.join(map(name, passed))} FROM {published})"
        )
    }
    # A value far in the future is not the output's last, yet may be published.
    last = workspace.warehouse.value(f"SELECT max({key})::VARCHAR FROM {published}")
    is_later = (
        f"coalesce({key} > {text(last)}, false)" if last and last == changes.last else "false"
    )
    period = period_sql(key, types[changes.ranges.column])
    extras = passed_hash | {matching.PERIOD: period, matching.IS_LATER: is_later}
    job = matching.source_prints
    prints = batch.engine.each("comparing", job, columns=columns, fit=fit, extras=extras)
    layout = Layout(tuple(map(as_double, computed)), extras=passed_hash)
    known = batch.engine.call(matching.output_hashes, published, layout)
    are_later = np.concatenate(prints.are_later)
    are_published = np.zeros(len(are_later), bool)
    are_published[~are_later] = matching.among(np.concatenate(prints.hashes)[~are_later], known)
    return are_published, are_later, pa.chunked_array(prints.periods)
