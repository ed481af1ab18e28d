"""A seeded sample of rows that does not depend on how they were split into batches or workers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Bools, kernel

_SPARE = 1.1  # with this margin on the expected count, a sample hardly ever falls short


@kernel
def scrambled(numbers: np.ndarray) -> np.ndarray:
    """Hash unsigned 64-bit numbers one to one, by the finalizer of SplitMix64."""
    out = np.empty(len(numbers), np.uint64)
    for i in range(len(numbers)):
        mixed = numbers[i] + np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = mixed ^ (mixed >> np.uint64(31))
    return out


@dataclass(frozen=True)
class Draw:
    """A plan to sample `size` rows, from about `population` eligible ones in the whole table."""

    size: int
    population: int

    def sample(
        self,
        batch: Batch,
        tickets: np.ndarray,
        eligible: Bools | None,
        extras: Mapping[str, pa.Array] | None = None,
    ) -> "Reservoir":
        """Sample a batch, looking only at the tickets that are low enough to have a chance."""
        share = _SPARE * self.size / max(self.population, 1)
        hopeful = tickets <= np.uint64(min(int(share * 2**64), 2**64 - 1))
        rows = np.flatnonzero(hopeful if eligible is None else hopeful & eligible)
        seen = batch.rows if eligible is None else int(np.count_nonzero(eligible))
        return Reservoir(self.size, batch, tickets, seen, extras or {}).keeping(rows)


@dataclass(frozen=True)
class Reservoir:
    """The `size` rows whose positions have the smallest hashes, in the table's order."""

    size: int
    batch: Batch
    tickets: np.ndarray
    seen: int
    """How many rows were eligible."""
    extras: Mapping[str, pa.Array] = field(default_factory=dict)

    def keeping(self, rows: np.ndarray) -> Self:
        if len(rows) > self.size:
            tickets = self.tickets[rows]
            rows = rows[tickets <= np.partition(tickets, self.size - 1)[self.size - 1]]
        extras = {key: values.take(rows) for key, values in self.extras.items()}
        return type(self)(self.size, self.batch.take(rows), self.tickets[rows], self.seen, extras)

    def merge(self, other: Self) -> Self:
        groups = None
        if self.batch.groups is not None and other.batch.groups is not None:
            groups = np.concatenate([self.batch.groups, other.batch.groups])
        batch = Batch(np.hstack([self.batch.values, other.batch.values]), groups)
        extras = {
            key: pa.concat_arrays([own, other.extras[key]]) for key, own in self.extras.items()
        }
        tickets = np.concatenate([self.tickets, other.tickets])
        both = type(self)(self.size, batch, tickets, self.seen + other.seen, extras)
        return both if batch.rows <= self.size else both.keeping(np.arange(batch.rows))
