"""Folds, models and scores: whether normalizing helped."""
