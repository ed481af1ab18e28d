# The three classic scalers. They are straight lines, so a ridge model's R² cannot change.
# Run `ducknorm demo`, then `ducknorm run demo/scalers.yaml`.
database: warehouse.duckdb
source: mixes
target: compressive_strength
output: examples.scalers

normalize: zscore  # for every column not named below
columns:
  age: {minmax: {range: [-1, 1]}}
  "*_aggregate": decimal  # a glob; quote anything that starts with *

checks:
  - between: {columns: "*_aggregate", min: 0, max: 1}
