# Nearest neighbours on columns of mixed scale. In grams, the aggregates drown out every other
# column in a distance, until minmax puts them all on one scale.
# Run `ducknorm demo`, then `ducknorm run demo/knn_minmax.yaml`.
database: warehouse.duckdb
source:
  query: >
    SELECT * REPLACE (
      coarse_aggregate * 1000 AS coarse_aggregate, fine_aggregate * 1000 AS fine_aggregate
    ) FROM mixes
target: compressive_strength
output: examples.knn_minmax

normalize: minmax
evaluate: {model: knn}
