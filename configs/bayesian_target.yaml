# A normalized copy of the target. R² is still scored in the target's own units.
# Run `ducknorm demo`, then `ducknorm run demo/bayesian_target.yaml`.
database: warehouse.duckdb
source: mixes
target: compressive_strength
output: examples.bayesian_target

normalize: quantile
normalize_target: quantile  # adds compressive_strength_normalized
evaluate: {model: bayesian_ridge}
