"""Writing transformed batches beside the columns that pass through, whose types stay exact."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.sql.quoting import PREFIX, name, restored
from ducknorm.warehouse.batches import Part
from ducknorm.warehouse.catalog import collations, survives_arrow
from ducknorm.warehouse.connection import Connection, cursor, interruptibly
from ducknorm.warehouse.outputs import Sink
from ducknorm.warehouse.parquet_types import for_parquet, require_exact


@dataclass(frozen=True)
class Shape:
    """The output's columns."""

    types: Mapping[str, str]
    """The source's columns, which keep their places."""
    computed: Sequence[str]
    """The names of a batch's rows of values. One that the source lacks is added at the end."""
    offsets: Mapping[str, int]
    """What an inverse adds back to each column, in exact arithmetic."""
    huge_values: bool = False
    """Whether text and BLOBs are too large to be copied into batches."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.types, *self.computed]))

    @property
    def carried(self) -> dict[str, str]:
        """Columns that travel with the batches. Others are joined back on by position."""
        computed = set(self.computed)
        too_large = ("VARCHAR", "BLOB") if self.huge_values else ()
        return {
            column: name(column)
            for column, kind in self.types.items()
            if column not in computed and survives_arrow(kind) and kind not in too_large
        }


def write(
    connection: Connection,
    part: Part,
    shape: Shape,
    batches: Iterator[tuple[Sequence[Floats], Mapping[str, pa.Array]]],
    sink: Sink,
    most_rows: int,
) -> None:
    """Stream the batches to `sink`, and join on the columns that Arrow would change.

    `most_rows` is how many rows may be held at once.
    """
    carried = list(shape.carried)
    streamed = {column: f"c{i}" for i, column in enumerate([*shape.computed, *carried])}
    joined = {column: kind for column, kind in shape.types.items() if column not in streamed}
    if sink.path:
        require_exact(connection, part.relation, joined, sink.path.parent)
    failures: list[BaseException] = []
    arrays = ([*map(pa.array, values), *(extras[c] for c in carried)] for values, extras in batches)
    records = (pa.record_batch(each, list(streamed.values())) for each in arrays)
    first = next(records)

    def stream() -> Iterator[pa.RecordBatch]:
        yield first
        try:
            yield from records
        except Exception as error:  # DuckDB would pass on only its text
            failures.append(error)
            raise

    selected = {column: f"new.{alias}" for column, alias in streamed.items()}
    for column in shape.computed:
        value = f"nullif({selected[column]}, 'nan'::DOUBLE)"
        selected[column] = restored(value, shape.offsets.get(column, 0))
    texts = [column for column in carried if shape.types[column] == "VARCHAR" and not sink.path]
    for column, collation in collations(connection, part.relation, texts).items():
        selected[column] += f" COLLATE {name(*collation.split('.'))}"
    for column, kind in joined.items():
        value = f"old.{name(column)}"
        selected[column] = for_parquet(value, kind) if sink.path else value
    old = f"SELECT {', '.join(map(name, joined))} FROM {part.relation}"
    join = f" POSITIONAL JOIN ({old}) AS old" if joined else ""
    columns = ", ".join(f"{selected[column]} AS {name(column)}" for column in shape.columns)
    query = f"SELECT {columns} FROM {PREFIX}stream AS new{join}"
    with cursor(connection) as own:
        own.register(f"{PREFIX}stream", pa.RecordBatchReader.from_batches(first.schema, stream()))
        try:
            interruptibly(own, lambda: sink.write(own, query, most_rows))
        except duckdb.Error:
            if failures:
                raise failures[0] from None
            raise
