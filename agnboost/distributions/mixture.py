"""Mixtures on the real line, and their quantiles."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from agnboost.distributions.families import LocationScale, Shape
from agnboost.photometry import Array

# Searches end at a step this small, in units of the narrowest component. A Newton step then leaves about the square of
# it as an error, and a Halley step the cube.
ROUGH_STEP, EXACT_STEP = 6e-2, 1e-2
ROUGH_ROUNDS, EXACT_ROUNDS = 12, 200


class Part(NamedTuple):
    """K components of one shape for N rows. `data` is (1 + P, K, N): the weights, then the shape's parameters.

    Rows come last, so that each operation runs along a long, contiguous axis.
    """

    shape: Shape
    data: Array

    @property
    def weight(self) -> Array:
        return self.data[0]

    @property
    def p(self) -> Array:
        return self.data[1:]

    def take(self, rows: slice | Array) -> Self:
        data = self.data[..., rows] if isinstance(rows, slice) else self.data.take(rows, axis=-1)
        return type(self)(self.shape, data)

    def total(self, values: Array) -> Array:
        """The weighted sum over the components of (..., K, N) values."""
        return np.einsum("kn,...kn->...n", self.data[0], values)


def cdf(parts: Sequence[Part], t: Array) -> Array:
    """The cdf at (G, N) or (G, 1) places."""
    return reduce(np.add, (part.total(part.shape.cdf(t[:, None], part.p)) for part in parts))


def logpdf(parts: Sequence[Part], t: Array) -> Array:
    """The log density at (G, N) or (G, 1) places."""
    terms = np.concatenate([np.log(part.weight) + part.shape.logpdf(t[:, None], part.p) for part in parts], axis=1)
    peak = np.maximum(terms.max(axis=1), np.finfo(float).min)
    return peak + np.log(np.exp(terms - peak[:, None]).sum(axis=1))


def quantile(parts: Sequence[Part], q: Array) -> Array:
    """The place at which each row's cdf is its own q, for 0 < q < 1.

    A search on cheap approximations, in single precision, gets so near that the exact cdf is mostly needed once.
    """
    bounds = [part.shape.bracket(q, part.p) for part in parts]
    low = reduce(np.minimum, (lower.min(axis=0) for lower, _ in bounds))
    if len(parts) == 1 and len(parts[0].weight) == 1 and isinstance(parts[0].shape, LocationScale):
        return low
    high = reduce(np.maximum, (upper.max(axis=0) for _, upper in bounds))
    guess = reduce(np.add, (part.total(lower + upper) for part, (lower, upper) in zip(parts, bounds, strict=True))) / 2
    detail = reduce(np.minimum, (part.shape.detail(part.p).min(axis=0) for part in parts))
    state = np.stack([guess, low, high, np.log(q / (1 - q)), detail, high - low, high - low])
    if not all(isinstance(part.shape, LocationScale) for part in parts):
        single = [Part(part.shape, part.data.astype(np.float32)) for part in parts]
        state[0] = np.fmin(np.fmax(_search(single, state.astype(np.float32), exact=False), low), high)
    return _search(parts, state, exact=True)


def _step(parts: Sequence[Part], t: Array, goal: Array, exact: bool) -> tuple[Array, Array]:
    """How far logit(cdf) is above its goal, and the step that should mend it.

    The logit is straight for one logistic component, and nearly so in the tails of the others.
    """
    terms = [
        [part.total(term) for term in (part.shape.terms if exact else part.shape.rough)(t, part.p)] for part in parts
    ]
    value, density, *rest = (reduce(np.add, term) for term in zip(*terms, strict=True))
    above = np.maximum(1 - value, 0)
    excess = np.log(value / above) - goal
    slope = density / (value * above)
    step = excess / slope
    if exact:
        bend = rest[0] / density - slope * (above - value)
        step /= np.minimum(np.maximum(1 - step * bend / 2, 0.5), 2)
    return excess, step


def _search(parts: Sequence[Part], state: Array, *, exact: bool) -> Array:
    """Newton's or Halley's method inside a bracket, which is halved when they stray or stall.

    Each row stops on its own test, so no answer depends on another row.
    """
    tolerance, rounds = (EXACT_STEP, EXACT_ROUNDS) if exact else (ROUGH_STEP, ROUGH_ROUNDS)
    found, rows = state[0].copy(), np.arange(state.shape[1])
    for _ in range(rounds):
        t, low, high, goal, detail, last, before = state
        excess, step = _step(parts, t, goal, exact)
        low, high = np.where(excess < 0, t, low), np.where(excess > 0, t, high)
        size, moved = np.abs(step), t - step
        near = size <= tolerance * detail
        trusted = near | ((moved > low) & (moved < high) & (size <= before / 2))
        moved = np.where(trusted, moved, np.where(excess == 0, t, (low + high) / 2))
        found[rows] = moved
        going = np.flatnonzero(~near & (moved != t))
        if not len(going):
            break
        state = np.array([moved, low, high, goal, detail, np.abs(moved - t), last])
        if len(going) < len(rows):
            rows, state, parts = rows[going], state.take(going, axis=1), [part.take(going) for part in parts]
    return found
