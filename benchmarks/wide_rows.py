"""Peak memory of a whole run when large values pass through."""

import shutil

import duckdb

from benchmarks.common import full_run, pipeline, table

_TEXT = "repeat(md5(range::VARCHAR), {})"
VALUES = {
    "4 KB of text": _TEXT.format(128),
    "FLOAT[1024]": "list_resize([range::FLOAT], 1024, (range % 997)::FLOAT)::FLOAT[1024]",
    "16 KB of text in the last tenth": _TEXT.format("if(range >= 0.9 * {rows}, 512, 1)"),
    "4 MB of text in 100 rows together": _TEXT.format("if(range >= {rows} - 100, 131072, 1)"),
}
_FILES = {"database": None, "source": {"file": "t.parquet"}, "output": {"file": "o.parquet"}}
ROUTES = {
    "table to table": {},
    "table to Parquet": {"output": _FILES["output"]},
    "Parquet to Parquet": _FILES,
    "on Dask": _FILES | {"dask": "local"},
}


def wide_rows(folder, large):
    rows = 1_000_000 if large else 200_000
    results = (
        (label, *peaks(folder / "wide", rows, value, ROUTES.values()))
        for label, value in VALUES.items()
    )
    table(f"Peak memory of all processes, {rows:,} rows", ("passed through", *ROUTES), results)


def peaks(folder, rows, value, routes):
    """Yield the peak memory of a run on each route, and delete the files afterwards."""
    folder.mkdir()
    try:
        numbers = "sin(range) AS x0, cos(range) AS x1, sin(range) + range % 3 AS y"
        query = f"SELECT {numbers}, {value.format(rows=rows)} AS payload FROM range({rows})"
        with duckdb.connect(folder / "w.duckdb") as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute("SET force_compression = 'uncompressed'")  # far quicker to make
            connection.execute(f"CREATE TABLE t AS {query}")
            connection.execute("COPY t TO ?", [str(folder / "t.parquet")])
        for settings in routes:
            peak = full_run(pipeline(folder, normalize="zscore", **settings)).peak_bytes
            yield f"{peak / 1e9:.2f} GB"
            for made in (".ducknorm", ".o.parquet.ducknorm"):
                shutil.rmtree(folder / made, ignore_errors=True)
            (folder / "o.parquet").unlink(missing_ok=True)
    finally:
        shutil.rmtree(folder)
