"""The redshift of least risk (Tanaka et al. 2018), which EAZY also reports.

The loss of answering z when the truth is y is 1 - 1 / (1 + ((z - y) / (1 + y) / width)^2). One minus its expectation,
the gain, is summed over quadrature nodes of each component, and climbed from the best of the components' centres.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from agnboost.distributions.families import LOGISTIC_STD
from agnboost.distributions.mixture import Part
from agnboost.distributions.transforms import Axis
from agnboost.photometry import Array

NODES = (11, 21, 41, 81, 161)  # for each component; a row takes the fewest that resolve the loss
REACH, STRETCH = 10.0, 1.7  # nodes lie at REACH sinh(STRETCH x) / sinh(STRETCH) logistic scales, for -1 <= x <= 1
RIPPLE = 1e-3  # the share of the gain that may be an artefact of the nodes' spacing
ROUNDS, TOLERANCE = 30, 1e-2
CELLS = 1 << 17


def least_risk(parts: Sequence[Part], zero: Array, axis: Axis, width: float) -> Array:
    """Each row's value of least expected loss. `zero` is its mass at zero."""
    needed = reduce(np.maximum, (_nodes_needed(part, axis, width) for part in parts))
    tier = np.searchsorted(NODES[:-1], needed)
    found = np.empty(len(zero))
    components = sum(len(part.weight) for part in parts)
    for index in np.unique(tier):
        chosen, block = np.flatnonzero(tier == index), max(CELLS // (NODES[index] * components), 1)
        for start in range(0, len(chosen), block):
            rows = chosen[start : start + block]
            found[rows] = _climb(*_nodes([part.take(rows) for part in parts], zero[rows], axis, NODES[index]), width)
    return found


def _scale(part: Part) -> Array:
    """The scale of a logistic as wide."""
    return part.p[1] * (part.shape.std / LOGISTIC_STD)


def _nodes_needed(part: Part, axis: Axis, width: float) -> Array:
    """Nodes h apart leave a ripple of exp(-2 pi width / h) on a component's share of the gain."""
    lower, upper = (axis.to_physical(part.p[0] + side * _scale(part)) for side in (0, 2))
    scale = (upper - lower) / np.abs(2 + upper + lower)
    spacing = 2 * np.pi * width / np.log(np.maximum(part.weight / RIPPLE, 1))
    return 1 + (2 * REACH * STRETCH / np.sinh(STRETCH) * scale / spacing).max(axis=0)


def _nodes(parts: Sequence[Part], zero: Array, axis: Axis, count: int) -> tuple[Array, Array, Array]:
    """The (J, N) physical values and masses of the nodes, and the (K, N) centres, in single precision."""
    x = STRETCH * np.linspace(-1, 1, count)[:, None, None]
    offset, spacing = REACH * np.sinh(x) / np.sinh(STRETCH), np.cosh(x)
    places, masses = [], []
    for part in parts:
        t = part.p[0] + offset * _scale(part)
        if len(part.p) == 2:  # the centre and the scale are all: every row has the same masses
            mass = np.exp(part.shape.logpdf(offset * part.shape.std / LOGISTIC_STD, np.array([0.0, 1.0]))) * spacing
        else:
            mass = np.exp(part.shape.logpdf(t, part.p)) * spacing
        places.append(t.astype(np.float32))
        masses.append(mass.astype(np.float32) * (part.weight * (1 - zero) / mass.sum(axis=0)).astype(np.float32))
    values = np.clip(axis.to_physical(np.concatenate(places, axis=1)), -1e15, 1e15)
    y, mass, centres = (
        values.reshape(-1, len(zero)),
        np.concatenate(masses, axis=1).reshape(-1, len(zero)),
        values[count // 2],
    )
    if zero.any():
        y, centres = (np.vstack([array, np.zeros_like(array[0])]) for array in (y, centres))
        centres[-1] = np.where(zero > 0, 0, centres[0])
        mass = np.vstack([mass, zero.astype(np.float32)])
    return y, mass, centres


def _climb(y: Array, mass: Array, starts: Array, width: float) -> Array:
    """Newton's method where the gain is concave enough, and else a multiple of the mean-shift step."""
    reach = np.square(np.float32(width) * (1 + y)) + np.float32(1e-12)
    height = mass * reach  # the gain at z is the sum of height / (reach + (z - y)^2)
    gains = np.empty_like(starts)
    for gain, start in zip(gains, starts, strict=True):
        work = y - start
        work *= work
        work += reach
        np.divide(height, work, out=work).sum(axis=0, out=gain)
    rows = np.arange(y.shape[1])
    z = starts[gains.argmax(axis=0), rows]
    found = z.copy()
    for _ in range(ROUNDS):
        gap = y - z
        inverse = 1 / (reach + gap * gap)
        pull = height * inverse * inverse
        total = pull.sum(axis=0)
        pull *= gap
        slope = pull.sum(axis=0)
        pull *= gap
        pull *= inverse
        limit = width * np.abs(1 + z)
        step = np.clip(slope / np.maximum(total - 4 * pull.sum(axis=0), total / 50), -limit / 2, limit / 2)
        found[rows] = z = z + step
        going = np.flatnonzero(np.abs(step) > TOLERANCE * limit)
        if not len(going):
            break
        if len(going) < len(rows):
            rows, z, y, reach, height = (array.take(going, axis=-1) for array in (rows, z, y, reach, height))
    return found
