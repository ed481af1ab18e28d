"""A piecewise-linear map in SQL: a bucket table, then a few steps of bisection over constants."""

import numpy as np

from ducknorm.transforms.kernels.jit import HUGE, Floats, Ints
from ducknorm.transforms.sql.expressions import Steps
from ducknorm.transforms.sql.quoting import number

_BUCKETS_PER_KNOT = 4  # more buckets mean fewer steps of bisection, and longer SQL


def piecewise_sql(
    x: str, steps: Steps, starts: Ints, xs: Floats, ys: Floats, tails: Floats, inverse: bool
) -> str:
    begin, end = starts[steps.series.start], starts[steps.series.stop]
    if begin == end:
        return "NULL::DOUBLE"
    # SQL lists count from 1, so `last` is also the exclusive end in Python's terms.
    first, last = steps.parameter(starts[:-1] - begin + 1), steps.parameter(starts[1:] - begin)
    knots, heights = steps.constants(xs[begin:end]), steps.constants(ys[begin:end])
    at = first
    left = int(np.diff(starts)[steps.series].max())
    if steps.group is None and left > 8 and np.abs(xs[begin:end]).max() < HUGE:
        at, left = _bucket_start(x, steps, xs[begin:end])
    while left > 1:
        probe = f"least({at} + {left // 2}, {last})"
        at = steps.let(f"CASE WHEN {knots}[{probe}] <= {x} THEN {probe} ELSE {at} END")
        left -= left // 2
    x0, y0, y1 = steps.let_all(f"{knots}[{at}]", f"{heights}[{at}]", f"{heights}[{at} + 1]")
    huge = max(np.abs(xs[begin:end]).max(), np.abs(ys[begin:end]).max()) > HUGE
    half, double = (" / 2", " * 2") if huge else ("", "")
    share = f"({x}{half} - {x0}{half}) / ({knots}[{at} + 1]{half} - {x0}{half})"
    blend = f"({y0}{half} + {share} * ({y1}{half} - {y0}{half})){double}"
    below, above = (_tail(x, x0, y0, steps, tails[:, side : side + 3], inverse) for side in (0, 3))
    return (
        f"CASE WHEN {x} IS NULL THEN NULL WHEN {x} = {x0} THEN {y0} WHEN {x} < {x0} THEN {below} "
        f"WHEN {at} = {last} THEN {above} ELSE least({blend}, {y1}) END"
    )


def _tail(x: str, x0: str, y0: str, steps: Steps, tail: Floats, inverse: bool) -> str:
    width, rise, limit = (steps.parameter(column) for column in tail.T)
    if np.isinf(tail[:, 2]).all():
        if inverse:
            return f"{y0} + {width} * (exp(({x} - {x0}) / {rise}) - 1)"
        return f"{y0} + {rise} * ln(1 + least(({x} - {x0}) / {width}, 1e300))"
    if inverse:
        away = f"({x} - {x0}) / ({limit} - {x})"
        return f"CASE WHEN {away} >= 0 THEN {y0} + {width} * {away} ELSE 'nan'::DOUBLE END"
    return f"{limit} - ({limit} - {y0}) / (1 + ({x} - {x0}) / {width})"


def _bucket_start(x: str, steps: Steps, knots: Floats) -> tuple[str, int]:
    """Return an expression for a knot shortly before the value, and how many may follow it.

    Buckets are even in `sign(d) ln(1 + |d| / scale)`. Of a few choices of the origin of `d` and
    of the scale, the one with the least crowded bucket wins.
    """
    count = len(knots)
    size = _BUCKETS_PER_KNOT * count
    options = []
    for origin in (0, count // 2, count - 1):
        distances = knots - knots[origin]
        ordered = np.sort(np.abs(distances))
        scales = ordered[[count // 64, count // 8, count // 2]]
        for scale in np.maximum(scales, ordered[-1] * 1e-30):
            if scale < 1 / HUGE:
                continue
            warped = np.sign(distances) * np.log1p(np.abs(distances) / scale)
            stretch = size / (warped[-1] - warped[0])
            places = (warped - warped[0]) * stretch
            # The margin covers any difference in rounding between NumPy and DuckDB.
            edges = np.arange(size + 1)
            firsts = np.maximum(np.searchsorted(places, edges - 0.01), 1)
            crowd = int((np.searchsorted(places, edges + 1.01) - firsts).max()) + 1
            options.append((crowd, knots[origin], scale, warped[0], stretch, firsts))
    if not options:
        return "1", count
    crowd, center, scale, lowest, stretch, firsts = min(options, key=lambda option: option[0])
    distance = f"({x} - {number(center)})"
    warp = f"sign({distance}) * ln(1 + abs({distance}) / {number(scale)})"
    place = f"floor(({warp} - {number(lowest)}) * {number(stretch)})"
    bucket = f"CAST(least(greatest({place}, 0), {size}) AS BIGINT) + 1"
    return steps.let(f"{steps.constants(firsts)}[{bucket}]"), crowd
