"""The mean and variance of each component, in physical units."""

import numpy as np

from agnboost.distributions.families import Logistic, LogitBeta
from agnboost.distributions.mixture import Part
from agnboost.distributions.transforms import Axis
from agnboost.photometry import Array

NODES = 129
REACH = 30  # in scales: exp(-30) of a component lies beyond

# The trapezoidal rule converges geometrically for a smooth function under the logistic density.
_LOGISTIC_NODES = np.arange(-20.0, 21.0)
_LOGISTIC_WEIGHTS = np.cosh(_LOGISTIC_NODES / 2) ** -2 / np.sum(np.cosh(_LOGISTIC_NODES / 2) ** -2)


def component_means(part: Part, axis: Axis) -> Array:
    """The (K, N) means."""
    if axis.high != 1 or not isinstance(part.shape, Logistic):
        return component_moments(part, axis)[0]
    # E[expit(loc + scale L)] = P(L' < loc + scale L), for logistic L and L'. Integrate over the narrower of the two.
    loc, scale = part.p
    wide = scale > 1
    loc, scale = np.where(wide, loc / scale, loc), np.where(wide, 1 / scale, scale)
    values = np.multiply.outer(_LOGISTIC_NODES, scale)
    values -= loc
    np.exp(values, out=values)
    values += 1
    return np.divide(_LOGISTIC_WEIGHTS[:, None, None], values, out=values).sum(axis=0)


def component_moments(part: Part, axis: Axis) -> tuple[Array, Array]:
    """The (K, N) means and variances: in closed form where there is one, and infinite where they diverge."""
    shape, p = part.shape, part.p
    if axis.low == -np.inf:
        return shape.moments(p)
    if axis.exponent is not None:
        first, second = shape.log_mgf(axis.exponent, p), shape.log_mgf(2 * axis.exponent, p)
        return np.exp(first), np.where(second == np.inf, np.inf, np.exp(2 * first) * np.expm1(second - 2 * first))
    if axis.high == 1 and isinstance(shape, LogitBeta):
        total = p[2] + p[3]
        return p[2] / total, p[2] * p[3] / (total**2 * (total + 1))
    # The trapezoidal rule, on nodes that are close at the centre and spread out in the tails.
    core = np.minimum(p[1], 1)
    x = np.multiply.outer(np.linspace(-1, 1, NODES), np.arcsinh(REACH * p[1] / core))
    grow = np.exp(x)
    t = p[0] + core / 2 * (grow - 1 / grow)
    mass = np.exp(shape.logpdf(t, p)) * (grow + 1 / grow)
    mass /= mass.sum(axis=0)
    y = axis.to_physical(t)
    mean = (mass * y).sum(axis=0)
    return mean, (mass * (y - mean) ** 2).sum(axis=0)
