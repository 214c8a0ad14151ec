"""Writing a table of photometry so that it reads back in the right units."""

import logging
from collections.abc import Sequence
from pathlib import Path

from astropy.table import Table

from agnboost.catalog.cells import listed
from agnboost.catalog.layout import FORMER_LIMIT, IMPUTED
from agnboost.catalog.names import photometry_names
from agnboost.catalog.units import spelling
from agnboost.errors import AGNBoostError
from agnboost.files import PathLike
from agnboost.tables import write_table

_NAMEABLE = ("Jy", "mJy", "uJy", "nJy", "AB", "vega")


def write_catalog(table: Table, path: PathLike, bands: Sequence[str] = ()) -> None:
    """`write_table`; but CSV has no units, so they go into the names where one `--unit` could not restore them.

    `bands` are those of a model, which may have filters of its own.
    """
    if Path(path).name.lower().endswith((".csv", ".csv.gz")) and (names := _names_with_units(table, tuple(bands))):
        table = table.copy(copy_data=False)
        table.rename_columns(list(names), list(names.values()))
        logging.getLogger("agnboost").info(f"CSV has no units, so the names say them: {listed([*names.values()], 3)}")
    write_table(table, path)


def _names_with_units(table: Table, bands: tuple[str, ...]) -> dict[str, str]:
    """The new names. There are none if all the photometry is in one unit, and no name implies another."""
    columns = {name.column: name for name in photometry_names(table.colnames, bands)}
    implied = {column: spelling(name.unit or "mJy" * name.cigale) for column, name in columns.items()}
    units = {column: spelling(str(table[column].unit or implied[column])) for column in columns}
    units = {column: unit for column, unit in units.items() if unit != "mag"}  # of an error, or of no stated system
    stated = {columns[column].band for column, unit in units.items() if unit}
    units = {column: unit for column, unit in units.items() if unit or columns[column].band not in stated}
    lost = {column: unit for column, unit in units.items() if unit != implied[column]}
    if len(set(units.values())) < 2 and not any(implied[column] for column in lost):
        return {}
    names: dict[str, str] = {}
    for column, unit in lost.items():
        if unit not in _NAMEABLE or columns[column].unit or f"{column}_{unit}" in table.columns:
            raise AGNBoostError(f"a CSV file cannot say that {column} is in {unit}: end the output in .ecsv or .fits")
        marks = [mark for mark in ("", IMPUTED, FORMER_LIMIT) if column + mark in table.columns]
        names |= {column + mark: f"{column}_{unit}{mark}" for mark in marks}
    return names
