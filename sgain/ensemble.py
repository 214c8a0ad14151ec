"""Trained generators, one for each trial, and imputation with them in numpy alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sgain.cells import Array, Cells, Imputed
from sgain.linear import Normal, regression

BLOCK_ROWS = 256
# A generator moves the first guess by at most this many of its standard deviations, and its log spread likewise.
REACH = 6.0


def layers(weights: Sequence[Any], x: Any) -> Any:
    """Networks (T of them) on their inputs (T, N, F), in numpy or torch. `weights` alternates matrices and biases."""
    for index in range(0, len(weights), 2):
        x = x @ weights[index]
        x += weights[index + 1]
        if index + 2 < len(weights):
            x = x.relu_() if hasattr(x, "relu_") else np.maximum(x, 0, out=x)
    return x


def generate(weights: Sequence[Any], features: Any, xp: Any = np) -> tuple[Any, Any]:
    """Each cell's shift from the first guess, and its log spread, both in units of the guess's spread."""
    output = REACH * xp.tanh(layers(weights, features) / REACH)
    columns = output.shape[-1] // 2
    return output[..., :columns], output[..., columns:]


def encode(normal: Normal, mean: Array, spread: Array, seen: Array) -> Array:
    """The generator's input: the whitened first guess (..., N, D), and a mask that says how open each gap is."""
    whitened = np.arcsinh((mean - normal.mean).astype("f4") @ (normal.whitening() / 2).astype("f4")) * 2
    mask = np.where(seen, 0.0, np.sqrt(spread / np.sqrt(np.diag(normal.covariance))) * 2).astype("f4")
    return np.concatenate([whitened, np.broadcast_to(mask, whitened.shape)], axis=-1)


@dataclass(frozen=True)
class Ensemble:
    """What `SGAIN.fit` learns, for T trials and D columns. A row's answer depends on that row alone."""

    weights: tuple[Array, ...]  # the generators' matrices (T, in, out) and biases (T, 1, out)
    mean: Array  # (D,) of the first guess
    covariance: Array  # (D, D) of the first guess
    draws: Array  # (T, D): how many sigma each trial moves each value
    together: Array  # (D, D): whether the table showed enough rows with both columns
    correlation: Array  # (D, D): what is assumed of the pairs that it did not
    widening: Array  # (D,): the factor that makes the 68% intervals hold on held-out rows

    def impute(self, values: ArrayLike, *, errors: ArrayLike | None = None, upper: ArrayLike | None = None) -> Imputed:
        """Fill each NaN with the mean of the trials, below `upper` where given; their spread is its error.

        Known cells come back as they are. A gap stays NaN if the row has no value that bears on it.
        """
        cells = Cells.of(values, errors, upper)
        if cells.value.shape[1] != len(self.mean):
            raise ValueError(f"the imputer learned {len(self.mean)} columns, but the table has {cells.value.shape[1]}")
        seen = cells.seen
        value, error = cells.value.copy(), np.where(seen, cells.error, np.nan)
        for trusted in np.unique(self.together, axis=0):
            wanted = ~seen & (self.together == trusted).all(axis=1)
            rows = np.flatnonzero(wanted.any(axis=1) & (seen & trusted).any(axis=1))
            for start in range(0, len(rows), BLOCK_ROWS):
                block = rows[start : start + BLOCK_ROWS]
                part = cells.take(block)
                found = self._borrow(self._trials(part.hide(~trusted)), part, part.seen & ~trusted)
                value[block] = np.where(wanted[block], found.value, value[block])
                error[block] = np.where(wanted[block], found.error, error[block])
        return Imputed(value, error).below(cells.upper)

    def _trials(self, cells: Cells) -> Imputed:
        """Every trial at once, each on its own redrawn values."""
        normal = Normal(self.mean, self.covariance)
        guess = normal.given(cells.value, cells.error)
        means = guess.mean + (self.draws @ (cells.error[:, :, None] * guess.gain)).swapaxes(0, 1)
        shift, log_spread = generate(self.weights, encode(normal, means, guess.spread, cells.seen))
        trials = means + guess.spread * shift
        # A trial gives a distribution, so the spread of them all has a part within trials and a part between them.
        variance = guess.spread**2 * np.exp(2 * log_spread).mean(axis=0) + trials.var(axis=0)
        return Imputed(trials.mean(axis=0), self.widening * np.sqrt(variance))

    def _borrow(self, found: Imputed, cells: Cells, unused: Array) -> Imputed:
        """Use the values that the generators never learned to read, through the assumed correlation of residuals."""
        if not unused.any():
            return found
        residual = np.where(unused, (cells.value - found.value) / found.error, 0.0).clip(-REACH, REACH)
        gain = regression(self.correlation, unused, (cells.error / found.error) ** 2 + 0.01)
        explained = np.einsum("kj,nkj->nj", self.correlation, gain)
        value = found.value + found.error * np.einsum("nk,nkj->nj", residual, gain)
        # The correlation is an assumption, so not all of the variance that it explains is taken off.
        return Imputed(value, found.error * np.sqrt(1 - 0.9 * explained))

    def take(self, trials: slice | Array) -> Self:
        return replace(self, weights=tuple(weight[trials] for weight in self.weights), draws=self.draws[trials])

    def to_arrays(self) -> dict[str, Array]:
        """Everything, as plain arrays: `numpy.savez` can hold them."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return arrays | {f"weights{index}": weight for index, weight in enumerate(self.weights)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """The inverse of `to_arrays`. Arrays that do not fit together raise KeyError or ValueError."""
        count = sum(name.startswith("weights") for name in arrays)
        weights = tuple(arrays[f"weights{index}"] for index in range(count))
        ensemble = cls(weights, *(arrays[field.name] for field in fields(cls)[1:]))
        columns = len(ensemble.mean)
        probe = ensemble._trials(Cells.of(ensemble.mean[None]))
        square = ensemble.together.shape == ensemble.correlation.shape == (columns, columns)
        if not (weights and square and np.isfinite(probe).all()):
            raise ValueError("the arrays are not those of a trained imputer")
        return ensemble
