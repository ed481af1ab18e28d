"""What a pipeline has published so far, as the few statistics that guards compare with."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ducknorm.errors import InputError
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.summaries.drift import drift_tests, reference_of, typical_values
from ducknorm.transforms.summaries.repeats import Repeats
from ducknorm.transforms.summaries.traits import Traits, traits_of
from ducknorm.transforms.summaries.watch import Observed
from ducknorm.transforms.table_fit import TableFit

FORMAT_VERSION = 1
RECENT = 24  # more batches remember a longer season, but follow a trend later and store more
BLOCKS = 30  # more blocks show more of how batches differ, and also more noise
FEW_ROWS = 30  # statistics of so few rows are mostly noise, or a burst; more would delay blocking
_FROM_REFERENCE = 400  # values that stand in for a fit's rows: two for each knot of its CDF
_MAYBE_MISSING = 0.4  # a fit holds no row count, so even its fullest column may have had gaps


@dataclass(frozen=True)
class ColumnHistory:
    """One column's extremes over all batches, and its values in the recent ones, oldest first.

    The names are those of `Traits`. None means that no batch has told.
    """

    count: int = 0
    low: float | None = None
    high: float | None = None
    most_missing: float | None = None
    most_zeros: float | None = None
    most_alike: float | None = None
    most_placeholders: float | None = None
    largest_size: float | None = None
    largest_peak: float | None = None
    missing: Sequence[float] = ()
    sizes: Sequence[float] = ()
    is_counter: bool = False
    """Whether the first table's values never fell from one row to the next."""
    seed_distance: float = 0.0
    """How far the first table's blocks drift from it."""
    batch_distances: Sequence[float] = ()
    table_distances: Sequence[float] = ()

    def including(self, batches: Sequence[Traits], i: int) -> "ColumnHistory":
        """Add column `i` of each batch."""

        def told(name: str) -> list[float]:
            values = (float(getattr(batch, name)[i]) for batch in batches)
            return [value for value in values if not math.isnan(value)]

        return replace(
            self,
            count=self.count + int(sum(told("count"))),
            low=min(_known([self.low, *told("low")]), default=None),
            high=max(_known([self.high, *told("high")]), default=None),
            most_missing=_most(self.most_missing, told("missing")),
            most_zeros=_most(self.most_zeros, told("zeros")),
            most_alike=_most(self.most_alike, told("alike")),
            most_placeholders=_most(self.most_placeholders, told("placeholders")),
            largest_size=_most(self.largest_size, told("size")),
            largest_peak=_most(self.largest_peak, told("peak")),
            missing=_recent(self.missing, told("missing")),
            sizes=_recent(self.sizes, told("size")),
        )

    def glimpsing(self, batch: Traits, i: int, rows: int) -> "ColumnHistory":
        """Add column `i` of a batch of few rows, whose noise must not blunt the guards for good."""
        noise = rows**-0.5
        shares = ("missing", "zeros", "alike")
        least = {name: np.maximum(getattr(batch, name) - noise, 0) for name in shares}
        added = self.including([replace(batch, **least)], i)
        return replace(
            added,
            largest_size=self.largest_size or added.largest_size,
            largest_peak=self.largest_peak or added.largest_peak,
        )


