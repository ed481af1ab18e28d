"""Where work on the rows happens. The same functions run on one machine and on Dask's workers."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from ducknorm.transforms.summaries.merging import M
from ducknorm.warehouse.batches import Part
from ducknorm.warehouse.connection import Connection
from ducknorm.warehouse.source import Snapshot

P = ParamSpec("P")
R = TypeVar("R")


class Engine:
    """This machine: the whole source is one part."""

    def __init__(
        self, connection: Connection, snapshot: Snapshot, say: Callable[[str], None]
    ) -> None:
        self.connection, self.say = connection, say
        self.parts = [Part(snapshot.relation, 0, snapshot.rows)]

    def call(
        self, function: Callable[Concatenate[Connection, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """One piece of work that needs the whole table."""
        return function(self.connection, *args, **kwargs)

    def reduce(self, title: str, jobs: Sequence[Callable[..., M]]) -> M:
        """Run each part's job, and merge the results in the parts' order."""
        (job,), (part,) = jobs, self.parts
        self.say(title)
        return job(
            self.connection,
            part,
            lambda done: self.say(f"{title}: {done / part.rows:.0%} of {part.rows:,} rows"),
        )

    def require_shared(self, paths: list[Path], key: str) -> None:
        """Refuse the config's `key` unless all who do the work can reach these paths."""

    def each(self, title: str, job: Callable[..., M], **arguments: Any) -> M:
        """The same job on every part."""
        return self.reduce(title, [partial(job, **arguments)] * len(self.parts))
