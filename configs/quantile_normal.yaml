# Inverse transform sampling to a normal, behind range and normality gates.
# Run `ducknorm demo`, then `ducknorm run demo/quantile_normal.yaml`.
database: warehouse.duckdb
source: mixes
target: compressive_strength
output: examples.quantile_normal

normalize: quantile  # the default distribution is norm

checks:
  - between: {min: -4, max: 4}  # every normalized column
  - normality: {columns: [cement, coarse_aggregate], test: shapiro, min_p: 0.01}
  # Over half of fly_ash is zero. Equal values must stay equal, so it can never be normal.
  - normality: {columns: fly_ash, severity: warning}
