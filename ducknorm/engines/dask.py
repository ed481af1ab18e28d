"""The engine for Dask. Workers read and write the Parquet files; only summaries come back."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Concatenate

import numpy as np
import pyarrow.parquet as pq

from ducknorm import __version__
from ducknorm.engines.local import Engine, P, R
from ducknorm.errors import DucknormError, InputError
from ducknorm.runtime import environment
from ducknorm.transforms.kernels.threads import thread_count
from ducknorm.transforms.sql.quoting import PREFIX, name
from ducknorm.transforms.summaries.merging import M, merge_all
from ducknorm.warehouse.batches import Part
from ducknorm.warehouse.catalog import column_types
from ducknorm.warehouse.connection import Connection, Warehouse, with_enough_memory
from ducknorm.warehouse.files import parquet_sql
from ducknorm.warehouse.source import Snapshot
from ducknorm.warehouse.source_spec import SourceSpec

_PART_VALUES = 25_000_000  # larger parts have less overhead, but cost more to retry
_RETRIES = 3
_ROW = f"{PREFIX}row"
_WORKER_WAIT = 300  # a cluster that scales from zero may have to start a machine
WORKER_ENVIRONMENT = {"MALLOC_TRIM_THRESHOLD_": 128 << 20, "MALLOC_MMAP_THRESHOLD_": 32 << 20}
"""Lets a worker reuse one batch's memory for the next. Dask's default doubles the time to read."""


@contextmanager
def connect(address: str, scratch: Path, place: str) -> Iterator[Any]:
    """Lend a client of the cluster at `address`, or of a new one if that is `local`.

    The client is never Dask's default one, and a default one of the caller's is not used.
    """
    try:
        from distributed import Client
    except ImportError:
        remedy = 'In ducknorm\'s folder, run pip install ".[dask]".'
        raise InputError(f"{place}: this needs the dask extra. {remedy}") from None
    environment.hush()  # importing Dask set its loggers up
    with ExitStack() as held:
        try:
            is_local = address.lower() == "local"
            scheduler = held.enter_context(_local_cluster(scratch)) if is_local else address
            client = held.enter_context(
                closing(Client(scheduler, timeout=15, set_as_default=False))
            )
        except (OSError, ValueError) as error:
            raise DucknormError(
                f"cannot reach a Dask scheduler at {address} ({error}). Start it, or correct "
                "`dask`."
            ) from None
        yield client


@contextmanager
def _local_cluster(scratch: Path) -> Iterator[Any]:
    """Lend a cluster on this machine, and undo the variables that it sets in this process."""
    import dask
    from distributed import LocalCluster

    prefix = "distributed.nanny.pre-spawn-environ"
    variables = [*dask.config.get(prefix), *WORKER_ENVIRONMENT, "PYTHONHASHSEED"]
    before = {key: os.environ[key] for key in variables if key in os.environ}
    settings = {f"{prefix}.{key}": value for key, value in WORKER_ENVIRONMENT.items()}
    try:
        with dask.config.set(settings):
            cluster = LocalCluster(**_cluster_options(scratch))
        with cluster:
            yield cluster
    finally:
        for key in set(variables) - before.keys():
            os.environ.pop(key, None)
        os.environ.update(before)


def _cluster_options(scratch: Path) -> dict[str, Any]:
    loopback = "127.0.0.1"
    return {
        "n_workers": thread_count(),
        "threads_per_worker": 1,
        "host": loopback,
        "dashboard_address": f"{loopback}:0",
        "worker_dashboard_address": f"{loopback}:0",
        "scheduler_kwargs": {"dashboard": False},
        "local_directory": str(scratch),
        "silence_logs": 50,
        "env": {"DUCKNORM_THREADS": "1"},
    }


class DaskEngine(Engine):
    """Sends parts to workers as plain functions, so that workers need no Prefect API."""

    def __init__(
        self, client: Any, connection: Connection, snapshot: Snapshot, spec: SourceSpec
    ) -> None:
        super().__init__(connection, snapshot)
        self.client = client
        self.width = len(snapshot.types)
        # A cluster that scales from zero starts a worker only once it has a task.
        self._result(client.submit(int, pure=False))
        self.require_shared(list(snapshot.parquet), spec.locate("source"))
        self.slots = sum(client.nthreads().values()) or 1
        size = min(_PART_VALUES // self.width, -(-snapshot.rows // (2 * self.slots)))
        self.parts = list(_parts(connection, snapshot, spec.options, size))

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

    def require_shared(self, paths: list[Path], place: str) -> None:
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
                raise InputError(
                    f"{place}: the Dask worker {worker} cannot reach {answer[1]}. Use a folder "
                    "that every worker mounts at this path."
                )

    def _await_workers(self) -> None:
        if not self.client.nthreads():
            self.say("waiting for a Dask worker")
        try:
            self.client.wait_for_workers(1, timeout=_WORKER_WAIT)
        except TimeoutError:
            message = f"the Dask cluster has had no worker for {_WORKER_WAIT} s. Start one."
            raise DucknormError(message) from None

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
    """Cut each file into parts of whole row groups, about `size` rows each."""
    start = 0
    options = {key.lower(): value for key, value in options.items() if key.lower() != "format"}
    for path in snapshot.parquet:
        file = parquet_sql([path], options)
        # Under its own name, a column called `file_row_number` would hide DuckDB's.
        own = {column.lower(): f"c{i}" for i, column in enumerate(column_types(connection, file))}
        file += f" AS file({', '.join(own.values())})"
        columns = ", ".join(
            f"CAST({own.get(c.lower()) or snapshot.absent_sql(path, c)} AS {kind}) AS {name(c)}"
            for c, kind in snapshot.types.items()
        )
        numbered = f"(SELECT {columns}, file_row_number AS {_ROW} FROM {file})"
        chosen = f"{numbered} WHERE {snapshot.where or 'true'}"
        metadata = pq.read_metadata(path)
        sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
        edges = counts = np.cumsum([0, *sizes])
        if snapshot.where:
            rows = connection.execute(f"SELECT {_ROW} FROM {chosen}").fetchnumpy()[_ROW]
            counts = np.searchsorted(rows, edges)
        first = 0
        for last in range(1, len(edges)):
            count = int(counts[last] - counts[first])
            if count >= size or (last == len(sizes) and count):
                within = f"{_ROW} >= {edges[first]} AND {_ROW} < {edges[last]}"
                yield Part(f"(SELECT * EXCLUDE ({_ROW}) FROM {chosen} AND {within})", start, count)
                first, start = last, start + count


def _on_worker(work: Callable[[Connection], Any], width: int) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        warehouse = Warehouse(None, Path(scratch))
        try:
            warehouse.set(threads=1)  # Dask decides how many parts run side by side
            warehouse.bound_memory(width)
            return with_enough_memory(warehouse.connection, partial(work, warehouse.connection))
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
    """Ignore a part's progress, which on Dask is counted in whole parts."""


def _inspect(paths: list[str]) -> tuple[str, str | None]:
    return __version__, next((path for path in paths if not Path(path).exists()), None)
