"""Small plots as SVG path data, on a canvas of WIDTH by HEIGHT."""

from dataclasses import dataclass

import numpy as np

from ducknorm.result import told_apart
from ducknorm.transforms.chain import Chain
from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.kernels.jit import Floats

WIDTH, HEIGHT = 240, 110
_BINS = 40
_POINTS = 60  # more would draw smoother lines, and make a wide table's page heavier
_NORMAL = Distribution("norm", {})


@dataclass(frozen=True)
class Plot:
    title: str
    paths: dict[str, str]
    """From a CSS class to path data."""
    left: str
    right: str


def histogram(
    title: str, style: str, values: Floats, offset: int = 0, failed: bool = False
) -> Plot:
    """A histogram. For a column that `failed`, a dot marks an end that stands apart."""
    low, high = values.min(), values.max()
    bins = np.minimum(_shares(values, low, high) * _BINS, _BINS - 1).astype(int)
    counts = np.bincount(bins, minlength=_BINS)
    # A bin that holds anything stays visible, since a lone outlier is what one looks for.
    tops = np.where(counts, HEIGHT - np.maximum(counts * HEIGHT // counts.max(), 2), HEIGHT)
    bars = "".join(f"V{top}h{WIDTH // _BINS}" for top in tops.tolist())
    paths = {style: f"M0 {HEIGHT}{bars}V{HEIGHT}z"}
    if failed and low < high:
        ends = ((0, 1, 4), (-1, -2, WIDTH - 4))
        is_minor = counts < counts.max()
        apart = [(x, tops[end]) for end, beside, x in ends if is_minor[end] and not counts[beside]]
        paths["wrong"] = "".join(f"M{x} {max(top - 7, 4)}h0" for x, top in apart)
    return Plot(title, paths, *told_apart(low + offset, high + offset))


def qq(values: Floats, target: Distribution, standard: bool) -> Plot:
    """A Q-Q plot against `target`. Unless `standard`, the guide is the least-squares line."""
    reach = -_NORMAL.ppf(np.array([0.5 / max(len(values), 2)]))[0]
    levels = _NORMAL.cdf(np.linspace(-reach, reach, _POINTS))
    ranks = np.unique(np.minimum(levels * len(values), len(values) - 1).astype(int))
    expected, observed = target.ppf((ranks + 0.5) / len(values)), np.sort(values)[ranks]
    guide: np.ndarray = expected[[0, -1]]
    if not standard:
        observed = _shares(observed, observed[0], observed[-1])
        if len(ranks) > 1:
            guide = np.polyval(np.polyfit(expected, observed, 1), guide)
        else:
            guide = observed[[0, -1]]
    low, high = min(observed[0], guide[0]), max(observed[-1], guide[1])
    x = _shares(expected, expected[0], expected[-1])
    dots = "".join(f"M{point}h0" for point in _points(x, _shares(observed, low, high)))
    paths = {"guide": _line(x[[0, -1]], _shares(guide, low, high)), "dots": dots}
    return Plot(f"Q-Q against {target.name}", paths, *told_apart(expected[0], expected[-1]))


def curve(chain: Chain, series: int, values: Floats, inverse: bool, offset: int = 0) -> Plot:
    low, high = chain.limits(inverse)[series, :2]
    steps = np.linspace(0, 1, _POINTS)
    seen = np.sort(values)[(steps * (len(values) - 1)).astype(int)]
    x = np.unique(np.clip(np.concatenate([low * (1 - steps) + high * steps, seen]), low, high))
    y = x.copy()
    chain.map_segments(y, np.array([[0, len(y), series]]), inverse)
    path = _line(_shares(x, low, high), _shares(y, y[0], y[-1]))
    return Plot("the transform", {"curve": path}, *told_apart(low + offset, high + offset))


def trend(title: str, values: Floats, form: str, least_span: float, style: str, since: str) -> Plot:
    """A line through one value for each run, where NaN is skipped. The last run has `style`."""
    known = np.isfinite(values)
    low, high = values[known].min(), values[known].max()
    margin = max(0.1 * (high - low), (least_span - (high - low)) / 2)
    x = np.linspace(0.02, 0.98, len(values))[known]
    y = _shares(values[known], low - margin, high + margin)
    dots = [f"M{point}h0" for point in _points(x, y)]
    paths = {"guide": _line(x, y), "dots": "".join(dots), style: dots[-1] if known[-1] else ""}
    span = " to ".join(dict.fromkeys(form.format(end) for end in (low, high)))
    return Plot(f"{title}: {span}", paths, since, "this run")


def _shares(values: Floats, low: float, high: float) -> Floats:
    width = high / 2 - low / 2
    return np.nan_to_num((values / 2 - low / 2) / width) if width > 0 else np.full(len(values), 0.5)


def _points(x: Floats, y: Floats) -> list[str]:
    across = np.rint(3 + x * (WIDTH - 6)).astype(int).tolist()
    up = np.rint(HEIGHT - 3 - y * (HEIGHT - 6)).astype(int).tolist()
    return list(dict.fromkeys(f"{a} {b}" for a, b in zip(across, up, strict=True)))


def _line(x: Floats, y: Floats) -> str:
    return "M" + " ".join(_points(x, y))
