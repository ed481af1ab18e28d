"""The engine that runs passes on this machine. Dask's engine extends it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from ducknorm.runtime.progress import progress
from ducknorm.transforms.summaries.merging import M
from ducknorm.warehouse.batches import Part
from ducknorm.warehouse.connection import Connection, with_enough_memory
from ducknorm.warehouse.source import Snapshot

P = ParamSpec("P")
R = TypeVar("R")


class Engine:
    """Treats the whole source as one part."""

    def __init__(self, connection: Connection, snapshot: Snapshot) -> None:
        self.connection = connection
        self.say = progress.get()  # passes report from other threads, which have no context
        self.parts = [Part(snapshot.relation, 0, snapshot.rows)]

    def call(
        self, function: Callable[Concatenate[Connection, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Run a function that needs the whole table."""
        work = partial(function, self.connection, *args, **kwargs)
        return with_enough_memory(self.connection, work)

    def reduce(self, title: str, jobs: Sequence[Callable[..., M]]) -> M:
        """Run each part's job, and merge the results in the parts' order."""
        (job,) = jobs
        (part,) = self.parts

        def tick(done: int) -> None:
            self.say(f"{title}: {done / part.rows:.0%} of {part.rows:,} rows")

        self.say(title)
        return with_enough_memory(self.connection, partial(job, self.connection, part, tick))

    def require_shared(self, paths: list[Path], place: str) -> None:
        """Refuse the setting at `place` unless every worker can reach these paths."""

    def each(self, title: str, job: Callable[..., M], **arguments: Any) -> M:
        """Run the same job on every part."""
        return self.reduce(title, [partial(job, **arguments)] * len(self.parts))
