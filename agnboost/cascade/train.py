"""Training a cascade: which stages a table can teach, and from which rows."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agnboost.cascade.columns import MAX_BANDS, find_bands, label_columns, read_inputs, read_labels
from agnboost.cascade.features import Features, fit_features
from agnboost.cascade.fitting import fit_classifier, fit_redshift
from agnboost.cascade.model import STAGES, Cascade, stage_rows
from agnboost.cascade.recipes import Recipe, find_recipe
from agnboost.catalog.cells import LARGEST_MAGNITUDE, listed
from agnboost.errors import AGNBoostError, require
from agnboost.photometry import Array
from agnboost.tables import read_table

MIN_CLASS, MIN_REDSHIFTS = 20, 100
_CLASSES = {"agn": ("galaxies", "AGN"), "radio": ("AGN without a radio detection", "radio AGN")}

log = logging.getLogger("agnboost")


class _Unteachable(Exception):
    """Why a stage is skipped."""


def train_cascade(
    source: Any,
    *,
    recipe: str | Recipe = "default",
    bands: Sequence[str] | None = None,
    limits: Mapping[str, float] | None = None,
    flags: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    hdu: int | str | None = None,
    seed: int = 0,
) -> Cascade:
    """Train every stage for which a path, an astropy Table or a DataFrame has usable labels.

    - `bands`: the magnitude columns. By default, those named like `gmag`, `mag_g` or `W1mproPM`.
    - `limits`: the limiting magnitude that fills a band's gaps. By default, the faint end of its measurements.
    - `flags`: columns of 0 and 1 to use as features, such as an X-ray detection.
    - `labels`: the columns of `is_agn`, `radio_detected` and `redshift`, where they have other names. A column of
      classes comes with those that mean yes: `{"is_agn": "class:QSO+AGN"}`.
    """
    require("cascade")
    recipe, flags, limits = find_recipe(recipe), tuple(dict.fromkeys(flags)), limits or {}
    if not 0 <= seed < 2**31:
        raise AGNBoostError(f"the seed must be from 0 to {2**31 - 1}, not {seed}")
    table = read_table(source, hdu)
    if not len(table):
        raise AGNBoostError("the table has no rows")
    columns, bands = label_columns(table, labels), find_bands(table, bands)
    _check_inputs(bands, flags, limits, columns)
    inputs, truth = read_inputs(table, bands, flags), read_labels(table, columns)
    log.info("Reading magnitudes from %s", ", ".join(bands))
    if "is_agn" not in columns and columns:
        log.info("There is no is_agn column, so every row is taken for an AGN")

    def featurise(inputs: Array, y: Array) -> Features:
        features = fit_features(inputs, y, recipe, bands=bands, flags=flags, limits=limits, seed=seed)
        if not len(features.kept):
            raise _Unteachable("its rows all have the same magnitudes")
        return features

    stages: dict[str, Any] = {}
    skipped = {}
    measured = ~np.isnan(inputs[:, : len(bands)]).all(axis=1)
    for stage, label in STAGES.items():
        rows = stage_rows(stage, truth, recipe.redshift_from) & measured
        try:
            _check_stage(stage, truth[label][rows], recipe, columns, flags)
            log.info("Training the %s stage on %s rows", stage, f"{rows.sum():,}")
            lesson = inputs[rows], truth[label][rows], featurise, recipe, seed
            z = truth["redshift"][rows]
            stages[stage] = fit_redshift(*lesson) if stage == "redshift" else fit_classifier(*lesson, z)
        except _Unteachable as reason:
            skipped[stage] = str(reason)
    if not stages:
        reasons = "; ".join(f"{stage}: {reason}" for stage, reason in skipped.items())
        raise AGNBoostError(f"no stage can be trained ({reasons}); --label names columns that have other names")
    for stage, why in skipped.items():
        log.warning("Skipped the %s stage: %s", stage, why)
    usual = np.nanpercentile(inputs[:, : len(bands)], [2, 98], axis=0)
    agn, radio, redshift = map(stages.get, STAGES)
    return Cascade(recipe, bands, flags, columns, usual, agn, radio, redshift, skipped)


def _check_inputs(
    bands: Sequence[str], flags: Sequence[str], limits: Mapping[str, float], columns: Mapping[str, str]
) -> None:
    for band, limit in limits.items():
        if band not in bands:
            raise AGNBoostError(f"there is a limit for {band!r}, which is not one of the bands: {listed(list(bands))}")
        if not 0 < limit < LARGEST_MAGNITUDE:
            raise AGNBoostError(f"the limit of {band} must be a magnitude from 0 to {LARGEST_MAGNITUDE:g}, not {limit}")
    if len(flags) > MAX_BANDS:
        raise AGNBoostError(f"there are {len(flags)} flags; the limit is {MAX_BANDS}")
    for label, name in columns.items():
        if name in bands or (name in flags and label != "radio_detected"):
            raise AGNBoostError(f"{name!r} holds the label {label}, so it cannot be an input too")


def _check_stage(stage: str, y: Array, recipe: Recipe, columns: Mapping[str, str], flags: Sequence[str]) -> None:
    label = STAGES[stage]
    if stage != "redshift" and not recipe.classifiers:
        raise _Unteachable(f"the {recipe.name} recipe has the redshift stage alone")
    if label not in columns:
        raise _Unteachable(f"the table has no {label} column")
    if columns[label] in flags:
        raise _Unteachable(f"{columns[label]} is an input")
    if stage == "redshift":
        sample = "radio AGN" if recipe.redshift_from == "radio" else "AGN"
        if len(y) < MIN_REDSHIFTS:
            raise _Unteachable(f"{len(y)} {sample} have a redshift, and it needs {MIN_REDSHIFTS}")
        if np.ptp(y) == 0:
            raise _Unteachable(f"all {len(y):,} {sample} have the same redshift")
        return
    counts, least = np.bincount(y.astype(int), minlength=2), max(MIN_CLASS, recipe.folds)
    if counts.min() < least:
        found = " and ".join(f"{count:,} {name}" for count, name in zip(counts, _CLASSES[stage], strict=True))
        one = "only one class, with " if counts.min() == 0 < counts.max() else ""
        raise _Unteachable(f"the labels have {one}{found}, and it needs {least} of each")
