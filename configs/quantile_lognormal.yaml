# Any continuous scipy.stats distribution can be the target, with its parameters.
# Run `ducknorm demo`, then `ducknorm run demo/quantile_lognormal.yaml`.
database: warehouse.duckdb
source: mixes
target: compressive_strength
output: examples.quantile_lognormal

normalize: {quantile: {distribution: lognorm, s: 0.5}}
columns:
  cement: quantile

checks:
  - between: {columns: [water, age], min: 0, max: 10}
  - normality: {columns: cement, test: anderson}
  - expect_column_values_to_follow_distribution:
      {column: water, distribution: lognorm, parameters: {s: 0.5}, max_distance: 0.01}
  - expect_column_values_to_not_be_null: {column: compressive_strength}  # any GX expectation
