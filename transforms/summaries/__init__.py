"""What is known about a column, gathered batch by batch and merged."""
