# A table that grows by a day at a time. After the first run, only the new rows are processed.
# Run `ducknorm demo`, then `ducknorm run demo/growing.yaml`. The dates in `pours` are made up.
database: warehouse.duckdb
source: pours
target: compressive_strength

incremental: {column: poured_on, lookback: 2d}  # edits within two days are picked up too
