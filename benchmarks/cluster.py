"""ducknorm on Dask against dask-ml, Parquet to Parquet, on one cluster of two worker processes."""

import statistics

import duckdb

from benchmarks.common import duration, features_query, full_run, measure, pipeline, ratio, table
from ducknorm.engines.dask import WORKER_ENVIRONMENT

DASK_ML = """
import sys
import dask.dataframe as dd
from dask_ml.preprocessing import QuantileTransformer
from distributed import Client

with Client(sys.argv[1]):
    frame = dd.read_parquet("parts")
    features = frame.drop(columns="y")
    x = features.to_dask_array(lengths=True)
    z = QuantileTransformer(output_distribution="normal").fit(x).transform(x).rechunk({1: -1})
    out = dd.from_dask_array(z, columns=features.columns, index=frame.index).assign(y=frame.y)
    out.to_parquet("theirs", overwrite=True, write_index=False)
"""


def cluster(folder, large):
    import dask
    from distributed import LocalCluster

    rows = 20_000_000 if large else 2_000_000
    duckdb.sql(
        f"COPY ({features_query(rows, 10)}) TO '{folder}/parts' (FORMAT parquet, "
        "ROW_GROUPS_PER_FILE 8)"
    )
    private = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    dask.config.set(
        {f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in WORKER_ENVIRONMENT.items()}
    )
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=40, **private) as local:
        files = {
            "database": None,
            "source": {"file": "parts/*.parquet"},
            "output": {"file": "ours.parquet"},
        }
        config = pipeline(folder, dask=local.scheduler_address, **files)
        full_run(config)
        ours = statistics.median(full_run(config).seconds for _ in range(3))
        theirs = measure("-c", DASK_ML, local.scheduler_address, cwd=folder).seconds
    row = f"{rows:,} x 10", duration(ours), duration(theirs), ratio(theirs / ours)
    table(
        "On Dask",
        ("table", "a whole ducknorm run", "dask-ml: fit, transform, write", "ratio"),
        [row],
    )
