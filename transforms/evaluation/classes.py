"""Telling whether a target holds classes, and numbering them."""

from dataclasses import replace
from typing import Literal, cast, get_args

import numpy as np

from ducknorm.errors import InputError, counted, suggest
from ducknorm.transforms.evaluation.folds import Sample, row_hashes
from ducknorm.transforms.kernels.batch import Batch

Task = Literal["regression", "classification"]

MOST_CLASSES = 20  # each costs the search as much as a numeric target does
FEWEST_IN_CLASS = 5  # fewer would leave a fold without the class


def named_task(name: str) -> Task:
    if name not in get_args(Task):
        raise InputError(f"task: {name!r} is not valid. {suggest(name, get_args(Task))}")
    return cast(Task, name)


def holds_classes(sample: Sample, task: Task | None, is_text: bool) -> bool:
    """Tell whether the target is classes. Numbers typed as text are, if there are few of them."""
    if task:
        return task == "classification"
    return 2 <= len(np.unique(sample.target)) <= (MOST_CLASSES if is_text else 2)


def as_classes(sample: Sample) -> tuple[Sample | None, str | None]:
    """Number the classes, commonest first, in a way that ignores how their labels are spelt.

    Rare classes become one. Also returns what the user should know, as a predicate of the target.
    """
    _, labels, sizes = np.unique(sample.target, return_inverse=True, return_counts=True)
    tie_breaks = np.zeros(len(sizes), np.uint64)
    np.add.at(tie_breaks, labels, row_hashes(sample.features.values))
    ranks = np.argsort(np.lexsort((tie_breaks, -sizes)))[labels]
    own = int((sizes >= FEWEST_IN_CLASS).sum())
    own = own if own == len(sizes) <= MOST_CLASSES else min(own, MOST_CLASSES - 1)
    pooled = int((ranks >= own).sum())
    count = own + (pooled >= FEWEST_IN_CLASS)
    found = f"{len(sizes):,} {'class' if len(sizes) == 1 else 'classes'}"
    found = f"has {found} in {counted(sample.rows, 'sampled row')}"
    if pooled > sample.rows / 2 and len(sizes) > MOST_CLASSES:
        return None, f"{found}, too many to score"
    if count < 2:
        return None, f"{found}, and needs two with {FEWEST_IN_CLASS} rows each"
    values = np.vstack([sample.features.values, np.minimum(ranks, own)])
    numbered = replace(sample, batch=Batch(values, sample.batch.groups), classes=count)
    if not pooled:
        return numbered, None
    fate = "scored as one class" if count > own else "left out of R² and auto"
    rare = f"Outside the {own} commonest, {counted(pooled, 'row')} will be {fate}"
    return numbered.take(numbered.target < count), f"{found}. {rare}"
