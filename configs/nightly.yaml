# A pipeline for `ducknorm serve`, which keeps its fit until the data drifts.
# Run `ducknorm demo`, then `ducknorm run demo/nightly.yaml`.
database: warehouse.duckdb
source: mixes
target: compressive_strength
output: examples.nightly

schedule: {cron: "0 6 * * *", timezone: Europe/London}  # or {interval: 6h}
refit: on_drift
out_of_range: clip
