"""A made-up survey to try the cascade on. Its colours resemble the sky's, but a model of it is of no use on the sky."""

import numpy as np
from astropy.table import Table
from scipy.special import expit

from agnboost.cascade.columns import known_band
from agnboost.photometry import Array
from cigale_mocks.bands import pivot_um, vega_to_ab

# Each column's 5 sigma depth, in its own system.
DEPTHS = {
    "umag": 22.5,
    "gmag": 23.2,
    "rmag": 22.8,
    "imag": 22.3,
    "zmag": 21.0,
    "W1mag": 17.7,
    "W2mag": 16.8,
    "W3mag": 12.6,
}
# Rest wavelength (um) and strength of Lyman alpha, C IV, C III], Mg II, H beta and H alpha.
LINES = ((0.1216, 0.7), (0.1549, 0.3), (0.1909, 0.15), (0.2798, 0.25), (0.4900, 0.2), (0.6563, 0.6))


def _bump(wavelength: Array, centre: float, width: float) -> Array:
    return np.exp(-0.5 * (np.log(wavelength / centre) / width) ** 2)


def toy_survey(rows: int = 2000, *, seed: int = 0) -> Table:
    """Quasars and galaxies in ugriz (AB) and three WISE bands (Vega), with noise, gaps and all three labels.

    A quasar is a power law with emission lines, hot dust and a host. Bright and red ones are more often radio sources.
    """
    generator = np.random.default_rng(seed)
    is_agn = generator.random(rows) < 0.5
    z = np.where(is_agn, generator.gamma(4, 0.38, rows), generator.gamma(2.5, 0.12, rows)) + 0.02
    slope, youth, dust, power = generator.normal(size=(4, rows, 1))
    bands = [known_band(column) or column for column in DEPTHS]
    rest = np.array([pivot_um(band) for band in bands]) / (1 + z[:, None])

    stars = _bump(rest, 1.4, 0.85) * (0.4 + 0.6 * expit((rest - 0.4) / 0.02)) + 0.04 * np.exp(0.8 * youth)
    host = stars + np.exp(dust) * _bump(rest, 12, 0.5)
    disc = (np.minimum(rest, 1) / 0.5) ** (0.4 + 0.2 * slope)
    lines = 1 + sum(strength * _bump(rest, centre, 0.07) for centre, strength in LINES)
    nucleus = disc * lines * expit((rest - 0.1) / 0.008) + 9 * np.exp(0.3 * dust) * _bump(rest, 12, 1.1)
    flux = host + is_agn[:, None] * nucleus * np.exp(power) * 10 * z[:, None] ** 2

    brightness = generator.normal(np.where(is_agn, 19.2, 17.8 + 3 * z), 0.7)
    true = brightness[:, None] - 2.5 * np.log10(flux / flux[:, 3:4])
    true -= [(vega_to_ab(band) or 0) * band.startswith("wise") for band in bands]
    depths = np.array(list(DEPTHS.values()))
    observed = generator.normal(true, np.hypot(0.03, 0.2 * 10 ** (0.4 * np.minimum(true - depths, 1))))
    observed[(observed > depths) | (true > depths + 1)] = np.nan
    radio = generator.random(rows) < is_agn * expit(-1.9 + 1.1 * slope[:, 0] + 1.2 * (19.2 - brightness))
    labels = {"is_agn": is_agn.astype(int), "radio_detected": radio.astype(int), "redshift": z.round(4)}
    return Table({"id": np.arange(rows), **dict(zip(DEPTHS, observed.T.round(3), strict=True)), **labels})
