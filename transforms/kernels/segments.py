"""Segments: how work is laid out for kernels, and shared among threads.

A *series* is one thing to fit: a column, or one group of a column. A batch is a C-ordered matrix
with one row per column, seen as a flat array. A *segment* is a row `(start, stop, series)`: a
stretch of that array. Every kernel takes many segments, so 2,000 columns or 10,000 groups cost one
call.
"""

from collections.abc import Callable

import numpy as np

from ducknorm.transforms.kernels.jit import Ints
from ducknorm.transforms.kernels.threads import in_threads

TASK_VALUES = 1 << 18  # larger tasks cost fewer calls, but leave the cache between maps


def column_segments(positions: Ints, rows: int) -> Ints:
    """Return a segment for each of the matrix's rows at `positions`, as series 0, 1, 2..."""
    segments = np.empty((len(positions), 3), np.int64)
    segments[:, 0] = positions * rows
    segments[:, 1] = segments[:, 0] + rows
    segments[:, 2] = np.arange(len(positions))
    return segments


def lengths(segments: Ints) -> Ints:
    return segments[:, 1] - segments[:, 0]


def cut(segments: Ints, longest: int) -> tuple[Ints, Ints]:
    """Cut segments into even pieces of at most `longest` values, and say where each is from."""
    sizes = lengths(segments)
    pieces = np.maximum(-(-sizes // longest), 1)
    origin = np.repeat(np.arange(len(segments)), pieces)
    nth = np.arange(len(origin)) - (np.cumsum(pieces) - pieces)[origin]
    out = segments[origin]
    out[:, 1] = out[:, 0] + sizes[origin] * (nth + 1) // pieces[origin]
    out[:, 0] += sizes[origin] * nth // pieces[origin]
    return out, origin


def bundles(sizes: Ints, most: int = TASK_VALUES) -> list[slice]:
    """Split consecutive items into bundles whose sizes add up to about `most`."""
    bundle = (np.cumsum(sizes) - sizes // 2) // most
    edges = [0, *(np.flatnonzero(np.diff(bundle)) + 1).tolist(), len(sizes)]
    return [slice(start, stop) for start, stop in zip(edges, edges[1:], strict=False)]


def over_segments(work: Callable[[Ints], np.ndarray], segments: Ints) -> tuple[np.ndarray, Ints]:
    """Return `work`'s row of results for each piece of the segments, and the piece's segment."""
    if not len(segments) or segments[-1, 1] - segments[0, 0] <= TASK_VALUES:
        return work(segments), np.arange(len(segments))
    pieces, origin = cut(segments, TASK_VALUES)
    results = in_threads(lambda bundle: work(pieces[bundle]), bundles(lengths(pieces)))
    return np.concatenate(results), origin
