"""Changes of variable: physical value -> modelled value -> the whole real line, where the numerical work is done."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from agnboost.errors import AGNBoostError
from agnboost.photometry import Array

SIGMOID_RATE = 0.4
LN10 = float(np.log(10))

Function = Callable[[Array], Array]


@dataclass(frozen=True)
class Transform:
    """A rising map from a physical value to the value that is modelled: "identity", "sigmoid" or "log10".

    "sigmoid" is 2 / (1 + exp(-0.4 z)) - 1, which takes redshifts into (0, 1).
    """

    name: str

    def __post_init__(self) -> None:
        if self.name not in _MAPS:
            raise AGNBoostError(f"unknown transform {self.name!r}: choose from {', '.join(_MAPS)}")

    def forward(self, physical: ArrayLike) -> Array:
        """The modelled value."""
        with np.errstate(all="ignore"):
            return _MAPS[self.name][0](np.asarray(physical, dtype=float))

    def inverse(self, modelled: ArrayLike) -> Array:
        """The physical value."""
        with np.errstate(all="ignore"):
            return _MAPS[self.name][1](np.asarray(modelled, dtype=float))


_MAPS: dict[str, tuple[Function, Function]] = {
    "identity": (np.positive, np.positive),
    "sigmoid": (lambda z: np.tanh(SIGMOID_RATE / 2 * z), lambda u: np.arctanh(u) * 2 / SIGMOID_RATE),
    "log10": (np.log10, lambda u: 10**u),
}
TRANSFORMS = {name: Transform(name) for name in _MAPS}


class Axis(NamedTuple):
    """The direct map between a physical value y and its place t on the line.

    t is the logit of the modelled value on the unit interval, its logarithm if it is positive, and else itself.
    """

    low: float
    high: float
    to_line: Function
    to_physical: Function
    log_slope: Function  # log(dt / dy), at y
    exponent: float | None = None  # k, where y = exp(k t)


def softplus(t: Array) -> Array:
    """log(1 + exp(t)); several times faster than `np.logaddexp`."""
    small = np.exp(-np.abs(t))
    # Single precision serves where only the absolute error matters, and its log is five times faster than its log1p.
    return np.maximum(t, 0) + (np.log(1 + small) if small.dtype == np.float32 else np.log1p(small))


_LN2 = float(np.log(2))
_AXES = {
    ("real", "identity"): Axis(-np.inf, np.inf, np.positive, np.positive, np.zeros_like),
    ("real", "log10"): Axis(0, np.inf, np.log10, lambda t: np.exp(LN10 * t), lambda y: -np.log(LN10 * y), LN10),
    ("positive", "identity"): Axis(0, np.inf, np.log, np.exp, lambda y: -np.log(y), 1),
    ("unit", "identity"): Axis(0, 1, logit, expit, lambda y: -np.log(y * (1 - y))),
    ("unit", "sigmoid"): Axis(
        0,
        np.inf,
        lambda z: SIGMOID_RATE * z + np.log(-np.expm1(-SIGMOID_RATE * z) / 2),
        lambda t: softplus(t + _LN2) / SIGMOID_RATE,
        lambda z: np.log(-SIGMOID_RATE / np.expm1(-SIGMOID_RATE * z)),
    ),
}


def find_axis(support: str, transform: str) -> Axis:
    """The axis of families with this support, under this transform."""
    if (support, Transform(transform).name) not in _AXES:
        suited = " or ".join(kind for kind, name in _AXES if name == transform)
        raise AGNBoostError(f"the {transform} transform needs a family with {suited} support, not {support}")
    return _AXES[support, transform]
