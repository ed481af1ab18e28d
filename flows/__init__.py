"""Prefect flows. They only put the steps of `ducknorm.pipeline` in order."""
