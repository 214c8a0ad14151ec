"""Cells as numbers, and numbers as one of the three states: measured, an upper limit, or not observed."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
from astropy.table import Table

from agnboost.errors import AGNBoostError
from agnboost.photometry import LIMIT, SENTINELS, Array

SENTINEL_SIGMA = 5.0  # a sentinel that is this many errors below zero is no measurement
LARGEST_MJY, SMALLEST_ERROR_MJY = 1e12, 1e-20
LARGEST_MAGNITUDE = 90.0
MAGNITUDE_PER_RELATIVE_ERROR = 2.5 / np.log(10)
_WORDS = {
    **dict.fromkeys(["", "-", "--", "---", "...", "na", "n/a", "#n/a", "<na>", "null", "none", "indef"], np.nan),
    **{"true": 1.0, "false": 0.0},
}


def locate(table: Table, name: str) -> tuple[str, int | None]:
    """The column, and for `flux_aper[2]` the element of its vectors."""
    element = re.fullmatch(r"(.+)\[(\d{1,6})\]", name) if name not in table.columns else None
    stem, index = (element[1], int(element[2])) if element else (name, None)
    if stem not in table.columns:
        raise missing_column(name, table.colnames)
    shape = table.columns[stem].shape[1:]
    if index is None and shape == (1,):
        return stem, 0
    if index is None and shape:
        raise AGNBoostError(f"the column {name!r} holds vectors: name one element, such as {name}[0]")
    if index is not None and not (len(shape) == 1 and index < shape[0]):
        raise AGNBoostError(f"there is no {name}: the cells of {stem!r} have the shape {shape}, and count from 0")
    return stem, index


def missing_column(name: str, names: Iterable[str]) -> AGNBoostError:
    spelled = {other.lower(): other for other in names}
    near = [spelled[other] for other in get_close_matches(name.lower(), spelled, n=4, cutoff=0.5)]
    hint = f"near names: {', '.join(near)}" if near else f"its columns are {listed(list(spelled.values()))}"
    return AGNBoostError(f"the table has no column {name!r}; {hint}")


def listed(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "") or "none"


def column_values(table: Table, name: str, first_row: int = 0) -> Array:
    """A column as float64, with NaN where it is masked or blank."""
    return stored_values(table, name, first_row).astype(float)


def stored_values(table: Table, name: str, first_row: int = 0) -> Array:
    """As `column_values`, but of any numeric type, and the table's own memory where that will do."""
    stem, index = locate(table, name)
    column = table.columns[stem]
    values, mask = np.asarray(column), np.ma.getmask(column)
    if index is not None:
        values, mask = values[:, index], mask[:, index] if mask.ndim else mask
    if values.dtype.kind not in "biuf":
        return _from_text(np.where(mask, "", values.astype(str)), name, first_row)
    return np.where(mask, np.nan, values) if mask.any() else values


def _from_text(text: Array, name: str, first_row: int) -> Array:
    def number(cell: Any) -> float:
        word = cell.strip().lower()
        try:
            return _WORDS[word] if word in _WORDS else float(re.sub(r"(?<=\d)d", "e", word.replace("\u2212", "-")))
        except ValueError:
            remedy = "write an upper limit as a number with a negative error" if word[0] in "<>" else "mend or blank it"
            row = first_row + int(np.argmax(text == cell)) + 1
            raise AGNBoostError(f"{str(cell)!r} in row {row:,} of {name!r} is not a number: {remedy}") from None

    distinct, places = np.unique(text, return_inverse=True)
    return np.array([number(cell) for cell in distinct], float)[places]


def flagged_limits(table: Table, name: str, is_magnitude: bool) -> Array:
    """Where a column of flags is set. One that holds the limits themselves, or depths, flags nothing."""
    column = table.columns[name]
    if column.dtype.kind not in "biuf":
        text = np.strings.lower(np.strings.strip(np.asarray(column).astype(str)))
        marks = ["1", "1.0", "t", "true", "y", "yes", ">" if is_magnitude else "<"]
        return np.isin(text, marks) & ~np.ma.getmaskarray(column)
    values = stored_values(table, name)
    return (values == 1) & np.isin(values[values > 0], range(10)).all()


def is_sentinel(values: Array) -> Array:
    found = values < -98
    if found.any():
        low = values[found]
        nearest = SENTINELS[::-1][np.searchsorted(SENTINELS[::-1], low * (1 + 1e-6)).clip(max=len(SENTINELS) - 1)]
        found[found] = np.abs(low / nearest - 1) < 1e-6  # float32 holds -99.99 to 1e-7
    return found


def from_flux(value: Array, error: Array, mjy: float, error_mjy: float) -> tuple[Array, Array]:
    """Flux and error in mJy, with a NaN flux for a sentinel that its error cannot explain."""
    flux = value * mjy
    error_in_mjy = error * error_mjy
    if (suspect := is_sentinel(value)).any():
        flux[suspect & ((flux < -SENTINEL_SIGMA * error_in_mjy) | (error == -value))] = np.nan
    return flux, error_in_mjy


def from_magnitude(magnitude: Array, error: Array, mjy: float) -> tuple[Array, Array]:
    """Flux and error in mJy. The error keeps its sign, which marks a limit."""
    real = (magnitude > 0) & (magnitude < LARGEST_MAGNITUDE) & (error < LARGEST_MAGNITUDE)
    flux = np.where(real, mjy * np.exp(magnitude / -MAGNITUDE_PER_RELATIVE_ERROR), np.nan)
    return flux, flux * error / MAGNITUDE_PER_RELATIVE_ERROR


def error_from_snr(flux: Array, snr: Array) -> Array:
    """NaN where the ratio is a sentinel, is zero, or has not the flux's sign."""
    error = flux / snr
    return np.where((error > 0) & ~is_sentinel(snr), error, np.nan)


def classify(flux: Array, error: Array, has_error: Array, limit_sigma: float) -> tuple[Array, Array, Array]:
    """Flux, error and state as `Photometry` holds them. A band without errors comes with errors of zero."""
    positive, noisy = flux > 0, error > SMALLEST_ERROR_MJY
    limit = positive & (error < 0)
    seen = (np.abs(flux) < LARGEST_MJY) & (limit | ((error < LARGEST_MJY) & (positive | noisy | ~has_error)))
    limit &= seen
    state = seen.astype(np.int8)
    error = np.where(noisy & seen, error, np.nan)
    if limit.any():
        state[limit], error[limit] = LIMIT, flux[limit] / limit_sigma
    return np.where(seen, flux, np.nan), error, state
