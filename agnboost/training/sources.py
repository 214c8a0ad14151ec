"""Turning mocks, a CIGALE run or a labelled catalogue into a training set."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from agnboost.catalog import Catalog, read_catalog
from agnboost.catalog.join import photometry_source
from agnboost.catalog.names import parse_names
from agnboost.catalog.read import refuse_reading_options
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
from cigale_mocks.sampling import scale_masses
from cigale_mocks.savefluxes import flux_columns, per_solar_mass

FEWEST_ROWS, FEWEST_LABELS = 200, 50
RESERVED_NAMES = ("id", "ra", "dec", "z_phot", "z_known", "p_agn", "n_bands", "flags")
MOST_BANDS = 200
# Models per solar mass are given this mass where their masses are not redrawn.
NOMINAL_MASS = 1e10

log = logging.getLogger("agnboost")


class Sources(NamedTuple):
    identity: Table  # what tells copies of one galaxy, which must share a split
    data: TrainingSet
    targets: dict[str, Target]
    origin: dict[str, Any]  # for the model's provenance


def _models(source: Any, hdu: Any) -> Table | None:
    """The table of noise-free models that `source` holds; None for a catalogue."""
    if isinstance(source, Catalog):
        return None
    several = isinstance(source, list | tuple) or (isinstance(source, str | os.PathLike) and Path(source).is_dir())
    table = read_savefluxes(source) if several else read_table(*photometry_source(source, hdu, None))
    if "universe.redshift" in table.colnames and not any(name.role == "error" for name in parse_names(table.colnames)):
        return table if several else read_savefluxes(table)
    if several:
        raise AGNBoostError(
            "several files must be the blocks of a CIGALE run, with universe.redshift and no errors: "
            "put labelled catalogues into one table first"
        )
    return None


def _as_population(table: Table, *, keep_grid: bool, seed: int) -> Table:
    """Models at the masses of galaxies. A grid, known by its repeated redshifts, is drawn as a sky would hold it."""
    weighed, normalised = "stellar.m_star" in table.colnames, per_solar_mass(table)
    if keep_grid or len(np.unique(table["universe.redshift"])) > len(table) / 2:
        return scale_masses(table, NOMINAL_MASS) if normalised else table
    log.info("Giving the models a realistic spread of masses and redshifts, and mostly no AGN (--keep-grid does not)")
    table = resample(table, seed=seed, **({} if "agn.fracAGN" in table.colnames else {"fracagn": None}))
    if weighed or not normalised:
        return rescale_masses(table, seed=seed)
    table["stellar.m_star"] = 1.0  # near enough to scale the fluxes by, but not to learn from
    table = rescale_masses(table, seed=seed)
    del table["stellar.m_star"]
    return table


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
    """The targets that were asked for, or else the built-in ones of which the table has enough labels."""
    found = {}
    for target in map(parse_target, asked) if asked else (each for each in TARGETS.values() if each.find_column(table)):
        if target.name in RESERVED_NAMES:
            raise AGNBoostError(f"results have a column {target.name} already: write NEW_NAME={target.name}")
        values, column = target.values(table), target.find_column(table)
        usable = values[values > 0] if target.zero_inflated else values[~np.isnan(values)]
        if len(usable) >= FEWEST_LABELS and np.ptp(usable) > 0:
            found[target] = values
            continue
        above = " above zero" * target.zero_inflated
        problem = (
            f"{target.name} needs {FEWEST_LABELS} differing values{above}, and {column} has {len(np.unique(usable))}"
        )
        if asked:
            raise AGNBoostError(problem)
        log.warning(f"Left out a target: {problem}")
    if not found:
        raise AGNBoostError("the table has no redshift or fracAGN to learn: name its column, as in --target z=COLUMN")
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
    source = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    models = _models(source, options.get("hdu"))
    if models is None:
        catalog = read_catalog(source, bands=bands and [canonical_name(band) or band for band in bands], **options)
        table = catalog.table
    else:
        others = {name: value for name, value in options.items() if name != "hdu"}
        refuse_reading_options("these are noise-free models in CIGALE's form", **others)
        table = models
    if len(table) < FEWEST_ROWS:
        raise AGNBoostError(f"training needs at least {FEWEST_ROWS} sources, and the table has {len(table)}")
    origin = json.loads(table.meta.get("MOCKS", "{}")) | {"sources": len(table)}
    origin.setdefault("population", "labelled catalogue" if models is None else "CIGALE")
    labels = _labels(table, targets)  # refuses bad labels by their count in the user's table
    origin["labels"] = {target.name: target.find_column(table) for target in labels}
    for target, values in labels.items():
        log.info(f"Learning {target.name} from {np.isfinite(values).sum():,} values of {target.find_column(table)}")

    if models is None:
        identity, photometry = catalog.identity, catalog.photometry
        photometry = photometry.select(_chosen_bands(photometry.bands, bands))
    else:
        identity = table = _as_population(table, keep_grid=keep_grid, seed=seed)
        labels = {target: target.values(table) for target in labels}
        names = _chosen_bands(flux_columns(table), bands)
        flux = np.column_stack([np.asarray(table[name], dtype=np.float32) for name in names])
        photometry = Photometry.measured(names, flux.clip(0))

    pivots = _pivots(photometry.bands, origin.pop("pivots", {}))
    order = np.argsort(pivots, kind="stable")
    photometry = photometry.select([photometry.bands[index] for index in order])
    observer = Observer(photometry.bands, pivots[order], typical_depths(photometry, depths))
    if models is None:
        photometry = with_typical_errors(photometry, observer.depths)
    named = {target.name: values for target, values in labels.items()}
    infrared_only = np.array(table.columns.get("infrared_only", np.zeros(len(table))), dtype=bool)
    data = TrainingSet(photometry, named, observer, models is None, infrared_only)
    return Sources(identity, data, {target.name: target for target in labels}, origin)
