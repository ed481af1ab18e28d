"""Predicting a normalized target, and turning the predictions back into its units."""

import numpy as np

from ducknorm.transforms.chain import Chain
from ducknorm.transforms.evaluation.models import Model, predict
from ducknorm.transforms.fitter import fit_batch
from ducknorm.transforms.kernels.batch import Batch
from ducknorm.transforms.kernels.jit import Floats
from ducknorm.transforms.recipe import Recipe
from ducknorm.transforms.spec import Spec

_RESIDUALS = 128  # bins of residuals: more smear more exactly, and each costs an inverse a row
_AT_ONCE = 4096  # predictions in one step: more save calls, and take more memory


def back_transform(chain: Chain, predictions: Floats, residuals: Floats | None = None) -> Floats:
    """Invert predictions, held within the fitted range and averaged over the model's residuals.

    Without residuals this estimates a median. With them it is Duan's smearing estimate of the mean.
    """
    shifts = np.zeros(1) if residuals is None else np.sort(residuals[np.isfinite(residuals)])
    if len(shifts) > _RESIDUALS:
        starts = np.arange(_RESIDUALS) * len(shifts) // _RESIDUALS
        weights = np.diff(starts, append=len(shifts)).astype(float)
        shifts = np.add.reduceat(shifts, starts) / weights
    else:
        weights = np.ones(len(shifts))
    low, high = chain.limits(inverse=True)[0, :2]
    out = np.empty(len(predictions))
    for start in range(0, len(out), _AT_ONCE):
        smeared = np.clip(predictions[start : start + _AT_ONCE, None] + shifts, low, high)
        original = chain.through(smeared.reshape(1, -1), inverse=True).reshape(smeared.shape)
        out[start : start + _AT_ONCE] = original @ (weights / weights.sum())
    return out


def fit_target(spec: Spec, y: Floats) -> Chain:
    recipe = Recipe({}, target="y", target_spec=spec)
    return fit_batch(recipe, Batch(y[None].copy())).blocks[0].overall


def predict_through(
    spec: Spec | None, model: Model, train: Floats, y: Floats, test: Floats
) -> Floats:
    """Return predictions in the target's own units, from a model of the target under `spec`."""
    if spec is None or spec.method.linear:
        return predict(model, train, y, test)
    chain = fit_target(spec, y)
    normal = chain.through(y[None])[0]
    both = predict(model, train, normal, np.hstack([train, test]))
    return back_transform(chain, both[len(y) :], normal - both[: len(y)])
