"""Learning what `fill_missing` writes: the median of each column's normalized, fitted rows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ducknorm.transforms.chain import Chain
from ducknorm.transforms.fitter import Summaries, sketch_points, summarize_through
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Floats, Ints
from ducknorm.transforms.summaries.summary import Needs
from ducknorm.transforms.table_fit import TableFit

_Wanted = tuple[Chain, Ints, int | None]
"""A chain, where its columns are in a batch, and its number of groups if it has any."""


def learn_fills(
    fit: TableFit,
    features: Sequence[str],
    scan: Callable[[Callable[[Batch], Summaries]], Summaries],
) -> dict[str, Floats]:
    """Return `TableFit.fills`, from one more pass over batches that start with the `features`."""
    members = list(fit.members(features))
    wanted: list[_Wanted] = []
    for block, positions, _ in members:
        wanted.append((block.overall, positions, None))
        if block.grouped is not None:
            wanted.append((block.grouped, positions, block.groups))
    if not wanted:
        return {}
    needs = Needs(ranks=True, pins=(0.5,), points=sketch_points(len(features)))
    summaries = iter(scan(partial(_summarize, wanted, needs)).items)
    fills: dict[str, Floats] = {}
    for block, _, _ in members:
        medians = next(summaries).quantile(0.5)[:, None]
        if block.grouped is not None:
            by_group = next(summaries).quantile(0.5).reshape(-1, block.groups)
            own = block.own[:-1].reshape(by_group.shape)
            medians = np.hstack([np.where(own, by_group, medians), medians])
        rows = zip(block.columns, medians, strict=True)
        fills |= {column: row for column, row in rows if np.isfinite(row).all()}
    return fills


def _summarize(wanted: Sequence[_Wanted], needs: Needs, batch: Batch) -> Summaries:
    return Summaries([summarize_through(*each, batch, needs) for each in wanted])
