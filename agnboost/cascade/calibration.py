"""From a classifier's scores to probabilities, and from probabilities to a decision."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from agnboost.photometry import Array

BETA = 1.1
EDGE = 1e-4  # a forest's score can be exactly 0 or 1


@dataclass(frozen=True)
class BetaCalibration:
    """logit p = a ln(s) - b ln(1 - s) + c (Kull, Silva Filho & Flach 2017). The defaults change nothing."""

    a: float = 1.0
    b: float = 1.0
    c: float = 0.0

    def __call__(self, score: Array) -> Array:
        return expit(_terms(score) @ np.array([self.a, self.b, self.c]))


def _terms(score: Array) -> Array:
    score = np.clip(score, EDGE, 1 - EDGE)
    return np.column_stack([np.log(score), -np.log1p(-score), np.ones(len(score))])


def fit_calibration(score: Array, y: Array, *, prior: float = 1.0) -> BetaCalibration:
    """The most probable map, under a Gaussian prior of precision `prior` about the identity.

    The prior keeps a small or perfectly separated split from giving certainties. Positive a and b keep the order.
    """
    from scipy.optimize import minimize

    terms, identity = _terms(score), np.array([1.0, 1.0, 0.0])

    def loss(abc: Array) -> tuple[float, Array]:
        line, shift = terms @ abc, abc - identity
        value = -log_expit(np.where(y == 1, line, -line)).sum() + prior * shift @ shift / 2
        return value, (expit(line) - y) @ terms + prior * shift

    fitted = minimize(loss, identity, jac=True, method="L-BFGS-B", bounds=[(1e-3, None), (1e-3, None), (None, None)])
    return BetaCalibration(*fitted.x.tolist())


def precision_recall(probability: Array, y: Array) -> tuple[Array, Array, Array]:
    """Each distinct probability, highest first, and the precision and recall of the rows at or above it."""
    order = np.argsort(-probability)
    ordered, found = probability[order], np.cumsum(y[order])
    last = np.flatnonzero(np.diff(ordered, append=-1))
    return ordered[last], found[last] / (last + 1), found[last] / max(found[-1], 1e-12)


def best_threshold(probability: Array, y: Array, *, beta: float = BETA) -> float:
    """The threshold that maximises F-beta, placed half way to the next lower probability.

    With the probabilities themselves as `y`, it maximises the expected F-beta, which a few rows cannot sway.
    """
    levels, precision, recall = precision_recall(probability, y)
    best = int(np.argmax(precision * recall / np.maximum(beta**2 * precision + recall, 1e-12)))
    return float(levels[best : best + 2].mean())
