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
            raise InputError(f"{self.column!r} is NULL in every row. Name another column.")
        # A late row from before the rows that expired must not make those look deleted.
        floor = self._value(f"greatest({self._typed(first)}, {self._typed(expired_before)})")
        recent = self._less(f"least({self._typed(source_last)}, {self._typed(last)})", lookback)
        start = floor if redo_all else self._value(f"greatest({recent}, {self._typed(floor)})")
        spans = self._backfilled(floor) if floor != first else []
        spans += self._differing(f"value >= {text(floor)} AND value < {text(start)}")
        ranges = Ranges(self.column, (*spans, (start, None)), source_nulls or output_nulls)
        older = f"(FROM {self.output} WHERE {name(self.column)} < {text(floor)})"
        (expired,) = self._row(f"SELECT count(*) FROM {ranges.outside(older)}")
        return Changes(ranges, last, floor if expired else None, expired)

    def _extent(self, relation: str) -> tuple[str | None, str | None, bool]:
        """Return the first value, the last plausible one, and whether any is NULL."""
        plausible = {
            "time": f"value <= {text(str(dt.date.today() + _NEAR_FUTURE))}",
            "number": "isfinite(value::DOUBLE)",
        }.get(kind_of(self.column_type), "true")
        values = self._values(relation)

        def end(where: str, order: str) -> str | None:
            # Unlike `min` and `max`, this lets DuckDB skip row groups by their statistics.
            return self._value(f"FROM {values} WHERE {where} ORDER BY value {order} LIMIT 1")

        known = "value IS NOT NULL"
        last = end(f"{known} AND {plausible}", "DESC") or end(known, "DESC")
        nulls = self._value(f"SELECT 1 FROM {values} WHERE value IS NULL LIMIT 1")
        return end(known, "ASC"), last, bool(nulls)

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
        """Return the spans of expired rows that the source has again, and with more rows."""
        buckets = [b for b in self._buckets(f"value < {text(floor)}") if b.differs and b.in_source]
        for bucket in buckets:
            if bucket.in_source <= bucket.in_output:
                raise InputError(
                    f"the source has {counted(bucket.in_source, 'row')} with {self.column!r} near "
                    f"{bucket.first}, where the output keeps {bucket.in_output:,} that have "
                    "expired. Redoing that range would lose them. Delete the late rows, or restore "
                    "the expired ones."
                )
        return [(bucket.first, bucket.last) for bucket in buckets]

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
