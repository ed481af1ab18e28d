"""The steps of a run: one file each, named as `flows/normalize.py` names it."""
