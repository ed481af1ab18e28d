"""A run as a page and as Markdown."""
