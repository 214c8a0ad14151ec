"""Filling the gaps of a catalogue: from the model's restored fluxes, or by SGAIN from the catalogue itself."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy.table import Table

from agnboost.catalog import read_catalog
from agnboost.errors import AGNBoostError
from agnboost.model.imputer import FluxImputer, filled, log_cells
from agnboost.model.model import Model
from agnboost.model.store import load_model
from agnboost.photometry import ABSENT, LIMIT, MEASURED, Array, Photometry
from cigale_mocks.bands import canonical_name, short_name
from sgain import MIN_OBSERVED, Imputed

log = logging.getLogger("agnboost")

METHODS = ("model", "sgain")
# The model is checked against at most this many measurements of each band,
CHECKED_CELLS = 1000
# and only those that it expects at this signal-to-noise: fainter ones are detected only when they scatter bright.
CHECKED_SNR = 5.0


def impute(
    source: Any,
    *,
    method: str = "model",
    model: Model | None = None,
    bands: Sequence[str] | None = None,
    keep_limits: bool = False,
    seed: int = 0,
    **options: Any,
) -> Table:
    """The catalogue in its own columns and units, with gaps filled and marked in `<flux column>_imputed`.

    - `method`: "model" takes the fluxes that `model` restores; "sgain" learns from the catalogue itself.
    - `bands`: those to fill. By default, every band that some source has.
    - `keep_limits`: leave upper limits as they are. Otherwise each becomes a flux below the limit, and the limit
      moves to `<flux column>_limit`.
    - `seed`: SGAIN's.

    Other options are those of `read_catalog`.
    """
    if method not in METHODS:
        raise AGNBoostError(f"unknown method {method!r}: choose {' or '.join(METHODS)}")
    if method == "sgain" and model is not None:
        raise AGNBoostError("--method sgain learns from the catalogue and takes no model: drop one of the two options")
    if seed < 0:
        raise AGNBoostError(f"the seed must be 0 or more, not {seed}")
    model = (model or load_model()) if method == "model" else None
    catalog = read_catalog(source, bands=None if model is None else model.bands, **options)
    before = catalog.photometry
    wanted = _wanted_cells(before, bands, keep_limits)
    if not wanted.any():
        after = before
    elif model is None:
        used = np.compress((wanted | (before.state != ABSENT)).any(axis=0), before.bands).tolist()
        after = FluxImputer.fit(before.select(used), seed=seed).fill(before)
    else:
        after = fill_from_model(model, before)
    imputed = wanted & (after.state == MEASURED)
    _report(before, wanted, imputed)
    table = catalog.filled(after, imputed)
    table.meta["IMPUTER"] = f"sgain, seed {seed}" if model is None else model.identity
    return table


def fill_from_model(model: Model, photometry: Photometry) -> Photometry:
    """The same bands, with each gap and limit that the model can restore turned into a measurement."""
    if not set(photometry.bands) & set(model.bands):
        raise AGNBoostError("the model has none of the catalogue's bands: use --method sgain, which takes any")
    if model.network is None:
        if model.imputer is None:
            raise AGNBoostError("this model has neither a network nor an imputer: use another, or --method sgain")
        return model.imputer.fill(photometry)
    for band in photometry.bands:
        if band not in model.bands:
            log.warning("%s is not imputed: the model lacks it; --method sgain takes any band", short_name(band))
    own = photometry.select(model.bands)
    log_flux, scatter = model.restore(own)
    offset, extra = _check_against_catalogue(model, own)
    informed = (own.state == MEASURED).any(axis=1, keepdims=True)
    estimate = Imputed(np.where(informed, log_flux + offset, np.nan), np.hypot(scatter, extra))
    return filled(photometry, model.bands, estimate.below(log_cells(own).upper))


def _check_against_catalogue(model: Model, photometry: Photometry) -> tuple[Array, Array]:
    """Each band's offset, and the scatter to add in quadrature, in dex, from hiding its measurements in turn.

    The model's own scatter is true of its mocks. A real survey adds zero points, blends and other galaxies.
    """
    offset, extra = np.zeros((2, len(photometry.bands)))
    testable = (photometry.flux > 0) & (photometry.state == MEASURED)
    testable &= testable.sum(axis=1, keepdims=True) > 1
    for index in np.flatnonzero(testable.sum(axis=0) >= MIN_OBSERVED):
        rows = np.flatnonzero(testable[:, index])
        # Evenly spaced in flux, so that the order of the rows does not matter.
        rows = rows[np.argsort(photometry.flux[rows, index])][:: -(-len(rows) // CHECKED_CELLS)]
        sample = photometry[rows]
        restored = model.restore(sample.hide(np.arange(len(offset)) == index))
        expected, scatter = restored.log_flux[:, index], restored.scatter[:, index]
        clear = 10.0**expected > CHECKED_SNR * np.nan_to_num(sample.error[:, index])
        if clear.sum() >= MIN_OBSERVED:
            residual = (np.log10(sample.flux[:, index]) - expected)[clear]
            offset[index] = np.median(residual)
            excess = np.quantile((residual - offset[index]) ** 2 - scatter[clear] ** 2, 0.6827)
            extra[index] = np.sqrt(max(excess, 0))
    return offset, extra


def _wanted_cells(photometry: Photometry, bands: Sequence[str] | None, keep_limits: bool) -> Array:
    gaps = photometry.state == ABSENT if keep_limits else photometry.state != MEASURED
    if bands is None:
        observed = (photometry.state != ABSENT).any(axis=0)
        for index in np.flatnonzero(~observed & gaps.any(axis=0)):
            name = short_name(photometry.bands[index])
            log.warning(
                "%s is never observed, so it stays empty; to have the model predict it, name it in --bands", name
            )
        return gaps & observed
    names = [band if band in photometry.bands else canonical_name(band) for band in bands]
    for given, name in zip(bands, names, strict=True):
        if name not in photometry.bands:
            present = ", ".join(map(short_name, photometry.bands))
            raise AGNBoostError(f"the catalogue has no column for {given}: add an empty one, or choose from {present}")
    return gaps & np.array([band in names for band in photometry.bands])


def _report(photometry: Photometry, wanted: Array, imputed: Array) -> None:
    limits = (imputed & (photometry.state == LIMIT)).sum()
    log.info(f"Imputed {imputed.sum():,} cells in {imputed.any(axis=1).sum():,} sources; {limits:,} were upper limits")
    left = (wanted & ~imputed).sum()
    if left:
        log.warning(f"{left:,} gaps are left: the method cannot do their band, or no measurement bears on them")
