"""Turning mocks, a CIGALE run or a labelled catalogue into a training set."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from agnboost.catalog import read_catalog
from agnboost.catalog.join import photometry_source
from agnboost.errors import AGNBoostError
from agnboost.model.model import with_typical_errors
from agnboost.photometry import Array, Photometry
from agnboost.tables import read_table
from agnboost.targets import TARGETS, Target, parse_target
from agnboost.training.examples import TrainingSet
from agnboost.training.observe import Observer
from agnboost.training.surveys import typical_depths
from cigale_mocks import read_savefluxes, resample, rescale_masses
from cigale_mocks.bands import canonical_name, pivot_um
from cigale_mocks.savefluxes import flux_columns, per_solar_mass

FEWEST_ROWS = 200
MOST_BANDS = 200
# Models per solar mass are given this mass where their masses are not redrawn.
NOMINAL_MASS = 1e10

log = logging.getLogger("agnboost")


class Sources(NamedTuple):
    table: Table
    data: TrainingSet
    targets: dict[str, Target]
    origin: dict[str, Any]  # for the model's provenance


def _read(source: Any, options: Mapping[str, Any]) -> tuple[Table, bool]:
    """The table, and whether it holds noise-free models."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if isinstance(source, list | tuple) or (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
        return read_savefluxes(source), True
    table = read_table(*photometry_source(getattr(source, "table", source), options.get("hdu"), None))
    models = "universe.redshift" in table.colnames and not any(name.endswith("_err") for name in table.colnames)
    return (read_savefluxes(table), True) if models else (table, False)


def _as_sky(table: Table, seed: int) -> Table:
    """A grid's models, drawn and scaled as a sky would hold them."""
    log.info("Giving the models a realistic spread of masses and redshifts, and mostly no AGN (--keep-grid does not)")
    table = resample(table, seed=seed, **({} if "agn.fracAGN" in table.colnames else {"fracagn": None}))
    return rescale_masses(table, seed=seed) if "stellar.m_star" in table.colnames else table


def _chosen_bands(available: Sequence[str], asked: Sequence[str] | None) -> list[str]:
    bands = [band if band in available else canonical_name(band) or band for band in asked or available]
    bands = list(dict.fromkeys(bands))
    if lacking := [band for band in bands if band not in available]:
        raise AGNBoostError(f"the training table has no band {lacking[0]}; it has {', '.join(available)}")
    if not 2 <= len(bands) <= MOST_BANDS:
        raise AGNBoostError(f"a model takes from 2 to {MOST_BANDS} bands, not {len(bands)}")
    return bands


def _pivots(bands: Sequence[str], stated: Mapping[str, float]) -> Array:
    """A band of unknown wavelength is placed between its neighbours in the table."""
    pivots = np.array([stated.get(band) or pivot_um(band) or np.nan for band in bands])
    known, index = ~np.isnan(pivots), np.arange(len(bands))
    if not known.all():
        log.warning(f"The wavelengths of {', '.join(np.array(bands)[~known])} are unknown: taking the columns' order")
        guess = np.interp(index, index[known], np.log(pivots[known])) if known.any() else 0.1 * index
        pivots = np.where(known, pivots, np.exp(guess + 0.01 * index))
    return pivots


def _labels(table: Table, asked: Sequence[str | Target] | None) -> dict[Target, Array]:
    if asked:
        return {target: target.values(table) for target in map(parse_target, asked)}
    found = {target: target.values(table) for target in TARGETS.values() if target.find_column(table)}
    found = {target: values for target, values in found.items() if len(np.unique(values[~np.isnan(values)])) > 1}
    if not found:
        raise AGNBoostError("the table has no redshift or fracAGN to learn: name its column with --target")
    return found


def read_sources(
    source: Any,
    *,
    bands: Sequence[str] | None,
    targets: Sequence[str | Target] | None,
    depths: Mapping[str, float] | None,
    keep_grid: bool,
    seed: int,
    options: Mapping[str, Any],
) -> Sources:
    """`options` are those of `read_catalog`, for a labelled catalogue."""
    table, models = _read(source, options)
    if len(table) < FEWEST_ROWS:
        raise AGNBoostError(f"training needs at least {FEWEST_ROWS} sources, and the table has {len(table)}")
    origin = json.loads(table.meta.get("MOCKS", "{}")) | {"sources": len(table)}
    origin.setdefault("population", "CIGALE" if models else "labelled catalogue")
    _labels(table, targets)  # refuses bad labels by their count in the user's table
    if models:
        if not keep_grid and origin["population"] in ("CIGALE", "paper"):
            table = _as_sky(table, seed)
        names = _chosen_bands(flux_columns(table), bands)
        flux = np.column_stack([np.asarray(table[name], dtype=np.float32) for name in names]).clip(0)
        photometry = Photometry.measured(names, flux * np.float32(NOMINAL_MASS if per_solar_mass(table) else 1))
    else:
        reading = {name: value for name, value in options.items() if name != "hdu"}
        photometry = read_catalog(table, bands=bands, **reading).photometry
        photometry = photometry.select(_chosen_bands(photometry.bands, bands))

    pivots = _pivots(photometry.bands, origin.pop("pivots", {}))
    order = np.argsort(pivots, kind="stable")
    photometry = photometry.select([photometry.bands[index] for index in order])
    observer = Observer(photometry.bands, pivots[order], typical_depths(photometry, depths))
    photometry = photometry if models else with_typical_errors(photometry, observer.depths)
    labels = _labels(table, targets)
    named = {target.name: values for target, values in labels.items()}
    infrared_only = np.array(table.columns.get("infrared_only", np.zeros(len(table))), dtype=bool)
    data = TrainingSet(photometry, named, observer, not models, infrared_only)
    return Sources(table, data, {target.name: target for target in labels}, origin)
