"""Photometry as the network reads it: a fixed-length row that is smooth in every flux, whatever bands are present."""

from typing import NamedTuple

import numpy as np

from agnboost.photometry import ABSENT, LIMIT, Array, Photometry

# No flux is trusted to better than this share, which keeps the inputs of very bright sources in range.
ERROR_FLOOR = 0.02
_LOG_MICROJANSKY = float(np.log(1e-3))
_REDSHIFT_INPUTS = 4


class Encoded(NamedTuple):
    inputs: Array  # (row, input), single precision
    outline: Array  # (row, band): ln(mJy), interpolated over the absent bands


def input_count(bands: int) -> int:
    return 5 * bands + _REDSHIFT_INPUTS


def levels(photometry: Photometry) -> tuple[Array, Array]:
    """A log flux that passes smoothly through zero, and asinh(S/N / 2); both are 0 where absent.

    A limit reads as zero flux with the limit's noise.
    """
    seen = photometry.state != ABSENT
    flux = np.where(seen & (photometry.state != LIMIT), photometry.flux, 0).clip(-1e12, 1e12).astype(np.float32)
    error = np.where(seen, photometry.error, 1).clip(1e-15, 1e12).astype(np.float32)
    error = np.sqrt(error * error + (ERROR_FLOOR * flux) ** 2)
    half = flux / (2 * error)
    strength = np.copysign(np.log(np.abs(half) + np.sqrt(half * half + 1)), half)  # asinh, at a third of the cost
    return np.log(error) + strength, strength


def _interpolated(level: Array, seen: Array, place: Array) -> Array:
    """Linear in log wavelength between the bands that were seen, and constant beyond them."""
    count = len(place)
    index = np.arange(count, dtype=np.int16)
    left = np.maximum.accumulate(np.where(seen, index, np.int16(-1)), axis=1)
    right = np.minimum.accumulate(np.where(seen, index, np.int16(count))[:, ::-1], axis=1)[:, ::-1]
    left, right = np.where(left < 0, right, left), np.where(right == count, left, right)
    left, right = (side.clip(0, count - 1).astype(np.intp) for side in (left, right))
    start, rows = place[left], count * np.arange(len(level))[:, None]
    share = (place - start) / (place[right] - start + np.float32(1e-6))
    low = level.take(rows + left)
    return low + share * (level.take(rows + right) - low)


def encode(photometry: Photometry, pivots: Array, known_z: Array | None = None) -> Encoded:
    """`pivots` rise, and are those of the photometry's bands. `known_z` is NaN where the redshift is unknown."""
    place, seen = np.log(pivots).astype(np.float32), photometry.state != ABSENT
    level, strength = levels(photometry)
    outline = _interpolated(level, seen, place)

    # The brightness: an average over the well-measured bands near the middle of the range.
    signal = strength.clip(0) ** 4
    weight = seen * (0.01 + signal / (signal + 8)) * (0.02 + np.exp(-((place - np.median(place)) ** 2)))
    brightness = (weight * level).sum(axis=1, keepdims=True) / (weight.sum(axis=1, keepdims=True) + np.float32(1e-12))
    slopes = np.diff(outline) / np.maximum(np.diff(place), np.float32(0.1))

    redshift = np.zeros((len(level), _REDSHIFT_INPUTS), dtype=np.float32)
    if known_z is not None:
        known = ~np.isnan(known_z)
        x = np.log1p(known_z[known])
        redshift[known] = np.column_stack([np.ones_like(x), 2 * x - 2, np.sin(6 * x), np.cos(6 * x)])
    parts = [
        (outline - brightness).clip(-10, 10) / 2,
        slopes / np.sqrt(1 + np.abs(slopes) / 2) / 2,
        strength / 2,
        seen,
        photometry.state == LIMIT,
        ((brightness - _LOG_MICROJANSKY) / 3).clip(-6, 6),
        redshift,
    ]
    return Encoded(np.concatenate(parts, axis=1, dtype=np.float32), outline)
