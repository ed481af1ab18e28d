"""The planners behind `auto` and `monotone`, which choose methods on held-out rows."""
