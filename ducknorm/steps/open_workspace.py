"""Taking what a run holds from start to end."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from ducknorm.config.config import Config
from ducknorm.engines import dask
from ducknorm.errors import InputError
from ducknorm.request import Request
from ducknorm.runtime.progress import say
from ducknorm.steps.open_source import open_warehouse
from ducknorm.tracking.store import Store
from ducknorm.warehouse import catalog
from ducknorm.warehouse.connection import Warehouse
from ducknorm.warehouse.outputs import Output, Stamp
from ducknorm.warehouse.parquet_output import ParquetOutput
from ducknorm.warehouse.table_output import TableOutput


@dataclass(frozen=True)
class Workspace:
    request: Request
    warehouse: Warehouse
    output: Output
    stamp: Stamp | None
    """Of what this pipeline last published there."""
    store: Store
    dask_client: Any

    @property
    def config(self) -> Config:
        return self.request.config

    @property
    def grew(self) -> bool:
        """Whether the run is to change an output that was published under `incremental`."""
        return bool(self.stamp and self.stamp.growing) and not self.request.trial


@contextmanager
def open_workspace(request: Request) -> Iterator[Workspace]:
    """Hold the pipeline's lock, the database, the output and the MLflow store."""
    config = request.config
    with ExitStack() as held:
        hold = held.enter_context
        hold(threadpool_limits(1))  # BLAS threads spin on the cores that ours need
        scratch = hold(config.state.exclusive(config.name, config.settings.lock_timeout, say))
        client = None
        if (address := config.settings.dask) and request.command != "rollback":
            client = hold(dask.connect(address, scratch, config.origin.locate("dask")))
        writes = bool(config.output.table) and not request.trial
        warehouse = hold(closing(open_warehouse(config, scratch, writes)))
        output = open_output(warehouse, config, request.trial)
        stamp = _own_stamp(output, request)
        output.start_discarding()
        held.callback(_discard, output)
        yield Workspace(request, warehouse, output, stamp, Store(config.state, config.name), client)


def open_output(warehouse: Warehouse, config: Config, trial: bool) -> Output:
    grows = config.settings.incremental is not None
    if config.output.file:
        return ParquetOutput(
            config.resolve(config.output.file), grows or bool(config.settings.dask)
        )
    entry = catalog.find(warehouse.connection, config.output.table or "")
    source = config.settings.source.table
    if source and entry == catalog.find(warehouse.connection, source):
        message = f"{entry} is the source, which is never written. Name another output."
        raise InputError(config.problem(message, "output"))
    return TableOutput(warehouse, entry, config.name, trial, grows)


def _own_stamp(output: Output, request: Request) -> Stamp | None:
    """Return the output's stamp. An output that something else made is refused."""
    exists, stamp = output.existing()
    if stamp and (stamp.pipeline, stamp.command) == (request.config.name, request.stamped_as):
        return stamp
    adoptable = not stamp and output.replaceable and request.command == "run"
    if not exists or request.trial or (adoptable and request.adopt):
        return None
    maker = "something other than this pipeline"
    if stamp:
        maker = f"`ducknorm {stamp.command}` of the pipeline {stamp.pipeline!r}"
    remedy = "Name another output, or remove it yourself."
    if adoptable:
        maker += ", or its stamp was overwritten"
        remedy = "Name another output, or replace it with `ducknorm run --adopt`."
    message = f"{output.label} exists and was made by {maker}. {remedy}"
    raise InputError(request.config.problem(message, "output"))


def _discard(output: Output) -> None:
    with suppress(Exception):  # on a full disk, say; the next run discards it instead
        output.discard()
