"""What a search minimizes: squared error for a quantity, and log loss for classes.

Either is solved by weighted least squares, for one response or for one a class. Losses are scaled
so that a model with no features has a mean of 1, which makes their differences gains in R².
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ducknorm.transforms.evaluation.folds import Sample
from ducknorm.transforms.evaluation.logistic import chances_of, entropy, fit_logistic, indicators
from ducknorm.transforms.evaluation.models import prepared, ridge_weights
from ducknorm.transforms.kernels.jit import Floats, Ints

_OUTLYING = 4  # residual sds: lower resists wild targets better, and flattens real extremes
_LEAST_WEIGHT = 0.02  # of the mean weight: a row that the model is sure of must not swing a step


def standardized(values: Floats) -> Floats:
    return prepared(values, values[:, :0], "ridge")[0]


@dataclass(frozen=True)
class Working:
    """A least-squares problem that stands in for the objective, near a fitted model."""

    coefficients: Floats
    """Of the fitted model, by response and input."""
    intercepts: Floats
    responses: Floats
    weights: Floats

    def scores(self, inputs: Floats) -> Floats:
        return self.coefficients @ inputs + self.intercepts


@dataclass(frozen=True)
class Objective(ABC):
    targets: Floats
    """One row for each response."""
    doubt: float
    """How many times the luck of independent rows to allow for. Repeated rows raise it."""

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, targets=self.targets[:, rows])

    @abstractmethod
    def near(self, inputs: Floats) -> Working:
        """Fit a model to standardized inputs."""

    @abstractmethod
    def losses(self, scores: Floats) -> Floats:
        """Return losses by (candidate, row), for a model's scores by (response, candidate, row)."""

    @abstractmethod
    def chance(self, losses: Floats) -> float:
        """Return how much of the total loss one meaningless input explains, on average."""

    @abstractmethod
    def noise(self, working: Working, inputs: Floats, losses: Floats) -> float:
        """Return the share of the responses' variance that the model leaves unexplained."""

    def for_curves(self, working: Working, inputs: Floats) -> tuple[Self, Working]:
        """Return both with wild targets pulled in, which would bend a curve's thin ends."""
        return self, working

    @property
    def baseline(self) -> float:
        """The mean loss of a model with no features, on these very targets."""
        return 1.0


@dataclass(frozen=True)
class SquaredError(Objective):
    def near(self, inputs: Floats) -> Working:
        coefficients = ridge_weights(inputs, self.targets[0])[None]
        return Working(
            coefficients, self.targets.mean(keepdims=True), self.targets, np.ones_like(self.targets)
        )

    def losses(self, scores: Floats) -> Floats:
        return (scores[0] - self.targets) ** 2

    def chance(self, losses: Floats) -> float:
        return float(losses.mean()) * self.doubt

    def noise(self, working: Working, inputs: Floats, losses: Floats) -> float:
        return max(self.chance(losses), 1e-6)

    def for_curves(self, working: Working, inputs: Floats) -> tuple[Self, Working]:
        fitted = working.scores(inputs)
        limit = _OUTLYING * (self.targets - fitted).std()
        tamed = np.clip(self.targets, fitted - limit, fitted + limit)
        return replace(self, targets=tamed), replace(working, responses=tamed)

    @property
    def baseline(self) -> float:
        return float(self.targets.var())


@dataclass(frozen=True)
class LogLoss(Objective):
    """Each class against the rest. Of two classes, one is enough."""

    unit: float
    """The mean loss of a model with no features."""

    def near(self, inputs: Floats) -> Working:
        fitted = np.vstack([fit_logistic(inputs, members[None]) for members in self.targets])
        scores = fitted[:, :-1] @ inputs + fitted[:, -1:]
        chances = np.vstack([chances_of(own[None]) for own in scores])
        weights = chances * (1 - chances)
        weights = np.maximum(weights, _LEAST_WEIGHT * weights.mean(axis=1, keepdims=True) + 1e-9)
        responses = scores + (self.targets - chances) / weights
        return Working(fitted[:, :-1], fitted[:, -1:], responses, weights)

    def losses(self, scores: Floats) -> Floats:
        # Single precision is several times as fast, and far finer than the noise.
        against = np.multiply(scores, 1 - 2 * self.targets[:, None], dtype=np.float32)
        losses = np.maximum(against, 0) + np.log(1 + np.exp(-np.abs(against)))
        return np.divide(losses.sum(axis=0), self.unit, dtype=float)

    def chance(self, losses: Floats) -> float:
        return self.doubt * len(self.targets) ** 0.5 / 2 / self.unit

    def noise(self, working: Working, inputs: Floats, losses: Floats) -> float:
        # A class is a score plus logistic noise, cut at zero. The weights already hold the noise.
        explained = working.scores(inputs).var(axis=1).sum()
        return float(self.doubt / (explained + np.pi**2 / 3))


def objective_for(sample: Sample, target: Floats) -> Objective:
    """Return the objective for some form of the sample's target."""
    if not sample.classes:
        return SquaredError(standardized(target[None]), sample.copies)
    members = indicators(target, sample.classes)[sample.classes == 2 :]
    return LogLoss(members, sample.copies, max(sum(map(entropy, members)), 1e-9))
