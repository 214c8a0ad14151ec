"""The first guess that the generators correct: a multivariate normal, conditioned on each row's cells.

It removes what the columns share, such as a source's brightness, so that a generator works on their differences,
and it tells the generator how far each gap is constrained, whichever cells the row happens to have.
"""

from typing import NamedTuple, Self

import numpy as np

from sgain.cells import Array, Cells, Imputed

ROWS_PER_COLUMN = 3000
# Prior standard deviation of a regression coefficient between standardised columns.
COEFFICIENT_SCALE = 0.5
# No value counts as known to better than this share of its column's spread.
PRECISION_FLOOR = 0.003


class Guess(NamedTuple):
    """The conditional normal of N rows."""

    mean: Array  # (N, D)
    gain: Array  # (N, D, D): a change `d` in a row's values moves its mean by `d @ gain`
    spread: Array  # (N, D)


class Normal(NamedTuple):
    mean: Array
    covariance: Array

    @classmethod
    def fit(cls, cells: Cells, rng: np.random.Generator) -> Self:
        """Regress each column on the better-observed ones.

        Expectation-maximisation would need thousands of steps for a column that 1% of the rows have.
        """
        order = np.argsort(-cells.seen.sum(axis=0), kind="stable")
        value, error, upper = (part[:, order] for part in cells)
        mean, covariance = np.nanmean(value, axis=0), np.diag(np.nanvar(value, axis=0) + 1e-12)
        for j in range(1, len(order)):
            rows = rng.permutation(np.flatnonzero(cells.known[:, order[j]]))[:ROWS_PER_COLUMN]
            earlier = cls(mean[:j], covariance[:j, :j])
            guess = earlier.given(value[rows, :j], error[rows, :j])
            column = Cells(value[rows, j], error[rows, j], upper[rows, j])
            mean[j], slopes, variance = _regress(earlier, guess, column, mean[j], covariance[j, j])
            covariance[j, :j] = covariance[:j, j] = earlier.covariance @ slopes
            covariance[j, j] = slopes @ earlier.covariance @ slopes + variance
        back = np.argsort(order)
        return cls(mean[back], covariance[np.ix_(back, back)])

    @property
    def floor(self) -> Array:
        return PRECISION_FLOOR**2 * np.diag(self.covariance)

    def given(self, value: Array, error: Array) -> Guess:
        """Every column's distribution, given each row's noisy values."""
        seen = ~np.isnan(value)
        gain = regression(self.covariance, seen, error**2 + self.floor)
        mean = self.mean + np.einsum("nk,nkj->nj", np.where(seen, value - self.mean, 0.0), gain)
        variance = np.diag(self.covariance) - np.einsum("kj,nkj->nj", self.covariance, gain)
        return Guess(mean, gain, np.sqrt(np.maximum(variance, 0) + self.floor))

    def whitening(self) -> Array:
        """The matrix that gives centred rows a unit covariance."""
        spread = np.sqrt(np.diag(self.covariance))
        variances, axes = np.linalg.eigh(self.covariance / np.outer(spread, spread))
        return axes / np.sqrt(np.maximum(variances, 0) + 0.02**2) / spread[:, None]


def regression(covariance: Array, seen: Array, noise: Array) -> Array:
    """For each row, the coefficients (N, D, D) of every column on its `seen` ones, which have this noise variance."""
    right = seen[:, :, None] * covariance
    left = right * seen[:, None, :]
    diagonal = np.arange(len(covariance))
    left[:, diagonal, diagonal] += np.where(seen, noise, 1.0)
    return np.linalg.solve(left, right)


def _regress(earlier: Normal, guess: Guess, column: Cells, mean: float, total: float) -> tuple[float, Array, float]:
    """Robust ridge regression on uncertain predictors: the intercept at their mean, the slopes, the variance left.

    A bounded cell stands at its expected value under the fit so far. Left out, it would flatten the slopes.
    """
    seen = column.seen
    design = np.column_stack([np.ones(len(seen)), guess.mean - earlier.mean])
    penalty = np.diag(np.append(0.0, np.diag(earlier.covariance) / total / COEFFICIENT_SCALE**2))
    y, weight, variance = np.where(seen, column.value, mean), np.where(seen, 1, 1e-6) / total, total
    for _ in range(8 if seen.all() else 60):
        inverse = np.linalg.inv(design.T * weight @ design + penalty)
        coefficients = inverse @ (design.T @ (weight * y))
        leverage = weight * np.sum(design @ inverse * design, axis=1)
        fitted, slopes = design @ coefficients, coefficients[1:]
        shared = earlier.covariance @ slopes
        noise = column.error**2 + np.maximum(slopes @ shared - guess.gain @ slopes @ shared, 0)
        expected = variance + noise
        cut = Imputed(fitted, np.sqrt(expected)).below(column.upper)
        y = np.where(seen, y, cut.value)
        left_out = (y - fitted) / (1 - np.minimum(leverage, 0.9))
        squares = left_out**2 + np.where(seen, 0, cut.error**2)
        excess, whole = np.average(np.minimum(squares, 16 * expected) - [noise, 0 * noise], 1, expected**-2.0)
        variance = max(excess, 0.05 * whole, 1e-8 * total)
        weight = 6 / (5 * (variance + noise) + squares)  # Student's t, with five degrees of freedom
    return coefficients[0], slopes, variance
