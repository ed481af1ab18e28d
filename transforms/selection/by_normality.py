"""Choosing without a target: the simplest method whose held-out output is as normal as any."""

from collections.abc import Mapping

import numpy as np

from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.selection import choice
from ducknorm.transforms.selection.choice import Choice
from ducknorm.transforms.spec import Spec

CHOOSING_ROWS = 5_000  # more rows steady the scores, and slow every candidate's fits
_MEASURE = "held-out Q-Q correlation with a normal, squared"


def choose_by_normality(sample: Sample, options: Mapping[int, list[Spec]]) -> dict[int, Choice]:
    """Choose each column's method from its candidates, which are listed simplest first."""
    rows = sample.folds(choice.INNER_FOLDS).splits()
    splits = [(sample.take(train), sample.take(test)) for train, test in rows]
    scores: dict[int, list[float]] = {position: [] for position in options}
    for rank in range(max(map(len, options.values()))):
        positions = [position for position, specs in options.items() if rank < len(specs)]
        specs = [options[position][rank] for position in positions]
        folds = [choice.normalized(train, positions, specs, test) for train, test in splits]
        usable = np.all([ok for _, ok in folds], axis=0)
        # Scored fold by fold: pooling would pass off the folds' differing fits as spread in ties.
        with np.errstate(invalid="ignore", divide="ignore"):
            straightness = np.mean([_straightness(values) for values, _ in folds], axis=0)
        for position, score in zip(positions, np.where(usable, straightness, np.nan), strict=True):
            scores[position].append(score)
    counts = np.isfinite(sample.batch.values).sum(axis=1) / choice.INNER_FOLDS
    return {p: _simplest(options[p], np.array(scores[p]), counts[p]) for p in options}


def _straightness(values: Floats) -> Floats:
    """Return the Shapiro-Francia statistic of each row, or 0 where it is not defined."""
    ordered = np.sort(values, axis=1)
    counts = np.isfinite(ordered).sum(axis=1)
    out = np.zeros(len(values))
    for count in np.unique(counts[counts > 2]):
        scores = Distribution("norm", {}).ppf((np.arange(count) + 0.625) / (count + 0.25))
        rows = ordered[counts == count, :count]
        rows = rows / np.abs(rows).max(axis=1, keepdims=True)
        rows -= rows.mean(axis=1, keepdims=True)
        squares = (rows * rows).sum(axis=1) * (scores @ scores)
        out[counts == count] = (rows @ scores) ** 2 / squares
    return np.nan_to_num(out)


def _simplest(candidates: list[Spec], scores: Floats, fold_rows: float) -> Choice:
    if np.isnan(scores).all():
        return Choice(candidates[0], "no candidate could be scored")
    best = np.nanmax(scores)
    # On normal data 1 - W has a standard deviation of about 0.65 / n in a fold of n rows. The
    # floor keeps a large sample from making a visually straight Q-Q plot count as bent.
    noise = max(0.005, 0.65 / max(fold_rows, 1), 0.1 * (1 - best))
    pick = int((scores >= best - noise).argmax())
    against = f"{scores[pick]:.3f} against {best:.3f}"
    reason = f"the simplest method within noise of the most normal ({against})"
    if scores[pick] == best:
        reason = f"the most normal on held-out rows ({best:.3f})"
    return Choice(candidates[pick], reason, choice.scored(candidates, scores), _MEASURE)
