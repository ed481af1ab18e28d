"""A flow's connection to Dask, through prefect-dask."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ducknorm.config.config import Config
from ducknorm.errors import DucknormError, InputError
from ducknorm.runtime import environment
from ducknorm.transforms.kernels.threads import thread_count


@contextmanager
def dask_client(config: Config) -> Iterator[Any]:
    """None without `dask`.

    Parts go to workers as plain functions, so workers need no Prefect API.
    """
    if not (address := config.settings.dask):
        yield None
        return
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        message = 'this needs the dask extra. In ducknorm\'s folder, run pip install ".[dask]".'
        raise InputError(config.problem(message, "dask")) from None
    environment.hush()  # importing Dask set its loggers up
    if address.lower() == "local":
        runner = DaskTaskRunner(cluster_kwargs=_local_cluster(config))
    else:
        runner = DaskTaskRunner(address=address, client_kwargs={"timeout": 15})
    with runner:
        try:
            client = runner.client
        except (OSError, ValueError) as error:
            raise DucknormError(
                f"cannot reach a Dask scheduler at {address} ({error}). Start it, or correct "
                "`dask`."
            ) from None
        yield client


def _local_cluster(config: Config) -> dict[str, Any]:
    loopback = "127.0.0.1"
    return {
        "n_workers": thread_count(),
        "threads_per_worker": 1,
        "host": loopback,
        "dashboard_address": f"{loopback}:0",
        "worker_dashboard_address": f"{loopback}:0",
        "scheduler_kwargs": {"dashboard": False},
        "local_directory": str(config.state.make("dask")),
        "silence_logs": 50,
        "env": {"DUCKNORM_THREADS": "1"},
    }
