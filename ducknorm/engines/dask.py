"""The engine for Dask. Workers read and write the Parquet files; only summaries come back."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Concatenate

import pyarrow.parquet as pq

from ducknorm import __version__
from ducknorm.config.config import Config
from ducknorm.engines.local import Engine, P, R
from ducknorm.errors import DucknormError, InputError
from ducknorm.pipeline.allocator import reusing_memory
from ducknorm.transforms.sql.quoting import name
from ducknorm.transforms.summaries.merging import M, merge_all
from ducknorm.warehouse.batches import Part
from ducknorm.warehouse.catalog import column_types
from ducknorm.warehouse.connection import Connection, Warehouse
from ducknorm.warehouse.files import parquet_sql
from ducknorm.warehouse.source import Snapshot

_PART_VALUES = 25_000_000
_RETRIES = 3
_WORKER_WAIT = 60


class ClusterEngine(Engine):
    def __init__(
        self,
        client: Any,
        connection: Connection,
        snapshot: Snapshot,
        config: Config,
        say: Callable[[str], None],
    ) -> None:
        super().__init__(connection, snapshot, say)
        self.client, self.config, self.width = client, config, len(snapshot.types)
        self._await_workers()
        self.require_shared(list(snapshot.parquet), "source")
        self.slots = sum(client.nthreads().values())
        size = min(_PART_VALUES // self.width, -(-snapshot.rows // (2 * self.slots)))
        self.parts = list(_parts(connection, snapshot, config.settings.source.options, size))

    def call(
        self, function: Callable[Concatenate[Connection, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        return self._result(self._submit(partial(_with_arguments, function, args, kwargs)))

    def reduce(self, title: str, jobs: Sequence[Callable[..., M]]) -> M:
        def results() -> Iterator[M]:
            waiting = (
                partial(_with_arguments, job, (part, _silent), {})
                for job, part in zip(jobs, self.parts, strict=True)
            )
            running: deque[Any] = deque()
            for done in range(len(jobs)):
                self.say(f"{title}: {done} of {len(jobs)} parts")
                # A bounded window keeps finished summaries from piling up behind a slow part.
                while len(running) < 4 * self.slots and (work := next(waiting, None)):
                    running.append(self._submit(work))
                yield self._result(running.popleft())

        return merge_all(results())

    def require_shared(self, paths: list[Path], key: str) -> None:
        seen = self.client.run(_inspect, [str(path) for path in paths], on_error="return")
        for worker, answer in seen.items():
            if isinstance(answer, OSError):  # it has just been lost, and will get no work
                continue
            if isinstance(answer, Exception) or answer[0] != __version__:
                raise DucknormError(
                    f"the Dask worker {worker} does not have ducknorm {__version__}. Install it "
                    "there."
                )
            if answer[1]:
                message = (
                    f"the Dask worker {worker} cannot reach {answer[1]}. Use a folder that every "
                    "worker mounts at this path."
                )
                raise InputError(self.config.problem(message, key))

    def _await_workers(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=_WORKER_WAIT)
        except TimeoutError:
            raise DucknormError(
                f"the Dask cluster has had no worker for {_WORKER_WAIT} s. Start one."
            ) from None

    def _submit(self, work: Callable[[Connection], Any]) -> Any:
        return self.client.submit(_on_worker, work, self.width, pure=False, retries=_RETRIES)

    def _result(self, future: Any) -> Any:
        while True:
            try:
                result = future.result(timeout=5)
            except TimeoutError:
                self._await_workers()
                continue
            if isinstance(result, InputError):
                raise result
            return result


def _parts(
    connection: Connection, snapshot: Snapshot, options: dict[str, Any], size: int
) -> Iterator[Part]:
    """Whole row groups of one file, about `size` rows of them, with the types of the whole
    source."""
    start, options = (
        0,
        {key.lower(): value for key, value in options.items() if key.lower() != "format"},
    )
    for path in snapshot.parquet:
        file, metadata = parquet_sql([path], options), pq.read_metadata(path)
        own = {column.lower() for column in column_types(connection, file)}
        columns = ", ".join(
            f"CAST({name(c) if c.lower() in own else 'NULL'} AS {kind}) AS {name(c)}"
            for c, kind in snapshot.types.items()
        )
        first = last = 0
        for group in range(metadata.num_row_groups):
            last += metadata.row_group(group).num_rows
            if last - first >= size or (last == metadata.num_rows > first):
                yield Part(
                    f"(SELECT {columns} FROM {file} WHERE file_row_number >= {first} AND "
                    f"file_row_number < {last})",
                    start + first,
                    last - first,
                )
                first = last
        start += last


def _on_worker(work: Callable[[Connection], Any], width: int) -> Any:
    with reusing_memory(), tempfile.TemporaryDirectory() as scratch:
        warehouse = Warehouse(None, Path(scratch))
        try:
            warehouse.set(threads=1)  # Dask decides how many parts run side by side
            warehouse.bound_memory(width)
            return work(warehouse.connection)
        except InputError as error:  # returned, since a retry would not mend it
            return error
        finally:
            warehouse.close()


def _with_arguments(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    connection: Connection,
) -> Any:
    return function(connection, *args, **kwargs)


def _silent(rows: int) -> None:
    """Progress is counted in parts."""


def _inspect(paths: list[str]) -> tuple[str, str | None]:
    return __version__, next((path for path in paths if not Path(path).exists()), None)
