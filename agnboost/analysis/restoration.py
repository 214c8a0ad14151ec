"""The model's restored fluxes, corrected by how it fares on the catalogue's own measurements.

The model is true to its mocks. A survey adds zero points, blends, and galaxies that the mocks render poorly.
So each band's measurements are hidden in turn and restored, and the misses correct the values and the errors.
"""

import logging
from typing import NamedTuple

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
# The network's misfit that neighbouring bands share, and the part that is one band's own, in dex.
SHARED_MISFIT, OWN_MISFIT = 0.1, 0.02
# No miss or misfit counts for more than this many sigma.
LARGEST_PULL = 4.0
# The weight of the second opinion on a band, in sources that have bands never seen with it.
SECOND_OPINION = 0.3


class Correction(NamedTuple):
    """What the misses in one band teach. A pull is a miss, less the offset, over its widened scatter."""

    offset: float
    typical: float  # the network's scatter for the checked sources
    weights: Array  # of the waves, for the pull
    pulls: Array
    held_out: Array  # each pull, as the others predict it
    apart: Array  # the bands that the checked sources lack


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
    measured = own.state == MEASURED
    gaps = ~measured & measured.any(axis=1, keepdims=True)
    wanted = np.flatnonzero(gaps.any(axis=0) & np.isin(model.bands, photometry.bands))
    corrections = {band: found for band in wanted if (found := _learn(model, own, band))}
    value, error = np.full((2, *gaps.shape), np.nan)
    for band in wanted:
        rows = gaps[:, band]
        value[rows, band], error[rows, band] = _corrected(model, restored, rows, band, corrections.get(band))
    for band, correction in corrections.items():
        rows = gaps[:, band] & measured[:, correction.apart].any(axis=1) & measured[:, ~correction.apart].any(axis=1)
        if rows.any():
            second = _second_opinion(model, own[rows], band, corrections)
            value[rows, band] += SECOND_OPINION * (second - value[rows, band])
    return filled(photometry, model.bands, Imputed(value, error).below(log_cells(own).upper))


def _restored(model: Model, photometry: Photometry) -> Imputed:
    """The network smooths over what its mocks cannot fit, but leaves much the same in one band as in the next."""
    log_flux, scatter = model.restore(photometry)
    return Imputed(_bent(model, photometry, log_flux, np.full_like(scatter, SHARED_MISFIT)), scatter)


def _bent(model: Model, photometry: Photometry, log_flux: Array, sigma: Array) -> Array:
    """`log_flux` drawn through each source's measurements, by a Gaussian process of this sigma in log wavelength."""
    used = np.flatnonzero((photometry.state == MEASURED).any(axis=0))
    places = np.log(model.pivots) / CORRELATION_LENGTH
    correlation = np.exp(-np.abs(places[used, None] - places))

    def bend(rows: slice) -> Array:
        cells = log_cells(photometry[rows])
        misfit = np.nan_to_num((cells.value - log_flux[rows]) / sigma[rows]).clip(-LARGEST_PULL, LARGEST_PULL)
        noise = np.where(cells.seen, (cells.error**2 + OWN_MISFIT**2) / sigma[rows] ** 2, 1e12)
        covariance = correlation[:, used] + noise[:, used, None] * np.eye(len(used))
        return np.linalg.solve(covariance, misfit[:, used, None])[..., 0] @ correlation

    return log_flux + sigma * np.concatenate(map_blocks(bend, len(photometry)))


def _learn(model: Model, photometry: Photometry, band: int) -> Correction | None:
    """None, if the catalogue has too few measurements of this band to check by."""
    sample, hidden = _hidden_in_turn(model, photometry, band)
    if len(sample) < MIN_OBSERVED:
        return None
    miss = np.log10(sample.flux[:, band]) - hidden.value[:, band]
    offset, typical = float(np.median(miss)), float(np.median(hidden.error[:, band]))
    pulls = (miss - offset) / _widened(hidden.error[:, band], typical)
    weights, held_out = ridge(_waves(model, hidden.value), pulls.clip(-LARGEST_PULL, LARGEST_PULL))
    apart = (sample.state == MEASURED).sum(axis=0) < MIN_OBSERVED
    return Correction(offset, typical, weights, pulls, held_out, apart)


def _corrected(model: Model, restored: Imputed, rows: Array | slice, band: int, by: Correction | None) -> Imputed:
    """One band in these rows."""
    log_flux, scatter = restored.value[rows], restored.error[rows, band]
    if by is None:
        return Imputed(log_flux[:, band], _widened(scatter, scatter))
    pull = np.concatenate(map_blocks(lambda block: _waves(model, log_flux[block]) @ by.weights, len(log_flux)))
    # Where these rows are better constrained than the checked ones, their other bands have told part of it already.
    share = min(np.median(scatter) / by.typical, 1) ** 2
    unit, widening = _widened(scatter, by.typical), np.quantile(np.abs(by.pulls - share * by.held_out), 0.6827)
    return Imputed(log_flux[:, band] + by.offset + share * pull * unit, widening * unit)


def _second_opinion(model: Model, photometry: Photometry, band: int, corrections: dict[int, Correction]) -> Array:
    """The catalogue cannot check what the network makes of bands never seen with this one.

    So it restores without them, where the corrections hold, and the result is then drawn through them.
    """
    apart = corrections[band].apart
    value, sigma = blind = _restored(model, photometry.hide(apart))
    needed = [band, *np.flatnonzero(apart & (photometry.state == MEASURED).any(axis=0))]
    found = [_corrected(model, blind, slice(None), each, corrections.get(each)) for each in needed]
    value[:, needed], sigma[:, needed] = np.transpose(found, (1, 2, 0))
    return _bent(model, photometry.hide(~apart), value, sigma)[:, band]


def _widened(scatter: Array, typical: Array | float) -> Array:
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


def _waves(model: Model, log_flux: Array) -> Array:
    """Smooth functions of the reference bands' colours, each pair a sine and a cosine."""
    log_flux = log_flux[:, np.isin(model.bands, model.reference_bands)]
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
