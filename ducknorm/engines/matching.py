"""Telling which rows of a batch are published already."""

from contextlib import closing
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ducknorm.engines.columns import Columns
from ducknorm.engines.passes import Tick
from ducknorm.transforms.evaluation.folds import row_hashes
from ducknorm.transforms.kernels.jit import Bools, Floats
from ducknorm.transforms.sampling import Rows
from ducknorm.transforms.summaries.merging import merge_all
from ducknorm.transforms.summaries.reservoir import scrambled
from ducknorm.transforms.table_fit import TableFit
from ducknorm.warehouse.batches import Layout, Part, read
from ducknorm.warehouse.connection import Connection

PASSED, PERIOD, IS_LATER = "passed", "period", "later"
"""A batch's extras: a hash of the columns that pass through, and two facts about the row's key."""


@dataclass(frozen=True)
class Prints:
    """For each row of a batch, in order, what tells it from others."""

    hashes: list[np.ndarray]
    """Of the row as it would be published."""
    periods: list[pa.Array]
    are_later: list[Bools]
    """Whether the row's key is beyond every published one."""

    def merge(self, other: Self) -> Self:
        parts = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(own + more for own, more in parts))


def source_prints(
    connection: Connection,
    part: Part,
    tick: Tick,
    *,
    columns: Columns,
    fit: TableFit,
    extras: dict[str, str],
) -> Prints:
    def prints_of(rows: Rows) -> Prints:
        are_later = rows.extras[IS_LATER].to_numpy(zero_copy_only=False)
        hashes = np.zeros(rows.batch.rows, np.uint64)
        if not are_later.all():
            values = fit.apply(rows.batch, columns.names, in_place=True)[0]
            hashes = _hashes(values[columns.positions], rows)
        return Prints([hashes], [rows.extras[PERIOD]], [are_later])

    with closing(read(connection, part, columns.layout.plus(extras))) as batches:
        return merge_all(map(prints_of, batches))


def output_hashes(connection: Connection, relation: str, layout: Layout) -> np.ndarray:
    with closing(read(connection, Part(relation, 0, 0), layout)) as batches:
        hashes = [_hashes(rows.batch.values, rows) for rows in batches]
    return np.concatenate([np.empty(0, np.uint64), *hashes])


def _hashes(values: Floats, rows: Rows) -> np.ndarray:
    return scrambled(row_hashes(values)) ^ rows.extras[PASSED].to_numpy()


def among(hashes: np.ndarray, published: np.ndarray) -> Bools:
    """Tell which rows are published. Of equal rows, as many are as the output has."""
    published = np.sort(published)
    if np.array_equal(np.sort(hashes), published):
        return np.ones(len(hashes), bool)
    order = np.argsort(hashes, kind="stable")
    ordered = hashes[order]
    earlier_copies = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
    copies = np.searchsorted(published, ordered, "right") - np.searchsorted(published, ordered)
    found = np.empty(len(hashes), bool)
    found[order] = earlier_copies < copies
    return found


def ranked(periods: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Return each row's index among the periods, and those in order with NULL last."""
    encoded = periods.combine_chunks().dictionary_encode(null_encoding="encode")
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    return np.argsort(order)[encoded.indices.to_numpy()], encoded.dictionary.take(order)
