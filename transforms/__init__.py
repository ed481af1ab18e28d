"""The maths: summaries, maps, methods and fits. Knows no Prefect, GX, MLflow or DuckDB."""
