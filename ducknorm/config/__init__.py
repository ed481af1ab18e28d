"""Pipelines as YAML: the schema, and loading with errors that name file and line."""
