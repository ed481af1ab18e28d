"""DuckDB access: sources, batches, staging and publishing."""
