"""A parametric active nucleus: disc, emission lines, torus, polar dust, and the gas envelope of a little red dot."""

from dataclasses import dataclass

import numpy as np

from cigale_mocks import extinction, grid
from cigale_mocks.grid import Array, column

_TEMPERATURES = np.geomspace(40, 2000, 24)
_TORUS_DUST = grid.greybodies(_TEMPERATURES, 25.0)
_POLAR_DUST = grid.greybodies(_TEMPERATURES, 200.0)
_ENVELOPE_TEMPERATURES = np.geomspace(2000, 9000, 12)
_ENVELOPES = grid.greybodies(_ENVELOPE_TEMPERATURES, 200.0)
_BALMER_CONTINUUM = (1 / (1 + (grid.WAVE_UM / 0.385).clip(max=2) ** 40)).astype(np.float32)

# The disc is a power law from Lyman alpha to 5 um, flat below and on the Rayleigh-Jeans tail above.
_DISC_LOG_WAVE = np.log(grid.WAVE_UM.clip(0.12, 5.0)).astype(np.float32)
_DISC_TAIL = np.minimum((grid.WAVE_UM / 5.0) ** -3, 1).astype(np.float32)

# Wavelength in um, and equivalent width over wavelength, typical of quasars. The last broad entry is blended iron.
_BROAD = {0.1216: 0.075, 0.14: 0.007, 0.1549: 0.02, 0.1909: 0.011, 0.28: 0.013, 0.4342: 0.005, 0.4863: 0.014}
_BROAD |= {0.5877: 0.002, 0.6565: 0.045, 1.085: 0.011, 1.282: 0.006, 1.876: 0.009}
_BROAD_LINES = (np.array(list(_BROAD.values()), "f4") @ grid.line_spectra(list(_BROAD), 0.008)) / np.float32(grid.STEP)
_BROAD_LINES += 0.11 / grid.STEP * grid.line_spectra([0.29], 0.17)[0]
# Luminosities relative to [O III] 5007.
_NARROW = {0.3728: 0.25, 0.387: 0.1, 0.4863: 0.1, 0.496: 0.33, 0.5008: 1.0, 0.6565: 0.4, 0.6585: 0.35, 0.6725: 0.2}
_NARROW |= {0.9071: 0.06, 0.9533: 0.15, 1.083: 0.1, 1.876: 0.04, 10.51: 0.1, 14.32: 0.1, 15.56: 0.2, 25.89: 0.3}
_NARROW_LINES = np.array(list(_NARROW.values()), "f4") @ grid.line_spectra(list(_NARROW))


@dataclass(frozen=True)
class Nuclei:
    """One value a nucleus in each field. Luminosities are relative to the unobscured torus."""

    hot_temperature: Array  # K: the hottest dust in view
    cool_temperature: Array  # K: the torus's outer edge
    slope: Array  # luminosity per log temperature goes as temperature ** slope
    hot_excess: Array  # further luminosity at the hot temperature
    silicate: Array  # log contrast of the 9.7 um feature; negative is absorption
    a_v: Array  # the screen in front of disc and torus
    disc: Array  # luminosity longward of the Lyman limit
    disc_slope: Array  # of lambda L_lambda
    scattered: Array  # the share of the disc's light that gets round the screen
    broad_lines: Array  # relative to a typical quasar's
    narrow_lines: Array  # luminosity of [O III] 5007
    polar_a_v: Array  # reddening of the disc by polar dust
    polar_cover: Array  # the share of the disc's light that meets polar dust
    polar_temperature: Array  # K
    envelope: Array  # luminosity of dense gas around the disc
    envelope_temperature: Array  # K
    balmer_break: Array  # the envelope's optical depth shortward of 3646 Angstrom
    ripple: Array  # (nucleus, grid.RIPPLE_UM): dex


def _torus(nuclei: Nuclei) -> Array:
    temperatures = _TEMPERATURES.astype(np.float32)
    cutoffs = (temperatures / column(nuclei.hot_temperature)) ** 4 + (
        column(nuclei.cool_temperature) / temperatures
    ) ** 3
    weights = np.exp((column(nuclei.slope) * np.log(temperatures / 300) - cutoffs).clip(-30))
    weights /= weights.sum(axis=1, keepdims=True)
    weights += column(nuclei.hot_excess) * grid.node_weights(np.log(nuclei.hot_temperature), np.log(_TEMPERATURES))
    return (weights @ _TORUS_DUST) * np.exp(column(nuclei.silicate) * extinction.SILICATES)


def nuclear_light(nuclei: Nuclei) -> Array:
    """Rest-frame spectra as they reach us, to an arbitrary scale."""
    disc = np.exp(column(nuclei.disc_slope) * _DISC_LOG_WAVE) * _DISC_TAIL
    disc *= column(nuclei.disc / disc.sum(axis=1))
    reddened = disc * np.exp(column(-extinction.TAU_PER_MAGNITUDE * nuclei.polar_a_v) * extinction.SMC)
    absorbed = nuclei.polar_cover * (nuclei.disc - reddened.sum(axis=1))
    polar = column(absorbed) * grid.node_weights(np.log(nuclei.polar_temperature), np.log(_TEMPERATURES))

    envelope = grid.node_weights(np.log(nuclei.envelope_temperature), np.log(_ENVELOPE_TEMPERATURES))
    envelope = (column(nuclei.envelope) * envelope) @ _ENVELOPES
    envelope *= np.exp(column(-nuclei.balmer_break) * _BALMER_CONTINUUM)
    centre = (reddened + envelope) * (1 + column(nuclei.broad_lines) * _BROAD_LINES)

    screen = np.exp((column(-extinction.TAU_PER_MAGNITUDE * nuclei.a_v) * extinction.SCREEN).clip(-30))
    light = (centre + _torus(nuclei)) * screen + centre * column(nuclei.scattered) * (1 - screen)
    light += polar @ _POLAR_DUST + column(nuclei.narrow_lines) * _NARROW_LINES
    return light * grid.ripple(nuclei.ripple)
