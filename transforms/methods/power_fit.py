"""Maximum likelihood for the power methods, on the weighted points of a sketch.

Both families are `(exp(k u) - 1) / k` of a logarithm `u`. For negative `u` the exponent is
`lambda - gap`, where the gap is 0 for Box-Cox and 2 for Yeo-Johnson.
"""

import numpy as np

from ducknorm.transforms.kernels.jit import Floats, Ints, inline, kernel, safe_unit
from ducknorm.transforms.maps.curves import signed_log

LAMBDA_LIMIT = 20.0  # wider fits more extreme skews, and leaves fewer digits for the inverse
_GOLDEN = 0.381966  # the golden section


@inline
def _bounds(low: float, high: float, gap: float) -> tuple[float, float]:
    """Return the range of exponents that neither overflow nor press values onto an asymptote."""
    up, down = max(high, 1e-300), max(-low, 1e-300)
    least = max(-LAMBDA_LIMIT, -14 / up, gap - 100 / down)
    return least, min(LAMBDA_LIMIT, 100 / up, gap + (14 if gap else 25) / down)


@inline
def _slopes(u: Floats, w: Floats, k: float, gap: float, y: Floats) -> tuple[float, float]:
    """Return two derivatives of minus the log-likelihood, and leave the transformed points in y."""
    total = mean_u = m0 = m1 = m2 = s00 = s01 = s11 = s02 = 0.0
    for i in range(len(u)):
        exponent = k - gap if u[i] < 0 else k
        t = exponent * u[i]
        if abs(t) < 0.02:  # series, where the exact forms cancel
            y[i] = u[i] * (1 + t * (1 / 2 + t * (1 / 6 + t / 24)))
            d1, d2 = u[i] ** 2 * (1 / 2 + t * (1 / 3 + t / 8)), u[i] ** 3 * (1 / 3 + t / 4)
        else:
            grown, inverse = np.exp(t), 1 / exponent
            y[i] = (grown - 1) * inverse
            d1 = (u[i] * grown - y[i]) * inverse
            d2 = (u[i] * u[i] * grown - 2 * d1) * inverse
        total, mean_u = total + w[i], mean_u + w[i] * u[i]
        m0, m1, m2 = m0 + w[i] * y[i], m1 + w[i] * d1, m2 + w[i] * d2
        s00, s01 = s00 + w[i] * y[i] * y[i], s01 + w[i] * y[i] * d1
        s11, s02 = s11 + w[i] * d1 * d1, s02 + w[i] * y[i] * d2
    variance = s00 - m0 * m0 / total
    pull = (s01 - m0 * m1 / total) / variance
    curvature = (s11 + s02 - (m1 * m1 + m0 * m2) / total) / variance - 2 * pull * pull
    return pull - mean_u / total, curvature


@inline
def _newton(u: Floats, w: Floats, gap: float, k: float, precision: float, y: Floats) -> float:
    if len(u) < 2 or not u[-1] > u[0]:
        return 1.0
    least, most = _bounds(u[0], u[-1], gap)
    low, high, k = -np.inf, np.inf, min(max(k, least), most)
    for _ in range(60):
        slope, curvature = _slopes(u, w, k, gap, y)
        low, high = (low, k) if slope > 0 else (k, high)
        to = k - slope / curvature
        if not low <= to <= high:
            to = (max(low, least) + min(high, most)) / 2
        to = min(max(to, least), most)
        step, k = abs(to - k), to
        if step * (u[-1] - u[0]) < precision:
            break
    return k


@kernel
def best_lambdas(u: Floats, weights: Floats, starts: Ints, gap: float) -> Floats:
    lambdas, y = np.empty(len(starts) - 1), np.empty(len(u))
    for s in range(len(lambdas)):
        own = slice(starts[s], starts[s + 1])
        lambdas[s] = _newton(u[own], weights[own], gap, 1.0, 1e-5, y)
    return lambdas


@inline
def _straightness(y: Floats, w: Floats, scores: Floats) -> float:
    """Return the squared correlation in a normal Q-Q plot."""
    total = my = mz = yy = zz = yz = 0.0
    for i in range(len(w)):
        total, my, mz = total + w[i], my + w[i] * y[i], mz + w[i] * scores[i]
        yy, zz = yy + w[i] * y[i] ** 2, zz + w[i] * scores[i] ** 2
        yz += w[i] * y[i] * scores[i]
    return (yz - my * mz / total) ** 2 / ((yy - my * my / total) * (zz - mz * mz / total))


@inline
def _next_trial(trial: int, low: float, best: float, high: float) -> float:
    """Return the next point of a golden-section search that starts mid-bracket."""
    if trial == 0:
        return (low + high) / 2
    wider = low if best - low > high - best else high
    return best + _GOLDEN * (wider - best)


@kernel
def best_rescalings(
    values: Floats, weights: Floats, scores: Floats, starts: Ints, quartiles: Floats
) -> Floats:
    """Return each series' (center, scale, lambda) of Yeo-Johnson with the most normal output.

    The family depends on where 0 and 1 lie. Centered on the short end it is a shifted Box-Cox,
    whose shift is searched; centered on a quartile it can bend both tails, and a few scales do.
    """
    found = np.ones((len(starts) - 1, 3))
    for s in range(len(found)):
        own = slice(starts[s], starts[s + 1])
        x, w, z = values[own], weights[own], scores[own]
        if len(x) < 2:
            found[s, 0] = x[0] if len(x) else np.nan
            continue
        u, y = np.empty(len(x)), np.empty(len(x))
        unit = safe_unit(x[-1] - x[0])
        reach = min(x[-1] - x[0], 1e308)
        lower, median, upper = quartiles[s, 0], quartiles[s, 1], quartiles[s, 2]
        spread = min(max(upper - lower, reach * 1e-9), reach) if upper > lower else reach / 8
        right_skewed = x[-1] / 2 - median / 2 >= median / 2 - x[0] / 2
        end, first_gap = (x[0], x[1] - x[0]) if right_skewed else (x[-1], x[-1] - x[-2])
        low, high = np.log(min(max(first_gap / spread, reach / spread * 1e-12), 1.0)), np.log(16.0)
        best = best_shifted = -1.0
        at, k = 0.0, 0.0 if right_skewed else 2.0
        found[s, 0], found[s, 1] = median, spread
        for trial in range(16):
            if trial < 10:
                place = _next_trial(trial, low, at, high)
                center, scale = end, min(spread * np.exp(place), 1e308)
            else:
                center, scale = quartiles[s, (trial - 10) // 2], spread / (1, 4)[trial % 2]
            scale = max(scale, 5e-324)
            for i in range(len(x)):
                u[i] = signed_log((x[i] * unit - center * unit) / (scale * unit))
            k = _newton(u, w, 2.0, k, 1e-2, y)
            straightness = _straightness(y, w, z)
            if straightness > best + 1e-9:
                best, found[s, 0], found[s, 1], found[s, 2] = straightness, center, scale, k
            if trial == 0:
                best_shifted, at = straightness, place
            elif trial < 10 and straightness > best_shifted + 1e-9:
                low, high = (low, at) if place < at else (at, high)
                best_shifted, at = straightness, place
            elif trial < 10:
                low, high = (place, high) if place < at else (low, place)
    return found
