# Curves fitted against the target. They carry its information, so learn them from training rows only.
# Run `ducknorm demo`, then `ducknorm run demo/monotone.yaml`.
database: warehouse.duckdb
source: mixes
target: compressive_strength
output: examples.monotone

normalize: monotone
fit_where: hash(cement, water) % 10 < 8  # test your own model on the other rows
