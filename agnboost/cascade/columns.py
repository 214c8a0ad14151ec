"""Finding and reading a table's magnitudes, labels and identifiers."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from astropy.table import Table

from agnboost.catalog import Catalog, Layout, column_values
from agnboost.catalog.cells import LARGEST_MAGNITUDE, is_sentinel, listed, missing_column
from agnboost.catalog.names import conventional_column, identifier_column
from agnboost.errors import AGNBoostError
from agnboost.photometry import Array, Photometry
from cigale_mocks.bands import canonical_name, pivot_um

LABELS = ("is_agn", "radio_detected", "redshift")
MAX_BANDS = 40
MAX_REDSHIFT = 15.0

_MAGNITUDE = re.compile(
    r"(?i)(?:psf|c?model|petro|fiber)?mag_(\w+)|(\w+?)_?(?:(?:mean)?(?:psf|kron|ap)?mag|mpro(?:_?pm)?)"
)
_NOT_APPARENT = re.compile(r"(?i)^(?:[efnqrl]|d)_(?!mag$)|err|sig|unc|abs|lim|flag|ivar|snr|_e$")
# Surveys name these bands by a letter alone, and differ too little in them to change their order or a colour cut.
_BY_LETTER = {
    "u": "sdss.u",
    **{letter: f"panstarrs.{letter}" for letter in "grizy"},
    **{letter.lower(): f"2mass.{letter}" for letter in ("J", "H", "Ks")},
    "k": "2mass.Ks",
}


def band_label(column: str) -> str:
    """`W1` for `W1mag` or `W1mproPM`, and `g` for `gmag`, `mag_g` or `gMeanPSFMag`."""
    match = _MAGNITUDE.fullmatch(column)
    return match[1] or match[2] if match else column


def known_band(column: str) -> str | None:
    """The canonical name of the band in this column, if it is a common one."""
    label = band_label(column)
    return _BY_LETTER.get(label.lower()) or canonical_name(label)


def find_bands(table: Table, chosen: Sequence[str] | None = None) -> tuple[str, ...]:
    """The magnitude columns that hold a measurement, from blue to red; those of unknown bands come last, by name."""
    if chosen is None:
        chosen = [
            name
            for name, column in table.columns.items()
            if _MAGNITUDE.fullmatch(name) and not _NOT_APPARENT.search(name) and column.ndim == 1
        ]
    names = sorted(set(chosen), key=lambda name: (pivot_um(known_band(name) or "") or np.inf, name))
    if len(names) > MAX_BANDS:
        raise AGNBoostError(f"there are {len(names)} magnitude columns; the limit is {MAX_BANDS}: choose with --bands")
    measured = [name for name in names if not np.isnan(_magnitudes(table, name)).all()]
    if not measured:
        raise AGNBoostError(
            f"no column holds magnitudes among {listed(table.colnames)}: "
            "name them like gmag, mag_g or W1mproPM, or list them with --bands"
        )
    if empty := [name for name in names if name not in measured]:
        logging.getLogger("agnboost").warning("Leaving out %s: no row has a measurement", listed(empty))
    return tuple(measured)


def _magnitudes(table: Table, name: str, first_row: int = 0) -> Array:
    values = column_values(table, name, first_row)
    return np.where((values > 0) & (values < LARGEST_MAGNITUDE), values, np.nan)


def read_inputs(table: Table, bands: Sequence[str], flags: Sequence[str] = (), first_row: int = 0) -> Array:
    """A column for each band, with NaN in the gaps; then one for each flag, which is 0 unless it is set."""
    if lacking := [name for name in (*bands, *flags) if name.partition("[")[0] not in table.columns]:
        raise AGNBoostError(
            f"the model needs {listed(lacking)}, which the table lacks: rename its columns, or train without "
            f"{'them' if len(lacking) > 1 else 'it'} (its columns are {listed(table.colnames)})"
        )
    columns = [_magnitudes(table, name, first_row) for name in bands]
    columns += [_yes_or_no(table, name, first_row) == 1 for name in flags]
    return np.column_stack(columns).astype(np.float32)


def _yes_or_no(table: Table, name: str, first_row: int = 0) -> Array:
    """1, 0, or NaN for a blank or a negative number."""
    values = column_values(table, name, first_row)
    values[values < 0] = np.nan
    if len(odd := values[(values > 0) & (values != 1)]):
        raise AGNBoostError(
            f"the column {name!r} must hold 1, 0, or a blank where it is not known, "
            f"but {len(odd):,} rows hold other values, such as {odd[0]:g}"
        )
    return values


def has_label(table: Table, label: str, name: str) -> bool:
    """`name` is a column, or for a yes-or-no label a column and the classes that mean yes: `class:QSO+AGN`."""
    return name in table.columns or (label != "redshift" and name.partition(":")[0] in table.columns)


def label_columns(table: Table, chosen: Mapping[str, str] | None = None) -> dict[str, str]:
    """The column of each label that the table has: the chosen one, or else the one with the label's own name."""
    for label, name in (chosen or {}).items():
        if label not in LABELS:
            raise AGNBoostError(f"unknown label {label!r}: choose from {', '.join(LABELS)}")
        if not has_label(table, label, name):
            raise missing_column(name, table.colnames)
    return {name.lower(): name for name in table.colnames if name.lower() in LABELS} | dict(chosen or {})


