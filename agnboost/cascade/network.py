"""Small networks in numpy alone, which give a probability or a mixture density of redshift."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from agnboost.distributions import TRANSFORMS, Components, Distribution
from agnboost.photometry import Array

CLASSIFIER_WIDTH, DENSITY_WIDTH, COMPONENTS = 96, 128, 6
JOINT_COMPONENTS, REDSHIFT_PULL = 12, 0.3
RAMP_INPUTS, MOST_RAMPS = 150, 8
LEARNING_RATE = 4e-3
LOG_SCALE_RANGE = (-6.0, 2.0)
MIN_STEPS = 300

Layers = Sequence[Sequence[Array]]
Gradient = Callable[[Array, Array], Array]


class _Schedule(NamedTuple):
    width: int
    epochs: float
    dropout: float
    decay: float
    depth: int = 3
    ramps: int = 0


@dataclass(frozen=True, eq=False)
class Network:
    """A perceptron. A layer is (weights, bias).

    It reads asinh((x - centre) / scale), which tames long tails; and for each pair of neighbouring `knots`, if it has
    any, a ramp from one to the other (Gorishniy et al. 2022), which lets it follow a survey's sharp cuts as trees do.
    """

    centre: Array
    scale: Array
    knots: Array
    layers: Layers

    def outputs(self, x: Array) -> Array:
        hidden = _encode(x, self.centre, self.scale, self.knots)
        for weights, bias in self.layers[:-1]:
            hidden = hidden @ weights + bias
            hidden *= _gate(hidden)
        return hidden @ self.layers[-1][0] + self.layers[-1][1]

    def predict(self, x: Array) -> Array:
        """A classifier's probability: its one output, or the mean over the components of a joint network."""
        outputs = self.outputs(x).astype(float)
        if outputs.shape[1] == 1:
            return expit(outputs[:, 0])
        odds, weight, _, _ = np.split(outputs, 4, axis=1)
        return (expit(odds) * _softmax(weight)).sum(axis=1)

    def distribution(self, x: Array) -> Distribution:
        """A density network's redshifts, in the same family as the JWST model's."""
        weight, loc, scale = _mixture(self.outputs(x))
        return Distribution([Components("LogitLogistic", weight, (loc, scale))], "sigmoid")


