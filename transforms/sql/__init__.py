"""A fit as DuckDB SQL, and the quoting that all SQL goes through."""
