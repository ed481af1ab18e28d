"""The passes over a part's rows. Each returns something small that merges with other parts'."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ducknorm.engines.columns import Columns
from ducknorm.transforms.fit_table import Summarize
from ducknorm.transforms.fitter import Summaries
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.kernels.segments import column_segments
from ducknorm.transforms.sampling import Reservoirs, Rows
from ducknorm.transforms.summaries.merging import Merger, MergesFields, merge_all
from ducknorm.transforms.summaries.reservoir import Reservoir, scrambled
from ducknorm.transforms.summaries.summary import Needs, Summary
from ducknorm.transforms.summaries.watch import Watched, Watcher
from ducknorm.transforms.table_fit import TableFit
from ducknorm.transforms.tally import Tally
from ducknorm.warehouse.batches import Layout, Part, ahead, read
from ducknorm.warehouse.connection import Connection
from ducknorm.warehouse.outputs import Sink
from ducknorm.warehouse.row_bytes import RowBytes, row_bytes_sql
from ducknorm.warehouse.writing import write

Tick = Callable[[int], None]
"""Is told how many of the part's rows are done."""

_MOMENTS = Needs(spread=True)


@dataclass(frozen=True)
class Survey(MergesFields):
    moments: Summary
    digest: int
    """Of every value of every column, and the rows' order."""
    prefix_digest: int
    """The same, of as many first rows as the last published source had."""
    split_digest: int
    """Of which rows the fit learns from."""
    drawn: Reservoirs
    watched: Watched
    summaries: Summaries | None
    row_bytes: RowBytes


@dataclass(frozen=True)
class Written(MergesFields):
    """Measurements of the values that were written, from before any were filled."""

    tally: Tally
    moments: Summary
    sample: Reservoir
    learned: Summary | None
    """The moments on the rows that the fit learned from, unless those are all rows."""
    learned_groups: Summary | None


def survey(
    connection: Connection,
    part: Part,
    tick: Tick,
    *,
    columns: Columns,
    row_hash: str,
    watcher: Watcher,
    summarize: Summarize | None,
) -> Survey:
    """Count, digest, sample and summarize the rows."""
    extras = {"hash": row_hash} | columns.sampled
    if sizes := row_bytes_sql(columns.shape.types):
        extras["bytes"] = sizes

    def measure(rows: Rows) -> Survey:
        hashes = rows.extras["hash"].to_numpy()
        digests = scrambled(hashes ^ rows.tickets)
        return Survey(
            moments=_moments(rows.batch.values),
            digest=int(digests.sum()),
            prefix_digest=int(digests[: max(watcher.earlier_rows - rows.start, 0)].sum()),
            split_digest=0 if rows.learn is None else int(rows.tickets[rows.learn].sum()),
            drawn=columns.sampler.draw(rows),
            watched=watcher.draw(rows, hashes),
            summaries=summarize(rows.learned) if summarize else None,
            row_bytes=RowBytes.of(rows.extras["bytes"].to_numpy()) if sizes else RowBytes(),
        )

    with closing(_read(connection, part, columns.layout.plus(extras), tick)) as batches:
        return merge_all(map(measure, batches))


def summarize_learned(
    connection: Connection, part: Part, tick: Tick, *, layout: Layout, summarize: Summarize
) -> Summaries:
    """Summarize the rows that the fit learns from."""
    with closing(_read(connection, part, layout, tick)) as batches:
        return merge_all(summarize(rows.learned) for rows in batches)


def write_transformed(
    connection: Connection,
    part: Part,
    tick: Tick,
    *,
    columns: Columns,
    fit: TableFit,
    sink: Sink,
    most_rows: int,
) -> Written:
    """Transform the rows into the sink, measuring them on the way."""
    measured = Merger[Written]()
    positions = columns.positions
    unfilled = replace(fit, fills={})  # a method's promises hold before filling
    groups = len(columns.layout.grouping or ()) if columns.recipe else 0

    layout = replace(columns.layout.plus(columns.shape.carried), most_rows=most_rows)
    source = _read(connection, part, layout, tick)

    def transformed() -> Generator[tuple[list[Floats], Mapping[str, pa.Array]], None, None]:
        for rows in source:
            values, tally = unfilled.apply(
                rows.batch, columns.names, columns.inverse, in_place=True
            )
            out = Rows(Batch(values, rows.batch.groups), rows.start, rows.learn)
            sample = columns.sampler.learned.sample(out.batch, out.tickets, out.learn)
            learned = None if out.learn is None else _moments(out.learned.values)
            by_group = _group_moments(out.learned, groups) if groups else None
            measured.add(Written(tally, _moments(values), sample, learned, by_group))
            if fit.fills and not columns.inverse:
                fit.fill(out.batch, columns.names)
            yield [values[position] for position in positions], rows.extras

    with closing(source), closing(ahead(transformed())) as batches:
        write(connection, part, columns.shape, batches, sink, most_rows)
    return measured.result()


def _read(
    connection: Connection, part: Part, layout: Layout, tick: Tick
) -> Generator[Rows, None, None]:
    with closing(read(connection, part, layout)) as batches:
        for rows in batches:
            tick(rows.start - part.start)
            yield rows


def _moments(values: Floats) -> Summary:
    segments = column_segments(np.arange(len(values)), values.shape[1])
    return Summary.of(values.reshape(-1), segments, len(values), _MOMENTS)


def _group_moments(batch: Batch, groups: int) -> Summary:
    segments, _ = batch.by_group.segments(np.arange(len(batch.values)), groups)
    seen = segments[segments[:, 2] >= 0]
    flat = batch.by_group.values.reshape(-1)
    return Summary.of(flat, seen, len(batch.values) * groups, _MOMENTS, groups)
