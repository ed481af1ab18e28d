"""Continuous `scipy.stats` distributions, named in text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ducknorm.errors import InputError, listed, suggest
from ducknorm.transforms.kernels.jit import Floats

_SUPPORTS = {"norm": (-np.inf, np.inf), "uniform": (0.0, 1.0), "expon": (0.0, np.inf)}


class Distribution:
    """A distribution's PPF and CDF. Those that `auto` tries avoid the slow `scipy.stats` import."""

    def __init__(self, name: str, parameters: Mapping[str, float]) -> None:
        self.name = name
        self._frozen = None
        if not parameters and name in _SUPPORTS:
            self.support = _SUPPORTS[name]
        else:
            self._frozen = _freeze(name, parameters)
            low, high = self._frozen.support()
            self.support = (float(low), float(high))

    def ppf(self, probabilities: Floats) -> Floats:
        if self._frozen is None:
            from scipy.special import ndtri

            if self.name == "expon":
                return -np.log1p(-probabilities)
            return probabilities if self.name == "uniform" else ndtri(probabilities)
        # Series of equal length share their mid-ranks, and some PPFs take a millisecond a value.
        distinct, places = np.unique(probabilities, return_inverse=True)
        values = self._frozen.ppf(distinct)
        if not np.isfinite(values).all():
            raise InputError(
                f"the quantiles of {self.name} are not finite with these parameters. "
                "Choose parameters that give it lighter tails."
            )
        return values[places]

    def cdf(self, values: Floats) -> Floats:
        if self._frozen is not None:
            return self._frozen.cdf(values)
        from scipy.special import ndtr

        if self.name == "expon":
            return -np.expm1(-np.maximum(values, 0))
        return np.clip(values, 0, 1) if self.name == "uniform" else ndtr(values)


def _freeze(name: str, parameters: Mapping[str, float]) -> Any:
    from scipy import stats

    family = getattr(stats, name, None)
    if not isinstance(family, stats.rv_continuous):
        known = [key for key, item in vars(stats).items() if isinstance(item, stats.rv_continuous)]
        hint = "Did you mean 'norm'?" if name.lower() == "normal" else suggest(name, known)
        raise ValueError(f"{name!r} is not a continuous scipy.stats distribution. {hint}")
    shapes = (family.shapes or "").replace(",", " ").split()
    for key in parameters:
        if key not in (valid := [*shapes, "loc", "scale"]):
            raise ValueError(f"{name} has no parameter {key!r}. {suggest(key, valid)}")
    if absent := [shape for shape in shapes if shape not in parameters]:
        example = f"{{distribution: {name}, {absent[0]}: 0.5}}"
        raise ValueError(f"{name} needs {listed(absent)}, as in {example}")
    frozen = family(**parameters)
    if np.isnan(frozen.support()).any():
        raise ValueError(f"{dict(parameters)} are not valid parameters of scipy.stats.{name}")
    return frozen
