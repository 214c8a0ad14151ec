"""What catalogues hold besides galaxies: stars, and rows with spoilt bands. The network learns to know them."""

from dataclasses import replace

import numpy as np

from agnboost.photometry import MEASURED, Array, Photometry

STAR_SHARE, SPOILT_SHARE = 0.015, 0.025
# Molecular bands of cool dwarfs: centre in um, width in ln(wavelength), and optical depth at 1000 K.
_MOLECULES = np.array([(1.15, 0.04, 1.5), (1.42, 0.06, 2.5), (1.85, 0.08, 2.5), (2.6, 0.15, 2.0), (3.3, 0.08, 2.0)])


def star_fluxes(brightness: Array, pivots: Array, rng: np.random.Generator) -> Array:
    """Stars and brown dwarfs whose brightest band has this flux: blackbodies, with the broad features of dwarfs."""
    rows, place = len(brightness), np.log(pivots)
    temperature = np.exp(
        np.where(rng.random((rows, 1)) < 0.7, rng.normal(8.3, 0.3, (rows, 1)), rng.uniform(6.4, 9.8, (rows, 1)))
    )
    x = (14387.77 / (temperature * pivots)).clip(max=60)
    centre, width, depth = _MOLECULES.T[:, :, None]
    molecules = rng.lognormal(0, 0.4, (rows, len(depth))) @ (
        depth * np.exp(-0.5 * ((place - np.log(centre)) / width) ** 2)
    )
    opacity_minimum = rng.uniform(0, 0.3, (rows, 1)) * np.exp(-0.5 * ((place - np.log(1.65)) / 0.25) ** 2)
    shape = x**3 / np.expm1(x) * np.exp(opacity_minimum - molecules * (1000 / temperature).clip(max=1.2) ** 2.2)
    return brightness[:, None] * shape / shape.max(axis=1, keepdims=True)


def spoil(photometry: Photometry, rows: Array, rng: np.random.Generator) -> tuple[Photometry, Array]:
    """Spoil these rows, and say which of them it changed by far more than their errors.

    Most get one wild band, as from a cosmic ray or a neighbour. Others get a wrong unit in the reddest bands, or
    their bands shuffled.
    """
    flux, error = photometry.flux[rows], photometry.error[rows]
    measured, count = photometry.state[rows] == MEASURED, flux.shape[1]
    chosen = (rng.random(flux.shape) * measured).argmax(axis=1)[:, None]
    kind, index = rng.random((len(rows), 1)), np.arange(count)
    size = rng.choice([-1, 1], kind.shape) * (0.45 + rng.exponential(0.6, kind.shape))
    dex = np.select(
        [kind < 0.7, kind < 0.8],
        [size * (index == chosen), 3 * np.sign(size) * (index >= chosen) * (measured.argmax(axis=1)[:, None] < chosen)],
        rng.normal(0, 0.5, flux.shape),
    )
    factor = 10 ** (dex * measured)
    new_error = error * np.where(rng.random(kind.shape) < 0.5, factor, 1)
    visible = (np.abs(flux * (factor - 1)) > 5 * new_error).any(axis=1) & (measured.sum(axis=1) > 2)
    spoilt = replace(photometry, flux=photometry.flux.copy(), error=photometry.error.copy())
    spoilt.flux[rows], spoilt.error[rows] = flux * factor, new_error
    return spoilt, rows[visible]
