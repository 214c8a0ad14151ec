"""The wavelength and age grids that every spectrum shares.

A spectrum holds the luminosity in each cell, in solar units. Cells are uniform in log wavelength, so a sum is a
luminosity, a redshift is a shift, and a spectrum has the shape of lambda L_lambda.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import cumulative_trapezoid

Array = NDArray[Any]

STEP = 0.01
LYMAN_LIMIT_UM = 0.0912
EDGES_UM = LYMAN_LIMIT_UM * np.exp(STEP * np.arange(961))
WAVE_UM = np.sqrt(EDGES_UM[1:] * EDGES_UM[:-1])
LOG_WAVE = np.log(WAVE_UM)

AGE_EDGES_GYR = np.concatenate([[0.0], 10 ** np.arange(-3, 1.2, 0.125)])
AGE_WIDTHS_GYR = np.diff(AGE_EDGES_GYR)
AGES_GYR = AGE_EDGES_GYR[:-1] + AGE_WIDTHS_GYR / 2
YOUNG = AGES_GYR < 0.01

# Smooth departures from the templates are given at these wavelengths, and are linear in log between them.
RIPPLE_UM = np.array(
    [0.1, 0.2, 0.3, 0.37, 0.45, 0.55, 0.7, 0.85, 1.05, 1.3, 1.6, 2.0, 2.5, 3.3, 4.5, 6.2, 7.7, 9.7, 11.3, 15, 22, 40]
)


def column(values: ArrayLike) -> Array:
    """One value a galaxy, ready to broadcast over single-precision spectra."""
    return np.asarray(values, dtype=np.float32)[:, None]


def node_weights(values: ArrayLike, nodes: ArrayLike) -> Array:
    """The (values, nodes) weights that interpolate linearly, and hold the end values beyond the nodes."""
    nodes = np.asarray(nodes)
    return np.stack([np.interp(values, nodes, unit) for unit in np.eye(len(nodes))], axis=-1).astype(np.float32)  # type: ignore[arg-type]


def outer(first: Array, second: Array) -> Array:
    """Row by row, every product of two sets of weights."""
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)


def integrate_cells(x: Array, density: Array, edges: Array) -> Array:
    """The integral of `density` (last axis, over increasing `x`) between consecutive edges."""
    area = cumulative_trapezoid(density, x, initial=0.0)
    return np.diff(np.apply_along_axis(lambda row: np.interp(edges, x, row), -1, area)).clip(0)


def window_weights(low_um: float, high_um: float) -> Array:
    """The share of each cell that lies between two wavelengths."""
    return (np.diff(np.log(EDGES_UM.clip(low_um, high_um))) / STEP).astype(np.float32)


def line_spectra(wavelengths_um: ArrayLike, width: float = 0.0) -> Array:
    """A spectrum of unit luminosity for each line; `width` is the Gaussian sigma in log wavelength."""
    offset = LOG_WAVE - np.log(np.asarray(wavelengths_um))[:, None]
    profile = np.exp(-0.5 * (offset / width) ** 2) if width else (1 - np.abs(offset) / STEP).clip(0)
    return np.where(profile > 1e-8, profile / profile.sum(axis=1, keepdims=True).clip(1e-30), 0).astype(np.float32)


def greybodies(temperatures: ArrayLike, opaque_um: float) -> Array:
    """Unit-luminosity spectra of dust that is optically thick shortward of `opaque_um`, with emissivity index 1.6."""
    x = 14387.77 / (np.asarray(temperatures, dtype=float)[:, None] * WAVE_UM)
    spectra = np.where(x < 50, x**4 / np.expm1(x.clip(max=50)), 0) * -np.expm1(-((opaque_um / WAVE_UM) ** 1.6))
    return (spectra / spectra.sum(axis=1, keepdims=True)).astype(np.float32)


_RIPPLE_BASIS = node_weights(LOG_WAVE, np.log(RIPPLE_UM)).T.copy()


def ripple(dex: Array) -> Array:
    """The factors, over the grid, for departures given in dex at `RIPPLE_UM`."""
    exponent = (np.log(10) * dex).astype(np.float32) @ _RIPPLE_BASIS
    return np.exp(exponent, out=exponent)
