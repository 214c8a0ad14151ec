"""What goes into the imputer, and what comes out."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

MIN_ROWS = 50
MIN_OBSERVED = 30
# The 84.13th percentile of the standard logistic distribution: its "1 sigma".
LOGISTIC_SIGMA = 1.66827


class Cells(NamedTuple):
    """Three arrays of one shape: values (NaN in a gap), their 1 sigma errors, and each gap's upper bound or +inf."""

    value: Array
    error: Array
    upper: Array

    @classmethod
    def of(cls, values: ArrayLike, errors: ArrayLike | None = None, upper: ArrayLike | None = None) -> Self:
        """Checked cells. A NaN error means an exact value, and a NaN bound means none."""
        value = np.asarray(values, dtype=float)
        if value.ndim != 2:
            raise ValueError(f"values must have the shape (rows, columns), not {value.shape}")
        error = np.broadcast_to(np.asarray(0.0 if errors is None else errors, dtype=float), value.shape)
        bound = np.broadcast_to(np.asarray(np.inf if upper is None else upper, dtype=float), value.shape)
        gap = np.isnan(value)
        bad = ~gap & (np.isinf(value) | np.isinf(error) | (error < 0))
        if bad.any():
            raise ValueError(f"{bad.sum()} cells are infinite, or have an infinite or negative error: set them to NaN")
        error = np.where(gap | np.isnan(error), 0.0, error)
        return cls(value, error, np.where(gap & np.isfinite(bound), bound, np.inf))

    @property
    def seen(self) -> Array:
        return ~np.isnan(self.value)

    @property
    def known(self) -> Array:
        """The cells that can teach: those with a value or a bound."""
        return self.seen | np.isfinite(self.upper)

    def take(self, rows: slice | Array) -> Self:
        return type(self)(self.value[rows], self.error[rows], self.upper[rows])

    def hide(self, cells: Array) -> Self:
        return type(self)(
            np.where(cells, np.nan, self.value), np.where(cells, 0.0, self.error), np.where(cells, np.inf, self.upper)
        )


class Imputed(NamedTuple):
    """Values, and the half-widths of their 68% intervals."""

    value: Array
    error: Array

    def below(self, upper: Array) -> Self:
        """The median and half-width of logistic distributions cut off at `upper`; unchanged where that is +inf."""
        bounded = np.isfinite(upper)
        centre, scale, bound = self.value[bounded], self.error[bounded] / LOGISTIC_SIGMA, upper[bounded]
        log_p = np.log([[0.158655], [0.5], [0.841345]]) + np.minimum((bound - centre) / scale, 0)
        log_p -= np.log1p(np.exp(-np.abs(bound - centre) / scale))
        low, median, high = centre + scale * (log_p - np.log1p(-np.exp(log_p)))
        value, error = self.value.copy(), self.error.copy()
        value[bounded], error[bounded] = median, (high - low) / 2
        return type(self)(value, error)
