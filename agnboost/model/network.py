"""The network: a residual perceptron that gives mixtures for the targets, and restores every band's true flux.

The forward pass uses only what numpy and torch share, so training and prediction run the same code.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from agnboost.distributions import Components, Distribution
from agnboost.distributions.transforms import find_axis
from agnboost.model.encoding import Encoded, input_count
from agnboost.photometry import Array
from agnboost.targets import Target

Tensor = Any  # a numpy array or a torch tensor

LN10 = float(np.log(10))
# Half the width of a logistic distribution's central 68%, over its scale.
LOGISTIC_SIGMA = 1.66
_FAMILIES = {"unit": "LogitLogistic", "positive": "LogLogistic", "real": "Logistic"}
# BLAS sums the last few rows of a matrix in another order. Whole tiles give a row the same bits in any table.
_TILE_ROWS = 24


@dataclass(frozen=True)
class Head:
    """One target's mixture of logistic components, on the line to which its support maps."""

    target: Target
    components: int
    centre: float
    spread: float

    @property
    def size(self) -> int:
        return 3 * self.components + self.target.zero_inflated

    def standardise(self, values: Array) -> Array:
        """Physical values on the scale of the outputs; NaN where there is no label, and -inf on a mass at zero."""
        with np.errstate(divide="ignore"):
            return (find_axis(self.target.support, self.target.transform).to_line(values) - self.centre) / self.spread

    def split(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The components' logits, locations and log scales, and the logit of the mass at zero (no column if none)."""
        k = self.components
        return outputs[:, :k], outputs[:, k : 2 * k], (outputs[:, 2 * k : 3 * k] - 1.5).clip(-7, 2), outputs[:, 3 * k :]

    def distribution(self, outputs: Array) -> Distribution:
        logits, location, log_scale, zero = self.split(outputs.astype(float))
        weight = np.exp(logits - logits.max(axis=1, keepdims=True))
        parameters = (self.centre + self.spread * location, self.spread * np.exp(log_scale))
        mixture = Components(_FAMILIES[self.target.support], weight / weight.sum(axis=1, keepdims=True), parameters)
        return Distribution([mixture], self.target.transform, expit(zero[:, 0]) if self.target.zero_inflated else None)


class Restored(NamedTuple):
    """The true flux in each band, as (row, band) arrays."""

    log_flux: Array  # log10 mJy
    scatter: Array  # 1 sigma, dex


class Outputs(NamedTuple):
    """The last layer, in its parts."""

    heads: dict[str, Tensor]
    shift: Tensor  # of ln(true flux) from the encoded outline
    log_scale: Tensor  # of that shift's logistic distribution
    odd: Tensor  # the logit of the probability that the row is a star or has a spoilt band

    def restored(self, encoded: Encoded) -> Restored:
        return Restored((encoded.outline + self.shift) / LN10, np.exp(self.log_scale) * (LOGISTIC_SIGMA / LN10))


def _activate(x: Tensor, library: Any) -> Tensor:
    """SiLU of twice the input."""
    return x + x * library.tanh(x)


@dataclass(frozen=True)
class Network:
    """`weights` holds matrices w0, w1, ... and biases b0, b1, ...: an entry, pairs of residual layers, and an exit."""

    heads: tuple[Head, ...]
    bands: int
    weights: Mapping[str, Tensor]

    def __post_init__(self) -> None:
        shapes = layer_shapes(self.heads, self.bands, self.weights["w0"].shape[1], self.blocks)
        for index, shape in enumerate(shapes):
            if (self.weights[f"w{index}"].shape, self.weights[f"b{index}"].shape) != (shape, shape[1:]):
                raise ValueError(f"layer {index} of the network is not {shape}")

    @cached_property
    def blocks(self) -> int:
        return len(self.weights) // 4 - 1

    def forward(self, inputs: Tensor, library: Any = np, inner: AbstractContextManager[Any] | None = None) -> Outputs:
        """The residual layers run within `inner`, through which training lowers their precision."""
        return self._parts(self._layer(self._exit, self.hidden(inputs, library, inner)))

    def run(self, encoded: Encoded) -> Outputs:
        """`forward` for prediction."""
        rows = len(encoded.inputs)
        padded = np.zeros((-(-rows // _TILE_ROWS) * _TILE_ROWS, encoded.inputs.shape[1]), dtype=np.float32)
        padded[:rows] = encoded.inputs
        step = 16 * _TILE_ROWS  # as many as stay in cache
        blocks = [self._layer(self._exit, self.hidden(padded[at : at + step])) for at in range(0, rows or 1, step)]
        return self._parts(np.concatenate(blocks)[:rows])

    def hidden(self, inputs: Tensor, library: Any = np, inner: AbstractContextManager[Any] | None = None) -> Tensor:
        """What the last layer reads."""
        state = self._layer(0, inputs)
        with inner or nullcontext():
            for block in range(self.blocks):
                state = state + self._layer(2 * block + 2, _activate(self._layer(2 * block + 1, state), library))
        return state

    def moved(self, target: str, slopes: Array, offset: float) -> "Network":
        """A copy in which every component of a target is moved along its line by `hidden @ slopes + offset`."""
        head, last = self.head(target), self._exit
        matrix, bias = self.weights[f"w{last}"].copy(), self.weights[f"b{last}"].copy()
        for layer, change in ((matrix, slopes[:, None]), (bias[None], offset)):
            head.split(self._parts(layer).heads[target])[1][:] += change
        return replace(self, weights={**self.weights, f"w{last}": matrix, f"b{last}": bias})

    def head(self, target: str) -> Head:
        return next(head for head in self.heads if head.target.name == target)

    @property
    def _exit(self) -> int:
        return 2 * self.blocks + 1

    def _layer(self, index: int, x: Tensor) -> Tensor:
        y = x @ self.weights[f"w{index}"]
        y += self.weights[f"b{index}"]
        return y

    def _parts(self, last: Tensor) -> Outputs:
        heads, start = {}, 2 * self.bands + 1
        for head in self.heads:
            heads[head.target.name] = last[:, start : start + head.size]
            start += head.size
        log_scale = (last[:, self.bands : 2 * self.bands] - 2).clip(-6, 2)
        return Outputs(heads, last[:, : self.bands], log_scale, last[:, 2 * self.bands] - 3)


def layer_shapes(heads: tuple[Head, ...], bands: int, width: int, blocks: int) -> list[tuple[int, int]]:
    outputs = 2 * bands + 1 + sum(head.size for head in heads)
    return [(input_count(bands), width), *[(width, width)] * (2 * blocks), (width, outputs)]
