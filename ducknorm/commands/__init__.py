"""One file for each command that is not a run of the flow."""
