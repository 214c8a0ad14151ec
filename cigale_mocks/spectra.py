"""From parameters to rest-frame spectra, and from those to fluxes in filters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from astropy import constants, units
from numpy.lib.stride_tricks import sliding_window_view

from cigale_mocks import extinction, grid
from cigale_mocks.agn import Nuclei, nuclear_light
from cigale_mocks.errors import MockError
from cigale_mocks.filters import Filter
from cigale_mocks.grid import Array, column
from cigale_mocks.host import HostLight, Hosts, host_light
from cigale_mocks.templates import Templates

MAX_REDSHIFT = 20.0
Window = tuple[float, float]

_MJY = (constants.L_sun * units.um / (4 * np.pi * constants.c * units.Mpc**2)).to_value(units.mJy) / grid.STEP


@dataclass(frozen=True)
class Galaxies:
    redshift: Array
    hosts: Hosts
    fracagn: Array  # A / (A + H) within `window`
    window: Window  # rest-frame um
    nuclei: Nuclei  # one for each galaxy whose fracagn is above zero
    kind: Array  # a word for each galaxy


class Spectra(NamedTuple):
    host: HostLight
    agn: Array

    @property
    def total(self) -> Array:
        return self.host.attenuated + self.host.dust + self.agn


@cache
def _cosmology() -> tuple[Array, Array, Array]:
    from astropy.cosmology import Planck18

    z = np.expm1(np.linspace(0, np.log1p(MAX_REDSHIFT), 400))
    return z, Planck18.comoving_distance(z).to_value(units.Mpc), Planck18.age(z).to_value(units.Gyr)


def comoving_distance(redshift: Array) -> Array:
    """Mpc, in the Planck 2018 cosmology."""
    z, distance, _ = _cosmology()
    return np.interp(redshift, z, distance)


def universe_age(redshift: Array) -> Array:
    """Gyr."""
    z, _, age = _cosmology()
    return np.interp(redshift, z, age)


def rest_spectra(galaxies: Galaxies, templates: Templates) -> Spectra:
    """Each nucleus is scaled to its share of the light in the window."""
    host = host_light(galaxies.hosts, templates)
    active, window = galaxies.fracagn > 0, grid.window_weights(*galaxies.window)
    share, nuclei = galaxies.fracagn[active], nuclear_light(galaxies.nuclei)
    host_power = (host.attenuated @ window + host.dust @ window)[active]
    agn = np.zeros_like(host.dust)
    agn[active] = nuclei * column(share / (1 - share) * host_power / (nuclei @ window))
    return Spectra(host, agn)


def filter_matrix(filters: Sequence[Filter]) -> Array:
    """The (cell, band) weights that average f_nu over photon-counting filters."""
    weights = []
    for band in filters:
        cells = grid.integrate_cells(np.log(band.wavelength_um), band.transmission, np.log(grid.EDGES_UM))
        if not grid.EDGES_UM[0] < band.pivot_um < grid.EDGES_UM[-30]:
            raise MockError(f"{band.name} lies at {band.pivot_um:.3g} um, outside the simulator's 0.0912-1000 um")
        weights.append(cells / cells.sum())
    return np.trim_zeros(np.array(weights, dtype=np.float32).T, "b", axis=0)


def observed_fluxes(spectra: Array, redshift: Array, matrix: Array) -> Array:
    """Fluxes in mJy of rest-frame spectra, seen through the intergalactic medium."""
    fraction, shift = np.modf(np.log1p(redshift) / grid.STEP)
    cells, margin = len(matrix), int(shift.max(initial=0)) + 1
    padded = np.zeros((len(spectra), margin + cells), dtype=np.float32)
    rest = padded[:, margin:]
    np.multiply(spectra[:, :cells], grid.WAVE_UM[:cells].astype(np.float32), out=rest)
    forest = rest[:, : extinction.FOREST_CELLS]
    forest *= extinction.igm_transmission(redshift)[:, :cells]
    # One more cell than the filters span, to interpolate between the two nearest whole shifts.
    shifted = sliding_window_view(padded, cells + 1, axis=1)[np.arange(len(spectra)), margin - 1 - shift.astype(int)]
    l_nu = (1 - fraction[:, None]) * (shifted[:, 1:] @ matrix) + fraction[:, None] * (shifted[:, :-1] @ matrix)
    return l_nu * (_MJY / ((1 + redshift) * comoving_distance(redshift) ** 2))[:, None]
