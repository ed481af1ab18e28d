"""The steps of a run. Flows only put them in order."""
