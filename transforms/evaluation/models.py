"""The models that judge a normalization. Features are laid out with one row for each column.

They give scikit-learn's answers for `Ridge()`, `BayesianRidge()` and `KNeighborsRegressor()`,
behind median imputation and, for the ridge models, a `StandardScaler`, but are several times
faster and spare a run the import of scikit-learn. For classes, the ridge models stand for
`LogisticRegression()`.
"""

from typing import Literal, cast, get_args

import numpy as np

from ducknorm.errors import InputError, suggest
from ducknorm.transforms.evaluation.logistic import indicators, logistic_chances
from ducknorm.transforms.kernels.jit import Floats

Model = Literal["ridge", "bayesian_ridge", "knn"]
_MODELS = get_args(Model)

ALPHA = 1.0  # scikit-learn's default, as is NEIGHBORS, so that users can reproduce the scores
NEIGHBORS = 5
VOTERS = 15  # for classes: the shares among five neighbours are too coarse to be probabilities
KNN_ROWS = 5_000  # more rows steady R², at a cost that grows with their square


def named_model(name: str, place: str) -> Model:
    if name not in _MODELS:
        raise InputError(f"{place}: {name!r} is not valid. {suggest(name, _MODELS)}")
    return cast(Model, name)


def prepared(train: Floats, test: Floats, model: Model) -> tuple[Floats, Floats]:
    """Impute and center both sets by the training rows, and standardize them unless for `knn`."""
    size = train.shape[1]
    both = np.concatenate([train, test], axis=1)
    gaps = ~np.isfinite(both)
    for column in np.flatnonzero(gaps.any(axis=1)):
        seen = both[column, :size][~gaps[column, :size]]
        both[column, gaps[column] | (not len(seen))] = np.median(seen) if len(seen) else 0
    # Squares of very large or small values would overflow. `knn` must keep relative sizes.
    largest = np.abs(both[:, :size]).max(axis=None if model == "knn" else 1, keepdims=True)
    both *= np.ldexp(1.0, np.clip(-np.frexp(largest)[1], -1000, 1000))
    both -= both[:, :1].copy()
    both -= both[:, :size].mean(axis=1, keepdims=True)
    if model != "knn":
        sd = np.sqrt(np.einsum("ij,ij->i", both[:, :size], both[:, :size]) / size)[:, None]
        both /= np.where(sd > 0, sd, np.inf)
    return both[:, :size], both[:, size:]


def predict(model: Model, train: Floats, y: Floats, test: Floats) -> Floats:
    """Return predictions for `test`, from features that are already `prepared`."""
    if model == "knn":
        return _neighbors_mean(train, y, test, NEIGHBORS)
    weights = ridge_weights(train, y) if model == "ridge" else _bayesian_weights(train, y)
    return weights @ test + y.mean()


def predict_chances(model: Model, train: Floats, y: Floats, classes: int, test: Floats) -> Floats:
    """Return each class's probability for `test`, from features that are already `prepared`."""
    if model != "knn":
        return logistic_chances(train, y, classes, test)
    members = indicators(y, classes)
    # One more vote, split as the classes are, keeps a class that no neighbour has possible.
    shares = (members.sum(axis=1, keepdims=True) + 1) / (len(y) + classes)
    return (_neighbors_mean(train, members, test, VOTERS) * VOTERS + shares) / (VOTERS + 1)


def ridge_weights(train: Floats, y: Floats) -> Floats:
    return np.linalg.solve(train @ train.T + ALPHA * np.eye(len(train)), train @ (y - y.mean()))


def _bayesian_weights(train: Floats, y: Floats) -> Floats:
    """Return ridge weights under the penalty that maximizes the evidence, by MacKay's updates."""
    unit = y.std() or 1.0
    y = (y - y.mean()) / unit
    spectrum, axes = np.linalg.eigh(train @ train.T)
    spectrum = np.maximum(spectrum, 0)
    pull = axes.T @ (train @ y)
    noise = prior = 1.0
    weights = np.zeros(len(train))
    for _ in range(300):
        previous, weights = weights, pull / (spectrum + prior / noise)
        if np.abs(weights - previous).sum() < 1e-8:
            break
        error = max(y @ y - 2 * weights @ pull + weights**2 @ spectrum, 0)
        effective = (spectrum / (spectrum + prior / noise)).sum()
        prior = (effective + 2e-6) / (weights @ weights + 2e-6)
        noise = (len(y) - effective + 2e-6) / (error + 2e-6)
    return axes @ weights * unit


def _neighbors_mean(train: Floats, y: Floats, test: Floats, neighbors: int) -> Floats:
    count = min(neighbors, train.shape[1])
    lengths = np.einsum("ij,ij->j", train, train) / 2
    means = []
    for start in range(0, test.shape[1], 256):
        distances = lengths - test[:, start : start + 256].T @ train
        means.append(y[..., np.argpartition(distances, count - 1)[:, :count]].mean(axis=-1))
    return np.concatenate(means, axis=-1)


def r2(y: Floats, predictions: Floats) -> float:
    unit = np.abs(y - y.mean()).max()
    if not unit:
        return np.nan
    return float(1 - np.sum(((y - predictions) / unit) ** 2) / np.sum(((y - y.mean()) / unit) ** 2))
