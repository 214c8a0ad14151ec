"""Filling the gaps of a catalogue: from the model's restored fluxes, or by SGAIN from the catalogue itself."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy.table import Table

from agnboost.analysis.restoration import fill_from_model
from agnboost.catalog import read_catalog
from agnboost.errors import AGNBoostError
from agnboost.files import PathLike
from agnboost.model.imputer import FluxImputer
from agnboost.model.model import Model
from agnboost.model.store import load_model
from agnboost.photometry import ABSENT, LIMIT, MEASURED, Array, Photometry
from cigale_mocks.bands import canonical_name, short_name

log = logging.getLogger("agnboost")

METHODS = ("model", "sgain")


def impute(
    source: Any,
    *,
    method: str = "model",
    model: Model | PathLike | None = None,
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
    model = load_model(model) if method == "model" else None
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


def _wanted_cells(photometry: Photometry, bands: Sequence[str] | None, keep_limits: bool) -> Array:
    gaps = photometry.state == ABSENT if keep_limits else photometry.state != MEASURED
    if bands is None:
        observed = (photometry.state != ABSENT).any(axis=0)
        for index in np.flatnonzero(~observed & gaps.any(axis=0)):
            log.warning(
                "%s is never observed, so it stays empty; to have the model predict it, name it in --bands",
                short_name(photometry.bands[index]),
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
