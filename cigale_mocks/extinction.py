"""What takes light away: dust in galaxies and around nuclei, and hydrogen between galaxies."""

import numpy as np

from cigale_mocks.grid import EDGES_UM, STEP, WAVE_UM, Array

TAU_PER_MAGNITUDE = 0.4 * float(np.log(10))
LYMAN_ALPHA_UM = 0.12157


def _drude(centre_um: float, fractional_width: float) -> Array:
    return fractional_width**2 / ((WAVE_UM / centre_um - centre_um / WAVE_UM) ** 2 + fractional_width**2)


def _starburst() -> Array:
    """Calzetti et al. (2000), and Leitherer et al. (2002) below 150 nm, as A / A_V."""
    x = 1 / WAVE_UM
    far = 5.472 + 0.671 * x - 9.218e-3 * x**2 + 2.620e-3 * x**3
    blue = 2.659 * (-2.156 + 1.509 * x - 0.198 * x**2 + 0.011 * x**3) + 4.05
    red = 2.659 * (-1.857 + 1.040 * x) + 4.05
    return np.select([WAVE_UM < 0.15, WAVE_UM < 0.63], [far, blue], red.clip(0)) / 4.05


def _silicates() -> Array:
    """The 9.7 and 18 um features, steeper on their blue sides, with a peak of 1."""

    def feature(centre_um: float, blue: float, red: float) -> Array:
        offset = np.log(WAVE_UM / centre_um)
        return np.exp(-0.5 * (offset / np.where(offset < 0, blue, red)).clip(-8, 8) ** 2)

    return feature(9.7, 0.095, 0.16) + 0.42 * feature(18.0, 0.14, 0.32)


STARBURST = _starburst().astype(np.float32)
UV_BUMP = (_drude(0.2175, 0.16) / 4.05).astype(np.float32)
SILICATES = _silicates().astype(np.float32)
SMC = ((WAVE_UM / 0.55) ** -1.2).astype(np.float32)
# A / A_V through a thick screen: a power law, a flat mid-infrared floor and silicates.
SCREEN = (
    1 / (WAVE_UM / 0.55 + (WAVE_UM / 0.62) ** 1.9 * (WAVE_UM > 0.55) * (1 - 0.55 / WAVE_UM))
    + 0.015 / (1 + (WAVE_UM / 25) ** 2)
    + 0.06 * SILICATES
).astype(np.float32)
# The starburst law falls to zero at 3 um. Real dust does not; this is what it lacks.
INFRARED_TAIL = ((SCREEN - STARBURST).clip(0) * (WAVE_UM > 1)).astype(np.float32)

FOREST_CELLS = int(np.searchsorted(EDGES_UM, LYMAN_ALPHA_UM))
# Lyman alpha to delta: wavelength, and optical depth relative to alpha's (Madau 1995).
_LYMAN_SERIES = ((LYMAN_ALPHA_UM, 1.0), (0.10257, 0.47), (0.09725, 0.33), (0.09497, 0.26))


def igm_transmission(redshift: Array) -> Array:
    """The mean transmission of the first `FOREST_CELLS` cells. Nothing below the Lyman limit gets through."""
    wave, edges = WAVE_UM[:FOREST_CELLS], EDGES_UM[:FOREST_CELLS]
    total = np.ones((len(redshift), FOREST_CELLS), dtype=np.float32)
    for line_um, strength in _LYMAN_SERIES:
        absorber = ((1 + redshift[:, None]) * wave / line_um).astype(np.float32)  # its 1 + z
        # The forest of Fan et al. (2006), which thickens quickly as reionisation is approached.
        log = np.log(absorber / 5)
        tau = 0.85 * np.exp(4.3 * log + 6.6 * np.maximum(log - 0.29, 0))
        blueward = (np.log(line_um / edges) / STEP).clip(0, 1).astype(np.float32)
        total *= 1 + blueward * (absorber > 1) * (np.exp(np.maximum(-strength * tau, -15)) - 1)
    return total
