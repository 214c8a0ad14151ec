"""Scores of estimates and distributions against true values.

Rows whose true value is NaN are unlabelled, and left out. A source without an answer is never left out of a share or a
median: it is an outlier, and outside every interval.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agnboost.distributions import Distribution
from agnboost.photometry import Array

OUTLIER = 0.15
NO_ANSWER = 9.0  # the error that stands for a missing estimate
BOOTSTRAP_ROWS = 10_000


class Measurement(NamedTuple):
    """A score, and its 1 sigma bootstrap error."""

    value: float
    error: float


def residuals(estimate: ArrayLike, true: ArrayLike, *, relative: bool = True) -> Array:
    """(estimate - true) / (1 + true), or the plain difference, for the labelled rows."""
    estimate, true = np.asarray(estimate, dtype=float), np.asarray(true, dtype=float)
    return ((estimate - true) / (1 + true if relative else 1))[~np.isnan(true)]


def mean(values: Array) -> float:
    """The mean of the values that are not NaN, and NaN if there are none."""
    values = values[~np.isnan(values)]
    return float(np.mean(values)) if len(values) else np.nan


def sigma_nmad(z: ArrayLike, true: ArrayLike, *, relative: bool = True) -> float:
    """1.48 times the median absolute deviation of dz / (1 + z), or of the plain difference."""
    error = residuals(z, true, relative=relative)
    error[np.isnan(error)] = NO_ANSWER
    return float(1.48 * np.median(np.abs(error - np.median(error)))) if len(error) else np.nan


def outlier_fraction(z: ArrayLike, true: ArrayLike, *, relative: bool = True, threshold: float = OUTLIER) -> float:
    """The share of sources with |dz| / (1 + z), or the plain difference, above the threshold."""
    return mean(~(np.abs(residuals(z, true, relative=relative)) <= threshold))


def bias(estimate: ArrayLike, true: ArrayLike, *, relative: bool = True) -> float:
    """The median of dz / (1 + z), or of the plain difference, over the sources with an answer."""
    error = residuals(estimate, true, relative=relative)
    error = error[~np.isnan(error)]
    return float(np.median(error)) if len(error) else np.nan


def rmse(estimate: ArrayLike, true: ArrayLike) -> float:
    """The root mean square error of the sources with an answer."""
    return float(np.sqrt(mean(residuals(estimate, true, relative=False) ** 2)))


def coverage(low: ArrayLike, high: ArrayLike, true: ArrayLike) -> float:
    """The share of true values inside their intervals, ends included."""
    true = np.asarray(true, dtype=float)
    return mean(((np.asarray(low) <= true) & (true <= np.asarray(high)))[~np.isnan(true)])


def pit(distribution: Distribution, true: ArrayLike, *, seed: int = 0) -> Array:
    """Each row's cdf at its true value: uniform if the distributions are right.

    A true value on the point mass at zero gets a random place within that mass, without which it could not be uniform.
    """
    values = distribution.cdf_at(true)
    on_mass = (np.asarray(true) == 0) & (distribution.zero is not None)
    # A stream of its own: true values may well have been drawn with the same seed.
    places = np.random.default_rng([seed, *b"pit"]).random(len(values))
    return np.where(on_mass, values * places, values)


def pit_distance(values: ArrayLike) -> float:
    """The Kolmogorov-Smirnov distance of PIT values from uniform."""
    ordered = np.sort(np.asarray(values, dtype=float))
    ordered = ordered[~np.isnan(ordered)]
    if not len(ordered):
        return np.nan
    return float(np.abs(ordered - (np.arange(len(ordered)) + 0.5) / len(ordered)).max() + 0.5 / len(ordered))


def crps(distribution: Distribution, true: ArrayLike) -> Array:
    """Each row's continuous ranked probability score, the integral of (cdf(x) - [x >= true])^2, in physical units.

    The integral is cut at the true value and at quantiles, so its pieces follow the modes. A row with narrow modes far
    apart can be off by 1%; a mean over rows is good to about 0.01%.
    """
    true = np.broadcast_to(np.asarray(true, dtype=float), len(distribution))
    tail = np.array([1e-5, 1e-3, 0.01, 0.04])
    levels = np.concatenate([tail, np.linspace(0.1, 0.9, 9), 1 - tail])
    edges = np.sort(np.column_stack([distribution.quantile(levels), true]), axis=1)
    nodes, weights = np.polynomial.legendre.leggauss(5)
    half = np.diff(edges, axis=1)[..., None] / 2
    x = (edges[:, :-1, None] + half * (1 + nodes)).reshape(len(true), len(levels) * len(nodes))
    return ((distribution.cdf(x) - (x >= true[:, None])) ** 2 * (half * weights).reshape(x.shape)).sum(axis=1)


def bootstrap(score: Callable[..., float], *columns: ArrayLike, draws: int = 200, seed: int = 0) -> Measurement:
    """`score(*columns)`, and its standard deviation over resamplings of the rows.

    A larger table is resampled `BOOTSTRAP_ROWS` at a time, and the error is scaled by the square root of the ratio.
    """
    arrays = [np.asarray(column) for column in columns]
    count, generator = len(arrays[0]), np.random.default_rng(seed)
    if count < 2 or draws < 2:
        return Measurement(float(score(*arrays)), np.nan)
    size = min(count, BOOTSTRAP_ROWS)
    picks = (generator.integers(count, size=size) for _ in range(draws))
    scores = np.array([score(*(array[rows] for array in arrays)) for rows in picks], dtype=float)
    scores = scores[np.isfinite(scores)] * np.sqrt(size / count)
    return Measurement(float(score(*arrays)), float(scores.std(ddof=1)) if len(scores) > 1 else np.nan)
