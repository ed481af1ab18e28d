"""The columns of `evaluate.with`, as inputs of a model."""

from collections.abc import Mapping

import numpy as np

from ducknorm.transforms.evaluation.models import prepared
from ducknorm.transforms.kernels.jit import Floats

MOST_CONTEXT = 200  # inputs in all: more describe rarer categories, and slow every solve
_FEWEST_IN_CATEGORY = 5  # a rarer category is hardly ever in both training and test rows


def context_of(columns: Mapping[str, Floats], is_categorical: Mapping[str, bool]) -> Floats:
    """Return numbers standardized, and a flag for each common category. Codes stand for those."""
    numbers = [values for name, values in columns.items() if not is_categorical[name]]
    categories = []
    for name, values in columns.items():
        if is_categorical[name]:
            codes = np.unique(values, return_inverse=True)[1]
            first, sizes = np.unique(codes, return_index=True, return_counts=True)[1:]
            common = np.flatnonzero((sizes >= _FEWEST_IN_CATEGORY) & (sizes < len(values)))
            categories += [(-sizes[code], first[code], codes, code) for code in common]
    categories.sort(key=lambda category: category[:2])
    flags = [codes == code for *_, codes, code in categories[: MOST_CONTEXT - len(numbers)]]
    rows = len(next(iter(columns.values())))
    scaled = np.reshape(numbers, (-1, rows))
    return np.vstack([prepared(scaled, scaled[:, :0], "ridge")[0], *flags])
