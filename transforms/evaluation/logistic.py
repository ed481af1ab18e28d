"""Logistic regression and the scores of classes. Probabilities have one row for each class."""

import numpy as np

from ducknorm.transforms.kernels.jit import Floats

PENALTY = 1.0  # that of scikit-learn's default, C=1
_INTERCEPT_PENALTY = 1e-3  # only keeps a class that no training row has from an infinite loss
_TOLERANCE = 1e-3  # on the gradient, in standard errors: lower only costs iterations


def indicators(y: Floats, classes: int) -> Floats:
    return (y == np.arange(classes)[:, None]).astype(float)


def fit_logistic(x: Floats, members: Floats) -> Floats:
    """Return each class's weights, with the intercept last, for centered features.

    `members` are `indicators`. A single row of them stands for one class against the rest.
    """
    from scipy.optimize import minimize

    x = np.vstack([x, np.ones(x.shape[1])])
    penalties = np.append(np.full(len(x) - 1, PENALTY), _INTERCEPT_PENALTY)
    shares = (members.sum(axis=1) + 0.5) / (members.shape[1] + 1)
    start = np.zeros((len(members), len(x)))
    start[:, -1] = np.log(shares / (1 - shares) if len(members) == 1 else shares)
    # Searching along the features' own axes, scaled by the curvature, takes far fewer steps.
    spectrum, axes = np.linalg.eigh(x @ x.T)
    scales = (np.outer(shares * (1 - shares), np.maximum(spectrum, 0)) + PENALTY) ** -0.5

    def weights_at(point: Floats) -> Floats:
        return start + (point.reshape(scales.shape) * scales) @ axes.T

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        weights = weights_at(point)
        scores = weights @ x
        chances, totals = _softmax(scores)
        shrunk = (weights - start) * penalties
        loss = totals.sum() - np.vdot(members, scores) + np.vdot(shrunk, weights - start) / 2
        gradient = (chances - members) @ x.T + shrunk
        return loss, (gradient @ axes * scales).ravel()

    options = {"gtol": _TOLERANCE, "maxiter": 200}
    origin = np.zeros(scales.size)
    return weights_at(
        minimize(loss_and_gradient, origin, jac=True, method="L-BFGS-B", options=options).x
    )


def _softmax(scores: Floats) -> tuple[Floats, Floats]:
    """Return the probabilities, and the log of each row's total odds. One class is against 0."""
    alone = len(scores) == 1
    top = np.maximum(scores[0], 0) if alone else scores.max(axis=0)
    odds = np.exp(scores - top)
    totals = odds[0] + np.exp(-top) if alone else odds.sum(axis=0)
    return odds / totals, top + np.log(totals)


def chances_of(scores: Floats) -> Floats:
    return _softmax(scores)[0]


def logistic_chances(train: Floats, y: Floats, classes: int, test: Floats) -> Floats:
    members = indicators(y, classes)
    weights = fit_logistic(train, members[1:] if classes == 2 else members)
    scores = weights[:, :-1] @ test + weights[:, -1:]
    return chances_of(np.vstack([np.zeros_like(scores), scores]) if classes == 2 else scores)


def log_losses(y: Floats, chances: Floats) -> Floats:
    own = chances[y.astype(np.int64), np.arange(len(y))]
    return -np.log(np.maximum(own, np.finfo(float).eps))


def entropy(y: Floats) -> float:
    """Return the mean log loss of knowing only how common each class is."""
    shares = np.unique(y, return_counts=True)[1] / len(y)
    return float(-shares @ np.log(shares))


def mcfadden(y: Floats, chances: Floats) -> float:
    """Return the share of the log loss that the model explains."""
    return float(1 - log_losses(y, chances).mean() / entropy(y))


def auc(y: Floats, chances: Floats) -> float:
    """Return the area under the ROC curve of each class against the rest, averaged."""
    areas = []
    for label in np.unique(y).astype(np.int64):
        own, rest = chances[label, y == label], np.sort(chances[label, y != label])
        beaten = np.searchsorted(rest, own, "left") + np.searchsorted(rest, own, "right")
        areas.append(beaten.mean() / 2 / len(rest))
    return float(np.mean(areas))