@dataclass(frozen=True)
class History:
    columns: Mapping[str, ColumnHistory] = field(default_factory=dict)
    """By name, in lower case."""
    rows: int = 0
    """Of the table that was published last."""
    batch_rows: Sequence[int] = ()
    """Of the recent real batches, which the first table's blocks are not."""
    most_repeats: float | None = None

    def of(self, column: str) -> ColumnHistory | None:
        return self.columns.get(column.lower())

    @classmethod
    def seeded(cls, observed: Observed) -> "History":
        """Start from a first table, whose blocks stand in for earlier batches."""
        repeats = _most(None, [each.share for each in _repeats(_blocks(observed))])
        return cls(_seeded_columns(observed), observed.rows, (), repeats)

    @classmethod
    def from_fit(cls, fit: TableFit) -> "History":
        """Start from a fit, whose rows count as one batch. It tells nothing about repeated rows."""
        counts = [int(block.overall.count[series]) for block, series in fit.places.values()]
        rows = max(counts, default=0)
        # Columns that share the largest count are very likely complete.
        doubt = 0.0 if counts.count(rows) > 1 else _MAYBE_MISSING
        columns = {
            fit.source_of(column).lower(): _fitted_column(fit, column, rows, doubt)
            for column in fit.columns
        }
        return cls(columns, rows)

    def extended(
        self, judged: Observed, whole: Observed, fit: TableFit | None, rows: int | None = None
    ) -> "History":
        """Add the rows that were judged and published. `fit` is the one published before them.

        `whole` seeds the columns that are new. `rows` counts the table, if that is larger.
        """
        rows = whole.rows if rows is None else rows
        unknown = [i for i, name in enumerate(whole.names) if self.of(name) is None]
        columns = {**self.columns, **_seeded_columns(whole.only(unknown))}
        if not judged.sampled:
            return replace(self, columns=columns, rows=rows)
        is_batch = judged.rows < rows
        # Batches may follow a table that was judged whole, and they will resemble its last block.
        parts = [judged] if is_batch else [judged, _blocks(judged)[-1]]
        traits = [traits_of(part.values, part.offsets) for part in parts]
        for i, name in enumerate(judged.names):
            if (past := self.of(name)) is not None:
                if judged.rows <= FEW_ROWS:
                    added = past.glimpsing(traits[0], i, judged.rows)
                else:
                    added = past.including(traits, i)
                distance = _distance_from(fit, judged, i)
                columns[name.lower()] = _with_distance(added, distance, is_batch)
        batch_rows = (*self.batch_rows, judged.rows)[-RECENT:] if is_batch else self.batch_rows
        repeats = _most(self.most_repeats, [_least_share(each) for each in _repeats(parts)])
        return History(columns, rows, batch_rows, repeats)

    def to_json(self) -> str:
        columns = {name: vars(column) for name, column in self.columns.items()}
        data = {"format_version": FORMAT_VERSION, **vars(self), "columns": columns}
        return json.dumps(data, separators=(",", ":"), allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> "History":
        data = json.loads(text)
        if (version := data.pop("format_version", None)) != FORMAT_VERSION:
            raise InputError(
                f"the guards' history has format {version}, and this release reads format "
                f"{FORMAT_VERSION}. Upgrade ducknorm."
            )
        columns = {name: ColumnHistory(**_frozen(each)) for name, each in data["columns"].items()}
        return cls(**{**_frozen(data), "columns": columns})


def beside_reference(
    fit: TableFit, observed: Observed, i: int
) -> tuple[dict[str, Any], Floats] | None:
    """Return the fit's reference for column `i`, and the column's values under the fit's offset."""
    name = observed.names[i]
    if name not in fit.places:
        by_source = {fit.source_of(column).lower(): column for column in fit.columns}
        name = by_source.get(name.lower(), name)
    if (reference := fit.reference.get(name)) is None:
        return None
    return reference, observed.values[i] + (observed.offsets[i] - float(fit.offsets.get(name, 0)))


def _blocks(observed: Observed) -> list[Observed]:
    count = min(max(observed.sampled // FEW_ROWS, 1), BLOCKS)
    return [block for block in observed.blocks(count) if block.sampled]


def _seeded_columns(observed: Observed) -> dict[str, ColumnHistory]:
    if not observed.names or not observed.sampled:
        return {}
    blocks = _blocks(observed)
    traits = [traits_of(block.values, block.offsets) for block in blocks]
    columns = {}
    for i, name in enumerate(observed.names):
        values = observed.values[i][np.isfinite(observed.values[i])]
        is_counter = len(values) > 1 and values[0] < values[-1] and (np.diff(values) >= 0).all()
        distance = _seed_distance([block.values[i] for block in blocks], len(observed.names))
        start = ColumnHistory(is_counter=bool(is_counter), seed_distance=distance)
        columns[name.lower()] = start.including(traits, i)
    return columns


def _seed_distance(blocks: Sequence[Floats], columns: int) -> float:
    """Return the largest lasting distance of a block that drifts, which is 0 for shuffled rows.

    Each block is compared with all rows, which shows a season, and the last one with those before
    it, which shows a trend.
    """
    whole = reference_of(np.concatenate(blocks))
    pairs = [(whole, block) for block in blocks]
    if len(blocks) > 1:
        pairs.append((reference_of(np.concatenate(blocks[:-1])), blocks[-1]))
    tests = [test for pair in pairs for test in drift_tests(*pair, columns) if test.found]
    return _rounded(max((test.lasting for test in tests), default=0.0))


def _fitted_column(fit: TableFit, column: str, rows: int, doubt: float) -> ColumnHistory:
    block, series = fit.places[column]
    count, offset = int(block.overall.count[series]), float(fit.offsets.get(column, 0))
    missing = _rounded(1 - count / max(rows, 1))
    past = ColumnHistory()
    if (reference := fit.reference.get(column)) and reference["values"]:
        values = typical_values(reference, _FROM_REFERENCE)
        # Shuffled, since sorted values would look like runs.
        shuffled = np.random.default_rng(0).permutation(values)
        past = past.including([traits_of(shuffled[None], np.array([offset]))], 0)
        count = min(count, reference["upto"][-1])
    if count:
        low, high = float(block.overall.low[series]), float(block.overall.high[series])
        peak = past.largest_peak or max(abs(low + offset), abs(high + offset)) or None
        past = replace(past, low=low + offset, high=high + offset, largest_peak=peak)
    return replace(past, count=count, missing=(missing,), most_missing=min(missing + doubt, 1.0))


def _distance_from(fit: TableFit | None, judged: Observed, i: int) -> float | None:
    pair = None if fit is None else beside_reference(fit, judged, i)
    tests = [] if pair is None else drift_tests(*pair, len(judged.names))
    return max((test.lasting for test in tests), default=None)


def _with_distance(past: ColumnHistory, distance: float | None, is_batch: bool) -> ColumnHistory:
    if is_batch:
        return replace(past, batch_distances=_recent(past.batch_distances, _known([distance])))
    return replace(past, table_distances=_recent(past.table_distances, _known([distance])))


def _repeats(parts: Sequence[Observed]) -> list[Repeats]:
    return [each for part in parts for each in part.repeats() if each.evidence]


def _least_share(repeats: Repeats) -> float:
    """Return the share of repeated rows, less its noise if it rests on few rows."""
    noise = repeats.evidence**-0.5 if repeats.evidence <= FEW_ROWS else 0.0
    return max(repeats.share - noise, 0.0)


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _most(earlier: float | None, values: Sequence[float]) -> float | None:
    return max(_known([earlier, *map(_rounded, values)]), default=None)


def _recent(earlier: Sequence[float], values: Sequence[float]) -> tuple[float, ...]:
    return (*earlier, *map(_rounded, values))[-RECENT:]


def _rounded(value: float) -> float:
    """Keep three digits, which no guard's margin notices, so that the JSON is small."""
    return min(float(f"{value:.3g}"), np.finfo(float).max)


def _frozen(data: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}