def read_labels(table: Table, columns: Mapping[str, str]) -> dict[str, Array]:
    """Each of the three labels, with NaN in unlabelled rows. A table without `is_agn` is a table of AGN."""
    labels = {name: np.full(len(table), 1.0 if name == "is_agn" else np.nan) for name in LABELS}
    for label, name in columns.items():
        labels[label] = _redshifts(table, name) if label == "redshift" else _classes(table, label, name)
    return labels


def _classes(table: Table, label: str, name: str) -> Array:
    """As `_yes_or_no`; or for `class:QSO+AGN`, whether the column `class` holds one of these, with NaN for a blank."""
    column, _, chosen = (name, "", "") if name in table.columns else name.partition(":")
    if not chosen and table[column].dtype.kind in "biuf":
        return _yes_or_no(table, column)
    text = np.strings.upper(np.strings.strip(np.asarray(table[column]).astype(str)))
    blank = np.ma.getmaskarray(table[column]) | np.isin(text, ("", "NAN", "NONE"))
    present, wanted = np.unique(text[~blank]).tolist(), [word.strip() for word in chosen.upper().split("+")]
    if not chosen:
        with suppress(AGNBoostError):
            return _yes_or_no(table, column)
    if not set(wanted) <= set(present):
        raise AGNBoostError(
            f"the column {column!r} holds {listed(present)}: a label is 1, 0 or blank, unless you name those of its "
            f"classes that mean yes, as in --label {label}={column}:{present[-1] if present else 'QSO'}"
        )
    return np.where(blank, np.nan, np.isin(text, wanted))


def _redshifts(table: Table, name: str) -> Array:
    values = column_values(table, name)
    usable = (values > 0) & (values <= MAX_REDSHIFT)
    if odd := int((~usable & ~np.isnan(values) & ~is_sentinel(values)).sum()):
        logging.getLogger("agnboost").info(
            "Taking %s of %r as unlabelled: a redshift must be above 0 and at most %g",
            f"{odd:,} row{'s' * (odd > 1)}",
            name,
            MAX_REDSHIFT,
        )
    return np.where(usable, values, np.nan)


def identity(table: Table, first_row: int = 0) -> Table:
    """`id`, and `ra` and `dec` if given, as for any other catalogue."""
    names = [name for name, column in table.columns.items() if column.ndim == 1]
    name, ra, dec = identifier_column(names), conventional_column(names, "ra"), conventional_column(names, "dec")
    layout = Layout((), name, ra, dec) if ra and dec else Layout((), name)
    nothing = Photometry.measured((), np.empty((len(table), 0)))
    return Catalog(table, nothing, layout, range(first_row, first_row + len(table))).identity