def fit_network(x: Array, y: Array, *, ramps: bool = False, seed: int = 0) -> Network:
    """A classifier. Fewer rows get more dropout; many rows get fewer epochs, so that the time is bounded."""
    dropout, epochs = min(0.3 * (4000 / len(x)) ** 0.35, 0.4), np.clip(1e6 / len(x), 4, 25)
    schedule = _Schedule(CLASSIFIER_WIDTH, epochs, dropout, decay=0.1)
    if ramps:
        schedule = schedule._replace(epochs=epochs / 2, depth=2, ramps=min(RAMP_INPUTS // x.shape[1], MOST_RAMPS))
    return _fit(x, y, logit([y.mean()]), binary_gradient, schedule, seed)


def fit_joint(x: Array, y: Array, z: Array, *, seed: int = 0) -> Network:
    """A classifier that learns from redshifts too, and needs none to predict. `z` is NaN where it is not known.

    It is a mixture density of redshift in which each component has its own odds of y = 1. What a colour means depends
    on the redshift, and a redshift teaches far more than one bit does, so the components sort the sources usefully.
    """
    t, start = _mixture_start(z, JOINT_COMPONENTS)
    start = np.concatenate([np.full(JOINT_COMPONENTS, logit(y.mean())), start])
    dropout, epochs = min(0.2 * (4000 / len(x)) ** 0.7, 0.4), np.clip(1e6 / len(x), 4, 40)
    schedule = _Schedule(DENSITY_WIDTH, epochs, dropout, decay=0.05)
    return _fit(x, np.column_stack([y, t]), start, joint_gradient, schedule, seed)


def fit_density(x: Array, z: Array, *, seed: int = 0) -> Network:
    """A mixture density network (Bishop 1994)."""
    t, start = _mixture_start(z, COMPONENTS)
    dropout, epochs = min(0.2 * (1800 / len(x)) ** 0.7, 0.35), np.clip(1.5e6 / len(x), 5, 110)
    return _fit(x, t, start, mixture_gradient, _Schedule(DENSITY_WIDTH, epochs, dropout, 0.03), seed)


def binary_gradient(outputs: Array, y: Array) -> Array:
    """Of each row's log loss, with respect to its logit."""
    return expit(outputs) - y[:, None]


def mixture_gradient(outputs: Array, t: Array) -> Array:
    """Of each row's negative log likelihood under its mixture of logistics, with respect to the outputs."""
    return _shares_and_gradient(outputs, t, 0.0)[1]


def joint_gradient(outputs: Array, labels: Array, *, pull: float = REDSHIFT_PULL) -> Array:
    """Of the negative log likelihood of each row's (y, t). `pull` scales the mixture's part, so that y comes first."""
    odds, mixture = np.split(outputs, [outputs.shape[1] // 4], axis=1)
    y = labels[:, :1]
    share, gradient = _shares_and_gradient(mixture, labels[:, 1], -np.logaddexp(0, (1 - 2 * y) * odds))
    return np.concatenate([share * (expit(odds) - y), pull * gradient], axis=1)


def _shares_and_gradient(outputs: Array, t: Array, evidence: Array | float) -> tuple[Array, Array]:
    """Each component's posterior share, given t unless it is NaN, and given the log likelihood of anything else."""
    weight, loc, scale = _mixture(outputs)
    known = ~np.isnan(t[:, None])
    u = np.where(known, (t[:, None] - loc) / scale, 0)
    log_density = -np.log(scale) - np.abs(u) - 2 * np.log1p(np.exp(-np.minimum(np.abs(u), 30)))
    share, pull = _softmax(np.log(weight) + known * log_density + evidence), np.tanh(u / 2)
    return share, np.concatenate([weight - share, -share * pull / scale, share * (known - u * pull)], axis=1)


def backpropagate(
    layers: Layers, x: Array, y: Array, gradient: Gradient, slopes: Layers, masks: Array | None = None
) -> None:
    """Fill `slopes` with the gradient of the mean loss. `masks` multiply the hidden layers, for dropout."""
    inputs, derivatives = [x], []
    for index, (weights, bias) in enumerate(layers[:-1]):
        linear = inputs[-1] @ weights + bias
        gate = _gate(linear)
        kept = gate if masks is None else gate * masks[index]
        inputs.append(linear * kept)
        derivatives.append(kept + inputs[-1] * (1 - gate))
    delta = gradient(inputs[-1] @ layers[-1][0] + layers[-1][1], y) / len(x)
    delta[np.abs(delta) < 1e-12] = 0  # products of these would be subnormal, which is slow
    for index in reversed(range(len(layers))):
        np.matmul(inputs[index].T, delta, out=slopes[index][0])
        delta.sum(axis=0, out=slopes[index][1])
        if index:
            delta = (delta @ layers[index][0].T) * derivatives[index - 1]


def _encode(x: Array, centre: Array, scale: Array, knots: Array) -> Array:
    parts = [np.arcsinh((x - centre) / scale)]
    for index, (low, high) in enumerate(pairwise(knots)):
        mean = 1 - (index + 0.5) / (len(knots) - 1)
        parts.append(1.5 * (np.clip((x - low) / np.maximum(high - low, 1e-3), 0, 1) - mean))
    return np.hstack(parts, dtype=np.float32)


def _gate(linear: Array) -> Array:
    """The logistic function, through tanh, which numpy computes much faster."""
    gate = np.tanh(0.5 * linear)
    gate += 1
    gate *= 0.5
    return gate


def _softmax(values: Array) -> Array:
    weight = np.exp(np.maximum(values - values.max(axis=1, keepdims=True), -30))
    return weight / weight.sum(axis=1, keepdims=True)


def _mixture(outputs: Array) -> tuple[Array, Array, Array]:
    weight, loc, log_scale = np.split(outputs, 3, axis=1)
    return _softmax(weight), loc, np.exp(np.clip(log_scale, *LOG_SCALE_RANGE))


def _mixture_start(z: Array, components: int) -> tuple[Array, Array]:
    """The redshifts on the mixture's axis, and the first outputs, which put the components at their quantiles."""
    t = logit(TRANSFORMS["sigmoid"].forward(z))
    centres = np.nanquantile(t, (np.arange(components) + 0.5) / components)
    return t, np.concatenate([np.zeros(components), centres, np.full(components, np.log(np.nanstd(t) / 4 + 0.01))])


def _views(flat: Array, sizes: Sequence[int]) -> Layers:
    """The layers as views of one vector, which the optimiser then updates at once."""
    blocks = np.split(flat, np.cumsum([(before + 1) * after for before, after in pairwise(sizes)])[:-1])
    matrices = [block.reshape(-1, after) for block, after in zip(blocks, sizes[1:], strict=True)]
    return [(matrix[:-1], matrix[-1]) for matrix in matrices]


def _fit(x: Array, y: Array, start: Array, gradient: Gradient, schedule: _Schedule, seed: int) -> Network:
    """AdamW with clipped gradients, and a learning rate that rises briefly and then falls to zero."""
    width, epochs, dropout, decay, depth, ramps = schedule
    generator = np.random.default_rng(seed)
    low, centre, high = np.percentile(x, [16, 50, 84], axis=0).astype(np.float32)
    scale = np.where(high > low, (high - low) / 2, np.float32(1))
    knots = np.percentile(x, np.linspace(2, 98, ramps + 1), axis=0).astype(np.float32)
    x, y = _encode(x, centre, scale, knots), y.astype(np.float32)

    sizes = [x.shape[1], *[width] * depth, len(start)]
    count = sum((before + 1) * after for before, after in pairwise(sizes))
    theta, slope, first, second, decays = np.zeros((5, count), dtype=np.float32)
    layers, slopes = _views(theta, sizes), _views(slope, sizes)
    for (weights, _), (decayed, _) in zip(layers, _views(decays, sizes), strict=True):
        weights[:], decayed[:] = generator.normal(0, np.sqrt(1.5 / len(weights)), weights.shape), decay
    layers[-1][0][:] *= 0.1
    layers[-1][1][:] = start

    batch = min(len(x), 128 if len(x) < 10_000 else 256)
    steps, per_epoch = max(int(epochs * len(x) / batch), MIN_STEPS), len(x) // batch
    # Drawing masks costs as much as the rest of a step, so each step takes a random window of one long draw.
    masks = (generator.random((depth, 32 * batch, width)) > dropout) / np.float32(1 - dropout)
    for step in range(steps):
        if step % per_epoch == 0:
            batches = generator.permutation(len(x))[: per_epoch * batch].reshape(per_epoch, batch)
        rows, window = batches[step % per_epoch], generator.integers(31 * batch)
        backpropagate(layers, x[rows], y[rows], gradient, slopes, masks[:, window : window + batch])
        slope /= max(float(np.linalg.norm(slope)), 1)
        first += 0.1 * (slope - first)
        second += 0.01 * (slope * slope - second)
        rate = LEARNING_RATE * min((step + 1) / (0.05 * steps), (1 - step / steps) / 0.95)
        theta -= rate * (first / (np.sqrt(second / (1 - 0.99 ** (step + 1))) + 1e-8) + decays * theta)
    return Network(centre, scale, knots, layers)
