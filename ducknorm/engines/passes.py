"""The passes over a part's rows.

Each returns something small that merges with other parts' results.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ducknorm.pipeline.blueprint import Blueprint
from ducknorm.transforms.fitter import Summaries
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.kernels.segments import column_segments
from ducknorm.transforms.sql.quoting import name
from ducknorm.transforms.summaries.merging import Merger, merge_all
from ducknorm.transforms.summaries.reservoir import Reservoir, scrambled
from ducknorm.transforms.summaries.summary import Needs, Summary
from ducknorm.transforms.table_fit import TableFit
from ducknorm.transforms.tally import Tally
from ducknorm.warehouse.batches import Layout, Part, Rows, ahead, read
from ducknorm.warehouse.connection import Connection
from ducknorm.warehouse.outputs import Sink
from ducknorm.warehouse.writing import Shape, write

Tick = Callable[[int], None]
Summarize = Callable[[Batch], Summaries]

_MOMENTS = Needs(spread=True)


class _Merging:
    """Merges field by field. Numbers add up, and fields that are None stay so."""

    def merge(self, other: Self) -> Self:
        def merged(a: Any, b: Any) -> Any:
            return None if a is None else a + b if isinstance(a, int) else a.merge(b)

        names = [field.name for field in fields(self)]  # type: ignore[arg-type]
        return type(self)(*(merged(getattr(self, key), getattr(other, key)) for key in names))


@dataclass(frozen=True)
class Survey(_Merging):
    summary: Summary
    digest: int
    """Of every value of every column, and the rows' order."""
    learned: Reservoir
    other: Reservoir | None
    """Of the rows that `fit_where` leaves out."""
    scored: Reservoir | None
    """Of the learned rows that have a target."""
    first_stage: Summaries | None


@dataclass(frozen=True)
class Staged(_Merging):
    tally: Tally
    summary: Summary
    sample: Reservoir
    learned: Summary | None
    """Only where that differs from `summary`."""
    learned_groups: Summary | None


def survey(
    connection: Connection,
    part: Part,
    tick: Tick,
    *,
    blueprint: Blueprint,
    columns: list[str],
    summarize: Summarize | None,
) -> Survey:
    """Count, digest and sample the source. Where the methods are known, begin the fit too."""
    extras = {"hash": f"hash({', '.join(map(name, columns))})"}
    extras |= {"fold": name(blueprint.fold_key)} if blueprint.fold_key else {}
    draws = blueprint.draws

    def look(rows: Rows) -> Survey:
        tickets, batch = _tickets(rows), rows.batch
        scored = None
        if draws.scored:
            eligible = np.isfinite(batch.values[-1]) & (True if rows.learn is None else rows.learn)
            if batch.groups is not None and blueprint.group_stride > 1:
                eligible &= batch.groups % blueprint.group_stride == 0
            scored = draws.scored.sample(batch, tickets, eligible, rows.extras.get("fold"))
        return Survey(
            _summary(batch.values),
            int(scrambled(rows.extras["hash"].to_numpy() ^ tickets).sum()),
            draws.learned.sample(batch, tickets, rows.learn),
            None if rows.learn is None else draws.other.sample(batch, tickets, ~rows.learn),
            scored,
            summarize(rows.learned()) if summarize else None,
        )

    return merge_all(map(look, _ticking(connection, part, blueprint.layout.plus(extras), tick)))


def summaries(
    connection: Connection, part: Part, tick: Tick, *, layout: Layout, summarize: Summarize
) -> Summaries:
    return merge_all(summarize(rows.learned()) for rows in _ticking(connection, part, layout, tick))


def stage(
    connection: Connection,
    part: Part,
    tick: Tick,
    *,
    blueprint: Blueprint,
    fit: TableFit,
    shape: Shape,
    inverse: bool,
    sink: Sink,
) -> Staged:
    """Transform the rows into the sink, measuring them on the way."""
    measured, positions = Merger[Staged](), blueprint.positions
    grouped = blueprint.recipe and blueprint.layout.grouping

    def transformed() -> Iterator[tuple[list[Floats], Mapping[str, pa.Array]]]:
        for rows in _ticking(connection, part, blueprint.layout.plus(shape.carried), tick):
            values, tally = fit.apply(rows.batch, blueprint.names, inverse, in_place=True)
            out = Batch(values, rows.batch.groups)
            learned = out if rows.learn is None else out.take(rows.learn)
            measured.add(Staged(
                tally,
                _summary(values),
                blueprint.draws.learned.sample(out, _tickets(rows), rows.learn),
                None if rows.learn is None else _summary(learned.values),
                _group_summary(learned, len(grouped)) if grouped else None,
            ))  # fmt: skip
            yield [values[position] for position in positions], rows.extras

    write(connection, part, shape, ahead(transformed()), sink)
    return measured.result()


def _ticking(connection: Connection, part: Part, layout: Layout, tick: Tick) -> Iterator[Rows]:
    for rows in read(connection, part, layout):
        tick(rows.start - part.start)
        yield rows


def _tickets(rows: Rows) -> np.ndarray:
    return scrambled(np.arange(rows.start, rows.start + rows.batch.rows, dtype=np.uint64))


def _summary(values: Floats) -> Summary:
    segments = column_segments(np.arange(len(values)), values.shape[1])
    return Summary.of(values.reshape(-1), segments, len(values), _MOMENTS)


def _group_summary(batch: Batch, groups: int) -> Summary:
    segments, _ = batch.by_group.segments(np.arange(len(batch.values)), groups)
    flat = batch.by_group.values.reshape(-1)
    return Summary.of(
        flat, segments[segments[:, 2] >= 0], len(batch.values) * groups, _MOMENTS, groups
    )
