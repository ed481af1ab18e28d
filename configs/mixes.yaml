# The demo. auto picks each column's method by held-out R², and leaves z-score where nothing helps.
# Run `ducknorm demo`, then `ducknorm run demo/mixes.yaml`.
database: warehouse.duckdb
source: mixes
target: compressive_strength

normalize: auto

checks:
  - r2: {max_drop: 0.01}  # never publish features that make the model worse
