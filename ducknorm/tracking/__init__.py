"""MLflow: the record of runs, and the registry of fits."""
