"""The model's restored fluxes, corrected by how it fares on the catalogue's own measurements.

The model is true to its mocks. A survey adds zero points, blends, and galaxies that the mocks render poorly.
So each band's measurements are hidden in turn and restored, and the misses correct the values and the errors.
"""

import logging

import numpy as np

from agnboost.errors import AGNBoostError
from agnboost.model.imputer import CORRELATION_LENGTH, filled, log_cells
from agnboost.model.model import Model
from agnboost.parallel import map_blocks
from agnboost.photometry import MEASURED, Array, Photometry
from cigale_mocks.bands import short_name
from sgain import MIN_OBSERVED, Imputed

# At most this many measurements of a band are hidden,
CHECKED_CELLS = 3000
# and only those that the model expects at this signal-to-noise: fainter ones are detected when they scatter bright.
CHECKED_SNR = 5.0
# The misses are smoothed over the restored colours, by random Fourier features on scales of about this many dex.
WAVES, COLOUR_SCALE = 256, 0.35
# Every miss has at least this much scatter, in dex.
SCATTER_FLOOR = 0.03
# In dex: the network's misfit that neighbouring bands share, the part that is one band's own, and the most that counts.
SHARED_MISFIT, OWN_MISFIT, LARGEST_MISFIT = 0.1, 0.02, 0.5


def fill_from_model(model: Model, photometry: Photometry) -> Photometry:
    """The same bands, with each gap and limit that the model can restore turned into a measurement."""
    if not set(photometry.bands) & set(model.bands):
        raise AGNBoostError("the model has none of the catalogue's bands: use --method sgain, which takes any")
    if model.network is None:
        if model.imputer is None:
            raise AGNBoostError("this model has neither a network nor an imputer: use another, or --method sgain")
        return model.imputer.fill(photometry)
    if lacking := [short_name(band) for band in photometry.bands if band not in model.bands]:
        logging.getLogger("agnboost").warning(f"the model lacks {', '.join(lacking)}; --method sgain takes any band")
    own = photometry.select(model.bands)
    restored = _restored(model, own)
    gaps = (own.state != MEASURED) & (own.state == MEASURED).any(axis=1, keepdims=True)
    value, error = np.full((2, *gaps.shape), np.nan)
    for band in np.flatnonzero(gaps.any(axis=0) & np.isin(model.bands, photometry.bands)):
        rows = gaps[:, band]
        value[rows, band], error[rows, band] = _corrected(model, own, restored, band, rows)
    return filled(photometry, model.bands, Imputed(value, error).below(log_cells(own).upper))


def _restored(model: Model, photometry: Photometry) -> Imputed:
    """The network's fluxes, bent through each source's measurements by a Gaussian process in log wavelength.

    The network smooths over what its mocks cannot fit, but what it leaves in one band is much the same in the next.
    """
    log_flux, scatter = model.restore(photometry)
    used = np.flatnonzero((photometry.state == MEASURED).any(axis=0))
    places = np.log(model.pivots) / CORRELATION_LENGTH
    covariance = SHARED_MISFIT**2 * np.exp(-np.abs(places[used, None] - places))

    def bend(rows: slice) -> Array:
        cells = log_cells(photometry[rows])
        misfit = np.nan_to_num(cells.value - log_flux[rows]).clip(-LARGEST_MISFIT, LARGEST_MISFIT)[:, used, None]
        noise = np.where(cells.seen, cells.error**2 + OWN_MISFIT**2, 1e12)[:, used, None]
        return np.linalg.solve(covariance[:, used] + noise * np.eye(len(used)), misfit)[..., 0] @ covariance

    return Imputed(log_flux + np.concatenate(map_blocks(bend, len(photometry))), scatter)


def _corrected(model: Model, photometry: Photometry, restored: Imputed, band: int, rows: Array) -> Imputed:
    """One band in these rows; only widened, if the catalogue has too few measurements of it to check by."""
    value, scatter = restored.value[rows, band], restored.error[rows, band]
    sample, hidden = _hidden_in_turn(model, photometry, band)
    if len(sample) < MIN_OBSERVED:
        return Imputed(value, _widened(scatter, scatter))
    miss = np.log10(sample.flux[:, band]) - hidden.value[:, band]
    offset = np.median(miss)
    typical = np.median(hidden.error[:, band])
    pulls = (miss - offset) / _widened(hidden.error[:, band], typical)
    reference = np.isin(model.bands, model.reference_bands)
    weights, held_out = ridge(_waves(hidden.value[:, reference]), pulls.clip(-4, 4))
    colours = restored.value[np.ix_(rows, reference)]
    pull = np.concatenate(map_blocks(lambda block: _waves(colours[block]) @ weights, len(colours)))
    # Where these rows are better constrained than the checked ones, their other bands have told part of it already.
    share = min(np.median(scatter) / typical, 1) ** 2
    unit = _widened(scatter, typical)
    return Imputed(value + offset + share * pull * unit, np.quantile(np.abs(pulls - share * held_out), 0.6827) * unit)


def _widened(scatter: Array, typical: Array) -> Array:
    """The network's scatter, with the least that real galaxies add to it."""
    return np.sqrt(scatter**2 + (typical / 2) ** 2 + SCATTER_FLOOR**2)


def _hidden_in_turn(model: Model, photometry: Photometry, band: int) -> tuple[Photometry, Imputed]:
    """Sources with a measurement of this band, and what the model restores without it."""
    detected = (photometry.state == MEASURED) & (photometry.flux > 0)
    rows = np.flatnonzero(detected[:, band] & (detected.sum(axis=1) > 1))
    # Evenly spaced in flux, so that the order of the rows does not matter.
    sample = photometry[rows[np.argsort(photometry.flux[rows, band])][:: 1 + len(rows) // CHECKED_CELLS]]
    log_flux, scatter = _restored(model, sample.hide(np.arange(len(model.bands)) == band))
    clear = 10.0 ** log_flux[:, band] > CHECKED_SNR * np.nan_to_num(sample.error[:, band])
    return sample[clear], Imputed(log_flux[clear], scatter[clear])


def _waves(log_flux: Array) -> Array:
    """Smooth functions of the colours, each pair a sine and a cosine."""
    rng = np.random.default_rng(0)
    frequencies = rng.standard_normal((log_flux.shape[1], WAVES // 2)) * rng.lognormal(0, 0.5, WAVES // 2)
    phase = ((log_flux - log_flux.mean(axis=1, keepdims=True)) @ (frequencies / COLOUR_SCALE)).astype("f4")
    return np.hstack([np.sin(phase), np.cos(phase)]) / WAVES**0.5


def ridge(design: Array, y: Array) -> tuple[Array, Array]:
    """Ridge regression at the penalty of least leave-one-out error: its weights, and those held-out predictions.

    The largest penalty gives no correction to speak of, which is what wins where the misses are noise.
    """
    left, singular, right = np.linalg.svd(design.astype(float), full_matrices=False)
    penalties = np.logspace(-2, 6, 17)[:, None]
    kept, projected = singular**2 / (singular**2 + penalties), y @ left
    residuals = (y - (kept * projected) @ left.T) / (1 - kept @ (left**2).T)
    best = np.argmin((residuals**2).sum(axis=1))
    return (singular / (singular**2 + penalties[best]) * projected) @ right, y - residuals[best]
