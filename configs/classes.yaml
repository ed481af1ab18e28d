# A target of classes. R² is then McFadden's, from a logistic regression, with AUC beside it.
# Run `ducknorm demo`, then `ducknorm run demo/classes.yaml`.
database: warehouse.duckdb
source:
  query: >
    SELECT * EXCLUDE (compressive_strength, fly_ash), fly_ash > 0 AS has_fly_ash,
      if(compressive_strength >= 40, 'high', 'normal') AS grade
    FROM mixes
target: grade
output: examples.classes

normalize: auto
fill_missing: median
evaluate:
  with: [has_fly_ash]  # not normalized, but your model will see it, so the scores do too
