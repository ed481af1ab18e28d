"""Planners that look at the whole table, and the folds and models that judge them."""
