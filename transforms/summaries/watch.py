"""The samples that guards judge: of the whole table, of its earlier rows and of its new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ducknorm.transforms.evaluation.folds import sample_size
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Floats, Ints
from ducknorm.transforms.sampling import Rows
from ducknorm.transforms.summaries.repeats import Copies, Repeats
from ducknorm.transforms.summaries.reservoir import Reservoir

_HASHED_ROWS = 100_000  # more would see a smaller batch repeat old rows, and take longer to sort
_SPARE = 1.1  # with this margin on the expected count, a sample hardly ever falls short
_STRETCHES = 1000  # more place a repeat more exactly, and keep more entries for a common row


@dataclass(frozen=True)
class Observed:
    """A sample of the table's rows from `start` to `stop`, in the table's order."""

    names: tuple[str, ...]
    values: Floats
    """One row for each name, less its offset."""
    offsets: Floats
    positions: Ints
    start: int
    stop: int
    copies: tuple[Copies, ...]

    @property
    def rows(self) -> int:
        return self.stop - self.start

    @property
    def sampled(self) -> int:
        return len(self.positions)

    def repeats(self) -> list[Repeats]:
        """Measure the repeated rows, once for each sample of hashes."""
        return [copies.repeats(self.start, self.stop) for copies in self.copies]

    def only(self, columns: list[int]) -> "Observed":
        names = tuple(self.names[i] for i in columns)
        return replace(
            self, names=names, values=self.values[columns], offsets=self.offsets[columns]
        )

    def between(self, start: int, stop: int) -> "Observed":
        part = slice(*np.searchsorted(self.positions, [start, stop]))
        values, positions = self.values[:, part], self.positions[part]
        return replace(self, values=values, positions=positions, start=start, stop=stop)

    def blocks(self, count: int) -> list["Observed"]:
        """Cut the rows into `count` blocks of equal length."""
        edges = np.linspace(self.start, self.stop, count + 1).astype(int).tolist()
        return [self.between(start, stop) for start, stop in zip(edges, edges[1:], strict=False)]


@dataclass(frozen=True)
class Watched:
    """What a `Watcher` has drawn. Each reservoir's keys are its rows' positions."""

    earlier_rows: int
    earlier: Reservoir
    new: Reservoir
    copies: Copies
    new_copies: Copies
    """A denser sample of the new rows alone, since `copies` may hold few of a small batch."""

    def merge(self, other: "Watched") -> "Watched":
        return Watched(
            self.earlier_rows,
            _merged(self.earlier, other.earlier),
            _merged(self.new, other.new),
            self.copies.merge(other.copies),
            self.new_copies.merge(other.new_copies),
        )

    def observed(
        self,
        names: dict[str, int],
        offsets: Mapping[str, int],
        start: int = 0,
        stop: int | None = None,
    ) -> Observed:
        """Return the rows from `start` to `stop`. `names` gives each column's row in the batch."""
        rows = self.earlier.seen + self.new.seen
        stop = rows if stop is None else min(stop, rows)
        start = min(start, stop)
        copies = [self.copies]
        if stop <= self.earlier_rows:
            drawn = self.earlier
        elif start >= self.earlier_rows:
            drawn = self.new
            copies += [self.new_copies] if len(self.new_copies.hashes) else []
        else:
            # The lowest tickets of the whole table are among the lowest of its two parts.
            drawn = self.earlier.merge(self.new)
        positions = drawn.extras["position"].to_numpy()
        order = np.argsort(positions, kind="stable")
        sample = Observed(
            tuple(names),
            drawn.batch.values[list(names.values())][:, order],
            np.array([float(offsets.get(name, 0)) for name in names]),
            positions[order],
            0,
            rows,
            tuple(each.compacted() for each in copies),
        )
        return sample.between(start, stop)


@dataclass(frozen=True)
class Watcher:
    """Plans the samples of a table of `rows`, which had `earlier_rows` when last published."""

    rows: int
    earlier_rows: int
    width: int
    places: Ints | None = None
    """Where each row is to count as standing, if the earlier rows do not lead the table."""

    def draw(self, rows: Rows, hashes: np.ndarray) -> Watched:
        """Sample one batch, given the hash of each whole row."""
        stop, new_rows = rows.start + rows.batch.rows, self.rows - self.earlier_rows
        if self.places is None:
            earlier = min(max(self.earlier_rows, rows.start), stop) - rows.start
        else:
            earlier = int(np.count_nonzero(self.places[rows.start : stop] < self.earlier_rows))
        needs_denser = (
            self.earlier_rows > 0 and self.rows > _HASHED_ROWS and stop - rows.start > earlier
        )
        denser = sample_size(self.width) / max(new_rows, 1) if needs_denser else None
        return Watched(
            self.earlier_rows,
            self._sample(rows, False, min(self.earlier_rows, self.rows), earlier),
            self._sample(rows, True, new_rows, rows.batch.rows - earlier),
            self._copies(hashes, rows.start, _HASHED_ROWS / max(self.rows, 1), False),
            self._copies(hashes if denser else hashes[:0], rows.start, denser or 0, True),
        )

    def _placed(self, chosen: Ints, start: int) -> Ints:
        return chosen + start if self.places is None else self.places[chosen + start]

    def _sample(self, rows: Rows, is_new: bool, population: int, seen: int) -> Reservoir:
        size = sample_size(self.width)
        tickets = rows.tickets if seen else rows.tickets[:0]
        chosen = _lowest(tickets, _SPARE * size / max(population, 1))
        chosen = chosen[(self._placed(chosen, rows.start) >= self.earlier_rows) == is_new]
        batch = Batch(rows.batch.values.take(chosen, axis=1))
        positions = {"position": pa.array(self._placed(chosen, rows.start))}
        hopeful = Reservoir(size, batch, tickets[chosen], seen, positions)
        return hopeful.keeping(np.arange(len(chosen)))

    def _copies(self, hashes: np.ndarray, start: int, share: float, only_new: bool) -> Copies:
        chosen = _lowest(hashes, share)
        chosen = chosen[self._placed(chosen, start) >= (self.earlier_rows if only_new else 0)]
        # Stretches are counted from the first new row, so that none holds both old and new rows.
        length = max(self.rows // _STRETCHES, 1)
        positions = self._placed(chosen, start)
        stretches = np.maximum(positions - (positions - self.earlier_rows) % length, 0)
        return Copies(hashes[chosen], stretches, np.ones(len(chosen), np.int64)).compacted()


def _lowest(hashes: np.ndarray, share: float) -> Ints:
    """Return the indices of the hashes that lie in the lowest `share` of all possible ones."""
    return np.flatnonzero(hashes <= np.uint64(min(int(share * 2**64), 2**64 - 1)))


def _merged(first: Reservoir, second: Reservoir) -> Reservoir:
    if first.seen and second.seen:
        return first.merge(second)
    return first if first.seen else second
