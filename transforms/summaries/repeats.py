"""Counting repeated rows, in a sample by row hash, which holds all copies of a row or none."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ducknorm.transforms.kernels.jit import Ints


@dataclass(frozen=True)
class Repeats:
    share: float
    """Of the rows, how many repeat one that stands before them."""
    evidence: float
    """How many independent rows the share is worth: copies of one row count about once."""


@dataclass(frozen=True)
class Copies:
    """The sampled rows' hashes, each with a count for every stretch of the table that holds it."""

    hashes: np.ndarray
    stretches: Ints
    """The position of each stretch's first row."""
    counts: Ints

    def merge(self, other: Self) -> Self:
        return type(self)(
            np.concatenate([self.hashes, other.hashes]),
            np.concatenate([self.stretches, other.stretches]),
            np.concatenate([self.counts, other.counts]),
        )

    def compacted(self) -> Self:
        """Return one entry for each hash and stretch, sorted by both."""
        if not len(self.hashes):
            return self
        order = np.lexsort((self.stretches, self.hashes))
        hashes, stretches = self.hashes[order], self.stretches[order]
        starts = np.flatnonzero(_changes(hashes) | _changes(stretches))
        return type(self)(
            hashes[starts], stretches[starts], np.add.reduceat(self.counts[order], starts)
        )

    def repeats(self, start: int, stop: int) -> Repeats:
        """Measure the stretches that begin from `start` to `stop`, once compacted."""
        inside = (self.stretches >= start) & (self.stretches < stop)
        if not inside.any():
            return Repeats(0.0, 0.0)
        originals = np.count_nonzero(_changes(self.hashes) & inside)
        starts = np.flatnonzero(_changes(self.hashes[inside]))
        counts = np.add.reduceat(self.counts[inside], starts).astype(float)
        rows = counts.sum()
        return Repeats(float(1 - originals / rows), float(rows**2 / np.square(counts).sum()))


def _changes(ordered: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], ordered[1:] != ordered[:-1]])
