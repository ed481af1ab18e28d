"""TableNormalizer against scikit-learn, and exported SQL against percent_rank()."""

import duckdb
import numpy as np
import pandas as pd
from scipy import stats
from sklearn import preprocessing

from benchmarks.common import column, duration, ratio, side_by_side, table
from ducknorm import TableNormalizer

SHAPES = ("smooth", "heavy-tailed", "clustered", "tied")
VALUES = 4_000_000
PEERS = {
    "zscore": preprocessing.StandardScaler,
    "minmax": preprocessing.MinMaxScaler,
    "maxabs": preprocessing.MaxAbsScaler,
    "robust": preprocessing.RobustScaler,
    "quantile": lambda: preprocessing.QuantileTransformer(output_distribution="normal"),
    "boxcox": lambda: preprocessing.PowerTransformer("box-cox"),
    "yeojohnson": preprocessing.PowerTransformer,
}
SIZES = [(1000, 1), (1000, 10), (100_000, 10), (VALUES, 1), (400_000, 10), (1000, 500), (8000, 500)]


def quantile(folder, large):
    header = ("column", "transform", "inverse", "fit + transform", "CDF gap", "scikit-learn's gap")
    table("quantile, 4M values", header, map(_quantile_row, SHAPES))
    frame = pd.DataFrame(column("smooth", (10_000, 10))).add_prefix("x")
    table(
        "quantile, one row of 10 columns",
        ("input", "ducknorm", "scikit-learn", "ratio"),
        [_one_row("pandas", frame), _one_row("NumPy", frame.to_numpy())],
    )


def _quantile_row(shape):
    x = column(shape, (VALUES, 1))
    ours, theirs = TableNormalizer("quantile").fit(x), PEERS["quantile"]().fit(x)
    z, their_z = ours.transform(x), theirs.transform(x)
    pairs = [
        side_by_side(lambda: ours.transform(x), lambda: theirs.transform(x)),
        side_by_side(lambda: ours.inverse_transform(z), lambda: theirs.inverse_transform(their_z)),
        _fit_transform("quantile", x),
    ]
    exact = (stats.rankdata(x, axis=0) - 0.5) / VALUES
    gaps = [f"{np.abs(stats.norm.cdf(each) - exact).max():.1e}" for each in (z, their_z)]
    return shape, *(f"{ratio(b / a)} ({duration(a)})" for a, b in pairs), *gaps


def _one_row(kind, x):
    ours, theirs, row = TableNormalizer("quantile").fit(x), PEERS["quantile"]().fit(x), x[:1]
    a, b = side_by_side(lambda: ours.transform(row), lambda: theirs.transform(row))
    return kind, duration(a), duration(b), ratio(b / a)


def _fit_transform(method, x):
    return side_by_side(
        lambda: TableNormalizer(method).fit_transform(x),
        lambda: PEERS[method]().fit_transform(x),
        budget=0.4,
    )


def methods(folder, large):
    def cell(work, size):
        x = column("smooth", size)
        return " / ".join(ratio(b / a) for a, b in map(work, (x, pd.DataFrame(x).add_prefix("x"))))

    def inverse(x):
        ours, theirs = TableNormalizer("quantile").fit(x), PEERS["quantile"]().fit(x)
        z = ours.transform(x)
        return side_by_side(
            lambda: ours.inverse_transform(z), lambda: theirs.inverse_transform(z), budget=0.4
        )

    works = {method: lambda x, method=method: _fit_transform(method, x) for method in PEERS} | {
        "quantile inverse": inverse
    }
    rows = ((name, *(cell(work, size) for size in SIZES)) for name, work in works.items())
    table(
        "fit + transform against scikit-learn (NumPy / pandas)",
        ("method", *(f"{r:,} x {c}" for r, c in SIZES)),
        rows,
    )


def sql(folder, large):
    table(
        "Exported quantile SQL, 2M x 10",
        ("columns", "ducknorm", "percent_rank()", "ratio"),
        map(_sql_row, SHAPES),
    )


def _sql_row(shape):
    frame = pd.DataFrame(column(shape, (2_000_000, 10))).add_prefix("x")
    exported = TableNormalizer("quantile").fit(frame).to_sql("t")
    ranks = ", ".join(f"percent_rank() OVER (ORDER BY {name}) AS {name}" for name in frame)
    with duckdb.connect() as connection:
        connection.register("frame", frame)
        connection.execute("CREATE TABLE t AS FROM frame")
        a, b = side_by_side(
            lambda: connection.execute(f"CREATE OR REPLACE TABLE o AS {exported}"),
            lambda: connection.execute(
                f"CREATE OR REPLACE TABLE o AS SELECT {ranks} FROM t ORDER BY rowid"
            ),
        )
    return shape, duration(a), duration(b), ratio(b / a)
