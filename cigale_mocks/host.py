"""A galaxy's own light: stars, ionised gas, attenuation, and dust that returns what it absorbed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cigale_mocks import extinction, grid
from cigale_mocks.grid import Array, column, node_weights, outer
from cigale_mocks.templates import LOG_U, METALLICITIES, Q_PAH, U_MIN, Templates

_LYMAN_ALPHA = np.abs(grid.LOG_WAVE - np.log(extinction.LYMAN_ALPHA_UM)) < grid.STEP
_LOG_WAVE_OVER_V = (grid.LOG_WAVE - np.log(0.55)).clip(max=1.5).astype(np.float32)
# Beyond this, stars and lines are too faint beside the dust for their attenuation to matter.
_DIMMED = slice(int(np.searchsorted(grid.WAVE_UM, 14.0)))
# Dust that the Draine & Li models lack: very small grains near 900 K, and H II regions near 200 K.
_EXTRA_DUST = np.stack([grid.greybodies([1100, 800, 550], 2.0).mean(0), grid.greybodies([300, 190, 130], 10.0).mean(0)])


@dataclass(frozen=True)
class Hosts:
    """One value a galaxy in each field, unless stated."""

    formed: Array  # (galaxy, age bin): solar masses
    metallicity: Array  # of the stars, solar units
    gas_metallicity: Array
    log_u: Array  # ionisation parameter
    line_strength: Array  # nebular emission, relative to the templates'
    lyman_alpha_escape: Array
    a_v: Array  # of all stars and gas
    birth_cloud: Array  # further attenuation of gas and of stars under 10 Myr, relative to a_v
    slope: Array  # the starburst law is multiplied by (wavelength / V) ** slope
    uv_bump: Array
    infrared_tail: Array  # 0 for the plain starburst law, 1 to continue it past 3 um
    patchiness: Array  # relative variance of optical depth between sight lines; 0 is a uniform screen
    q_pah: Array  # per cent
    u_min: Array
    gamma: Array  # share of dust mass in photodissociation regions
    extra_dust: Array  # (galaxy, 2): hot and warm luminosity, relative to the Draine & Li dust
    buried_a_v: Array  # of the dust emission itself, as in compact starbursts
    star_ripple: Array  # (galaxy, grid.RIPPLE_UM): dex
    dust_ripple: Array


class HostLight(NamedTuple):
    intrinsic: Array  # total luminosity of stars and gas before attenuation
    attenuated: Array  # spectrum of stars and gas
    dust: Array  # spectrum


def _metallicity_weights(metallicity: Array) -> Array:
    return node_weights(np.log(metallicity), np.log(METALLICITIES))


def _attenuate(old: Array, young: Array, hosts: Hosts) -> Array:
    """The light that escapes. Optical depths follow a gamma distribution between sight lines."""
    tau = extinction.STARBURST[_DIMMED] + column(hosts.infrared_tail) * extinction.INFRARED_TAIL[_DIMMED]
    tau *= np.exp(column(hosts.slope) * _LOG_WAVE_OVER_V[_DIMMED])
    tau += column(hosts.uv_bump) * extinction.UV_BUMP[_DIMMED]
    variance = column(hosts.patchiness).clip(1e-3)
    tau *= column(extinction.TAU_PER_MAGNITUDE * hosts.a_v) * variance
    log_transmission = np.maximum(np.log(1 + tau) / -variance, -25)
    escaping = old + young
    escaping[:, _DIMMED] = old[:, _DIMMED] * np.exp(log_transmission)
    escaping[:, _DIMMED] += young[:, _DIMMED] * np.exp(log_transmission * column(1 + hosts.birth_cloud))
    return escaping


def _dust_shape(hosts: Hosts, templates: Templates) -> Array:
    # PAH emission is linear in q_PAH, which carries the templates past their last value.
    q_pah = node_weights(hosts.q_pah, Q_PAH)
    q_pah[:, -2:] += column((hosts.q_pah - Q_PAH[-1]).clip(0) / (Q_PAH[-1] - Q_PAH[-2])) * np.array([-1, 1], "f4")
    fields = outer(q_pah, node_weights(np.log(hosts.u_min), np.log(U_MIN)))
    weights = outer(np.hstack([column(1 - hosts.gamma), column(hosts.gamma)]), fields)
    shape = (weights @ templates.dust.reshape(-1, len(grid.WAVE_UM))).clip(0)
    shape += (shape.sum(axis=1, keepdims=True) * hosts.extra_dust.astype(np.float32)) @ _EXTRA_DUST
    shape *= grid.ripple(hosts.dust_ripple)
    buried = np.flatnonzero(hosts.buried_a_v)
    shape[buried] /= 1 + column(extinction.TAU_PER_MAGNITUDE * hosts.buried_a_v[buried]) * extinction.SCREEN
    return shape / shape.sum(axis=1, keepdims=True)


def host_light(hosts: Hosts, templates: Templates) -> HostLight:
    """Rest-frame spectra, in solar luminosities a cell."""
    formed, stellar = hosts.formed.astype(np.float32), _metallicity_weights(hosts.metallicity)
    departure = grid.ripple(hosts.star_ripple)
    young, old = (
        departure * (outer(stellar, formed[:, ages]) @ templates.stars[:, ages].reshape(-1, len(grid.WAVE_UM)))
        for ages in (grid.YOUNG, ~grid.YOUNG)
    )
    ionising = hosts.line_strength * np.sum((stellar @ templates.ionising) * formed, axis=1)
    gas = outer(_metallicity_weights(hosts.gas_metallicity), node_weights(hosts.log_u, LOG_U))
    nebular = (column(ionising) * gas) @ templates.nebular.reshape(-1, len(grid.WAVE_UM))
    intrinsic = young.sum(axis=1) + old.sum(axis=1) + nebular.sum(axis=1)

    nebular[:, _LYMAN_ALPHA] *= column(hosts.lyman_alpha_escape)
    attenuated = _attenuate(old, young + nebular, hosts)
    absorbed = (intrinsic - attenuated.sum(axis=1)).clip(0)
    return HostLight(intrinsic, attenuated, column(absorbed) * _dust_shape(hosts, templates))


def stellar_mass(formed: Array, metallicity: Array, templates: Templates) -> Array:
    """The mass still in stars and remnants."""
    return np.sum((_metallicity_weights(metallicity) @ templates.living) * formed, axis=1)


def star_formation_rate(formed: Array) -> Array:
    """The mean over the last 100 Myr, in solar masses a year."""
    return formed[:, grid.AGES_GYR < 0.1].sum(axis=1) / 1e8
