"""Finding where a growing source may differ from its output, by reading one column of each."""

import datetime as dt
import math
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ducknorm.errors import InputError, counted
from ducknorm.transforms.sql.quoting import name, number, text
from ducknorm.warehouse.catalog import kind_of
from ducknorm.warehouse.connection import Connection
from ducknorm.warehouse.ranges import Ranges, Span

_BUCKETS = 4096  # for numbers: more redo fewer rows around a late one, and take longer to count
_NEAR_FUTURE = dt.timedelta(days=2)  # room for any time zone; a later value is likely a mistake
_MOST_SPANS = 32  # more skip more of the rows between late ones, and slow every scan


@dataclass(frozen=True)
class Changes:
    ranges: Ranges
    """The rows to read again. They always take in the source's last value."""
    last: str | None
    """The output's last value."""
    expired_before: str | None
    """Output rows before this value stay, although the source no longer has them."""
    expired_rows: int


@dataclass(frozen=True)
class Growth:
    """A source and its output, which both grow by `column`."""

    connection: Connection
    source: str
    output: str
    column: str
    column_type: str

    def changes(
        self, lookback: float | dt.timedelta, expired_before: str | None, redo_all: bool = False
    ) -> Changes:
        """Find the recent rows, and older ones whose count differs. `redo_all` takes every row."""
        first, source_last, source_nulls = self._extent(self.source)
        _, last, output_nulls = self._extent(self.output)
        if first is None or source_last is None:
            cause = f"{self.column!r} is NULL in every row" if source_nulls else "it has no rows"
            raise InputError(f"nothing can be read from the source: {cause}. Load it first.")
        floor = first
        if expired_before:  # a stray older row must not make the rows that expired look deleted
            floor = self._end(self.source, f"value >= {text(expired_before)}") or expired_before
        recent = self._less(f"least({self._typed(source_last)}, {self._typed(last)})", lookback)
        start = floor if redo_all else self._value(f"greatest({recent}, {self._typed(floor)})")
        older = f"(FROM {self.output} WHERE {name(self.column)} < {text(floor)})"
        spans = self._backfilled(floor) if floor != first else []
        if start != floor:
            is_cut = self._count(older) and self._has_fewer(f"value = {text(floor)}")
            lowest = f"value {'>' if is_cut else '>='} {text(floor)}"
            spans += self._differing(f"{lowest} AND value < {text(start)}")
        ranges = Ranges(self.column, (*spans, (start, None)), source_nulls or output_nulls)
        expired = self._count(ranges.outside(older))
        return Changes(ranges, last, floor if expired else None, expired)

    def _has_fewer(self, where: str) -> bool:
        """Tell whether the source has fewer such rows, as when a purge cuts through a day."""
        source, output = (
            f"{self._values(each)} WHERE {where}" for each in (self.source, self.output)
        )
        return self._count(source) < self._count(output)

    def _count(self, rows: str) -> int:
        return self._row(f"SELECT count(*) FROM {rows}")[0]

    def _end(self, relation: str, where: str, order: str = "ASC") -> str | None:
        """Return the lowest or highest value. Unlike `min`, this lets DuckDB skip row groups."""
        known = f"{self._values(relation)} WHERE value IS NOT NULL AND {where}"
        return self._value(f"FROM {known} ORDER BY value {order} LIMIT 1")

    def _extent(self, relation: str) -> tuple[str | None, str | None, bool]:
        """Return the first value, the last plausible one, and whether any is NULL."""
        plausible = {
            "time": f"value <= {text(str(dt.date.today() + _NEAR_FUTURE))}",
            "number": "isfinite(value::DOUBLE)",
        }.get(kind_of(self.column_type), "true")
        last = self._end(relation, plausible, "DESC") or self._end(relation, "true", "DESC")
        nulls = self._value(f"SELECT 1 FROM {self._values(relation)} WHERE value IS NULL LIMIT 1")
        return self._end(relation, "true"), last, bool(nulls)

    def _less(self, value: str, lookback: float | dt.timedelta) -> str:
        """Return SQL for the value less the lookback, which is NULL beyond the column's type."""
        if not lookback:
            return value
        if isinstance(lookback, dt.timedelta):
            lessened = f"{value} - to_seconds({number(lookback.total_seconds())})"
        elif kind_of(self.column_type) == "integer":
            lessened = f"{value}::HUGEINT - {math.ceil(lookback)}"
        else:
            lessened = f"{value} - {number(lookback)}"
        return f"TRY(CAST({lessened} AS {self.column_type}))"

    def _differing(self, where: str) -> list[Span]:
        """Return the spans in which the two sides do not have the same values equally often."""
        sides = [f"{self._values(each)} WHERE {where}" for each in (self.source, self.output)]
        totals = [self._row(f"SELECT count(*), sum(hash(value)) FROM {side}") for side in sides]
        if totals[0] == totals[1]:
            return []
        runs = groupby(self._buckets(where), lambda bucket: bucket.differs)
        found = [list(run) for differs, run in runs if differs]
        if len(found) > _MOST_SPANS:
            found[_MOST_SPANS - 1 :] = [[found[_MOST_SPANS - 1][0], found[-1][-1]]]
        return [(run[0].first, run[-1].last) for run in found]

    def _backfilled(self, floor: str) -> list[Span]:
        """Return the spans among the expired rows in which the source has more than the output."""
        spans: list[Span] = []
        buckets = self._buckets(f"value < {text(floor)}")
        for is_new, run in groupby(buckets, lambda bucket: not bucket.in_output):
            if is_new:
                new = list(run)
                spans.append((new[0].first, new[-1].last))
            else:
                spans += filter(None, [self._restored(b) for b in run if b.differs and b.in_source])
        return spans

    def _restored(self, bucket: "_Bucket") -> Span | None:
        """Return the span of the source's rows in a bucket, if redoing it gains and loses none."""
        within = f"value BETWEEN {text(bucket.first)} AND {text(bucket.last)}"
        first, last = (self._end(self.source, within, order) or "" for order in ("ASC", "DESC"))
        within = f"value BETWEEN {text(first)} AND {text(last)}"
        source, output = (
            f"FROM {self._values(e)} WHERE {within}" for e in (self.source, self.output)
        )
        if lost := self._count(f"({output} EXCEPT ALL {source})"):
            raise InputError(
                f"the source has rows with {self.column!r} at {first}, among rows that have "
                f"expired. Redoing that range would lose {counted(lost, 'row')} that only the "
                "output keeps. Delete the late rows, or restore the expired ones."
            )
        return (first, last) if self._count(f"({source} EXCEPT ALL {output})") else None

    def _buckets(self, where: str) -> list["_Bucket"]:
        bucket = self._bucket_sql()
        measures = (
            "count(*) AS n, sum(hash(value)) AS digest, min(value) AS low, max(value) AS high"
        )
        sides = [f"{self._values(each)} WHERE {where}" for each in (self.source, self.output)]
        source, output = (
            f"(SELECT {bucket} AS bucket, {measures} FROM {s} GROUP BY 1)" for s in sides
        )
        query = f"""SELECT least(s.low, o.low)::VARCHAR, greatest(s.high, o.high)::VARCHAR,
            coalesce(s.n, 0), coalesce(o.n, 0), s.digest IS DISTINCT FROM o.digest
            FROM {source} AS s FULL JOIN {output} AS o USING (bucket) ORDER BY bucket"""
        return [_Bucket(*row) for row in self.connection.execute(query).fetchall()]

    def _bucket_sql(self) -> str:
        if kind_of(self.column_type) in ("time", "text"):
            return period_sql("value", self.column_type)
        sample = f"{self._values(self.output)} USING SAMPLE reservoir(10000 ROWS) REPEATABLE (0)"
        # Quantiles, so that one value far in the future does not put all others in one bucket.
        (ends,) = self._row(f"SELECT quantile_disc(value::DOUBLE, [0.01, 0.99]) FROM {sample}")
        width = (ends[1] - ends[0]) / _BUCKETS if ends else 0
        return f"floor(value::DOUBLE / {number(width)})" if 0 < width < math.inf else "value"

    def _values(self, relation: str) -> str:
        return f"(SELECT CAST({name(self.column)} AS {self.column_type}) AS value FROM {relation})"

    def _typed(self, value: str | None) -> str:
        return f"CAST({'NULL' if value is None else text(value)} AS {self.column_type})"

    def _value(self, sql: str) -> Any:
        return self._row(f"SELECT ({sql})::VARCHAR")[0]

    def _row(self, query: str) -> tuple[Any, ...]:
        return self.connection.execute(query).fetchall()[0]


@dataclass(frozen=True)
class _Bucket:
    first: str
    last: str
    in_source: int
    in_output: int
    differs: bool


def period_sql(value: str, column_type: str) -> str:
    """Return SQL for the period that a value is in: its day, or else the value itself."""
    return f"CAST({value} AS DATE)" if kind_of(column_type) == "time" else value
