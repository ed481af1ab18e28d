"""Prefect flows. They put the functions of `ducknorm.steps` in order."""
