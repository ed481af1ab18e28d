"""A seeded sample of rows that does not depend on how they were split into batches or workers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from ducknorm.transforms.batch import Batch
from ducknorm.transforms.jit import Bools, Ints


def scrambled(numbers: np.ndarray) -> np.ndarray:
    """A fixed one-to-one hash of 64-bit numbers (the finalizer of SplitMix64)."""
    mixed = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


@dataclass(frozen=True)
class Reservoir:
    """The `size` rows whose positions have the smallest hashes, in the table's order."""

    size: int
    batch: Batch
    tickets: np.ndarray
    seen: int
    """How many rows were eligible."""
    keys: pa.Array | None = None

    @classmethod
    def of(
        cls,
        size: int,
        batch: Batch,
        tickets: np.ndarray,
        eligible: Bools | None,
        keys: pa.Array | None = None,
    ) -> Self:
        rows = np.arange(batch.rows) if eligible is None else np.flatnonzero(eligible)
        kept = rows[_smallest(tickets[rows], size)]
        return cls(
            size,
            batch.take(kept),
            tickets[kept],
            len(rows),
            None if keys is None else keys.take(kept),
        )

    def merge(self, other: Self) -> Self:
        tickets = np.concatenate([self.tickets, other.tickets])
        kept = _smallest(tickets, self.size)
        groups = None
        if self.batch.groups is not None and other.batch.groups is not None:
            groups = np.concatenate([self.batch.groups, other.batch.groups])
        batch = Batch(np.hstack([self.batch.values, other.batch.values]), groups).take(kept)
        keys = None if self.keys is None else pa.concat_arrays([self.keys, other.keys]).take(kept)
        return type(self)(self.size, batch, tickets[kept], self.seen + other.seen, keys)


def _smallest(tickets: np.ndarray, size: int) -> Ints:
    if len(tickets) <= size:
        return np.arange(len(tickets))
    return np.flatnonzero(tickets <= np.partition(tickets, size - 1)[size - 1])
