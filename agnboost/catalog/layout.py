"""Which columns are which bands, and the catalogue that a table gives when it is read that way."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from astropy.table import Column, Table

from agnboost.catalog import cells
from agnboost.catalog.units import Unit, median_magnitude, spelling
from agnboost.errors import AGNBoostError
from agnboost.photometry import LIMIT, Array, Photometry
from cigale_mocks.bands import is_cigale_name, short_name

IMPUTED, FORMER_LIMIT = "_imputed", "_limit"
_IS_LIMIT = -np.inf  # stands in for the error, or the signal-to-noise, of a cell that another column marks
_BLOCK_ROWS = 4096  # a block of every band stays in the cache


class BandColumns(NamedTuple):
    """One band's columns. `flux` holds magnitudes if its unit does; `error` holds signal-to-noise if `is_snr`."""

    band: str
    flux: str
    error: str | None
    unit: Unit
    error_unit: Unit
    is_snr: bool = False
    limit_flags: tuple[str, ...] = ()

    def to_mjy(self, value: Array, spread: Array) -> tuple[Array, Array]:
        """Flux and error from this band's two columns."""
        error = np.zeros_like(value) if self.is_snr else spread
        if self.unit.is_magnitude:
            flux, error = cells.from_magnitude(value, error, self.unit.mjy)
        else:
            flux, error = cells.from_flux(value, error, self.unit.mjy, self.error_unit.mjy)
        return flux, np.where(spread == _IS_LIMIT, -1, cells.error_from_snr(flux, spread)) if self.is_snr else error

    def from_mjy(self, flux: Array, error: Array) -> tuple[Array, Array]:
        """What this band's two columns would hold."""
        if self.unit.is_magnitude:
            value, spread = -2.5 * np.log10(flux / self.unit.mjy), cells.MAGNITUDE_PER_RELATIVE_ERROR * error / flux
        else:
            value, spread = flux / self.unit.mjy, error / self.error_unit.mjy
        return value, flux / error if self.is_snr else spread


@dataclass(frozen=True)
class Layout:
    """How to read a table, or each chunk of one. Bands run from blue to red; `notes` say what was left out."""

    columns: tuple[BandColumns, ...]
    id: str | None = None
    ra: str | None = None
    dec: str | None = None
    limit_sigma: float = 3.0
    notes: tuple[str, ...] = ()

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(band.band for band in self.columns)

    @property
    def names(self) -> set[str]:
        """Every column that `read` may look at."""
        fluxes = {band.flux + ending for band in self.columns for ending in ("", IMPUTED, FORMER_LIMIT)}
        others = (name for band in self.columns for name in (band.error, *band.limit_flags))
        return fluxes | set(filter(None, (self.id, self.ra, self.dec, *others)))

    def __str__(self) -> str:
        return self.describe()

    def describe(self, photometry: Photometry | None = None) -> str:
        """A line for each band; with its median magnitude in `photometry`, by which a user can judge the unit."""
        rows = [["band", "column", "error", "unit", "median AB" * (photometry is not None)]]
        for index, band in enumerate(self.columns):
            error = f"{band.error} (S/N)" if band.is_snr else band.error or "none"
            median = "" if photometry is None else median_magnitude(photometry, index)
            rows.append(
                [short_name(band.band), band.flux, ", ".join([error, *band.limit_flags]), band.unit.name, median]
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        identifiers = (
            f"identifiers from {self.id!r}" if self.id else "no identifier column, so rows are numbered from 0"
        )
        return "\n".join([f"Reading {len(self.columns)} band{'s' * (len(self.columns) > 1)}; {identifiers}:", *lines])

    def read(self, table: Table, first_row: int = 0) -> "Catalog":
        """The catalogue in `table`, which starts at this row of its file."""
        shape = len(table), len(self.columns)
        flux, error, state = np.empty(shape), np.empty(shape), np.empty(shape, np.int8)
        has_error = np.array([[band.error is not None] for band in self.columns])
        stored = [self._stored(table, band, first_row) for band in self.columns]
        with np.errstate(all="ignore"):
            for start in range(0, len(table), _BLOCK_ROWS):
                rows = slice(start, start + _BLOCK_ROWS)
                pairs = [
                    band.to_mjy(value[rows].astype(float), spread[rows].astype(float))
                    for band, (value, spread) in zip(self.columns, stored, strict=True)
                ]
                fluxes, errors = (np.array(part) for part in zip(*pairs, strict=True))
                block = cells.classify(fluxes, errors, has_error, self.limit_sigma)
                flux[rows], error[rows], state[rows] = (part.T for part in block)
        photometry = Photometry(self.bands, flux, error, state)
        return Catalog(table, photometry, self, range(first_row, first_row + len(table)))

    @staticmethod
    def _stored(table: Table, band: BandColumns, first_row: int) -> tuple[Array, Array]:
        value = cells.stored_values(table, band.flux, first_row)
        spread = np.broadcast_to(0.0, len(table))
        if band.error is not None:
            spread = cells.stored_values(table, band.error, first_row)
        for name in band.limit_flags:
            flagged = cells.flagged_limits(table, name, band.unit.is_magnitude)
            spread = np.where(flagged & (value > 0), _IS_LIMIT, spread)
        if band.flux + IMPUTED not in table.columns:
            return value, spread
        # An imputed cell is read as what it was before: an upper limit, or not observed.
        imputed = _optional(table, band.flux + IMPUTED) > 0
        former = _optional(table, band.flux + FORMER_LIMIT)
        return np.where(imputed, former, value), np.where(imputed, _IS_LIMIT, spread)


@dataclass(frozen=True, eq=False)
class Catalog:
    """A table as it was given, and its photometry in mJy. `rows` are the rows' numbers in the input."""

    table: Table
    photometry: Photometry
    layout: Layout
    rows: range | Array

    def __len__(self) -> int:
        return len(self.photometry)

    def __repr__(self) -> str:
        return f"<Catalog of {len(self):,} sources in {', '.join(map(short_name, self.photometry.bands))}>"

    def __getitem__(self, rows: int | slice | Array) -> Self:
        """These rows; one row is still a catalogue."""
        chosen = rows if isinstance(rows, slice) else np.atleast_1d(np.arange(len(self))[rows])
        return type(self)(self.table[chosen], self.photometry[chosen], self.layout, self._numbers()[chosen])

    def _numbers(self) -> Array:
        return np.arange(self.rows.start, self.rows.stop) if isinstance(self.rows, range) else self.rows

    @cached_property
    def identity(self) -> Table:
        """`id` as in the input, or else the row's number; and `ra` and `dec` if they were given."""
        names = {"id": self.layout.id, "ra": self.layout.ra, "dec": self.layout.dec}
        columns = {ours: self.table.columns[theirs] for ours, theirs in names.items() if theirs is not None}
        if "id" not in columns:
            columns = {"id": Column(self._numbers(), description="Row of the input, from 0"), **columns}
        return Table(columns, copy=False)

    def find(self, identifier: object = None, row: int | None = None) -> int:
        """The place of one source, from its identifier or its row. A catalogue of one needs neither."""
        count = len(self)
        if identifier is None:
            if row is None and count != 1:
                raise AGNBoostError(f"the catalogue has {count:,} sources: choose one by its id or its row")
            if not -count <= (row or 0) < count:
                raise AGNBoostError(f"there is no row {row}: the catalogue has {count:,}, counted from 0")
            return int(row or 0) % count
        if row is not None:
            raise AGNBoostError("choose a source by its id or by its row, not both")
        column = self.identity["id"]
        text = np.asarray(column).astype(str)
        spellings = [str(identifier)] + [f"{identifier}.0"] * (column.dtype.kind == "f")
        matches = np.flatnonzero(np.isin(text, spellings) & ~np.ma.getmaskarray(column))
        if not len(matches):
            raise AGNBoostError(f"no source has the id {identifier}: the first ids are {cells.listed(list(text[:3]))}")
        if len(matches) > 1:
            rows = ", ".join(map(str, matches[:5]))
            raise AGNBoostError(f"{len(matches):,} sources have the id {identifier}: choose one by its row ({rows})")
        return int(matches[0])

    def column(self, name: str) -> Array:
        """Any column as float64, with NaN where it is masked or blank."""
        return cells.column_values(self.table, name)

    def filled(self, photometry: Photometry, imputed: Array) -> Table:
        """A copy of the table with these cells of `photometry` written into its own columns and units.

        `imputed` is a mask of the photometry's shape. Each of its bands that the table has gets a column
        `<flux column>_imputed`, and upper limits that were filled are kept in `<flux column>_limit`. The header
        states the units, so the copy reads back as the same photometry as the original. No other cell changes.
        """
        table = self.table.copy()
        for band, states in zip(self.layout.columns, self.photometry.state.T, strict=True):
            _state_unit(table, band.flux, band.unit)
            if band.error is not None and not band.is_snr:
                _state_unit(table, band.error, band.error_unit)
            if band.band not in photometry.bands:
                continue
            index = photometry.bands.index(band.band)
            rows, mark = imputed[:, index], band.flux + IMPUTED
            earlier = _optional(table, mark) > 0
            if (limits := rows & ~earlier & (states == LIMIT)).any():
                kept = np.where(limits, self.column(band.flux), _optional(table, band.flux + FORMER_LIMIT))
                unit = table[cells.locate(table, band.flux)[0]].unit
                table[band.flux + FORMER_LIMIT] = Column(
                    kept, unit=unit, description="The upper limit, before imputing"
                )
            with np.errstate(all="ignore"):
                values = band.from_mjy(photometry.flux[rows, index], photometry.error[rows, index])
            for name, value in zip((band.flux, band.error), values, strict=True):
                if name is not None and rows.any():
                    _write(table, name, rows, value)
            table[mark] = Column(rows | earlier, description=f"Whether {band.flux} was imputed, not measured")
        return table


def _optional(table: Table, name: str) -> Array:
    return cells.column_values(table, name) if name in table.columns else np.full(len(table), np.nan)


def _state_unit(table: Table, name: str, unit: Unit) -> None:
    """Unless the header, or CIGALE's convention, says so already."""
    column = table.columns[cells.locate(table, name)[0]]
    if spelling(str(column.unit or "mJy" * is_cigale_name(name.removesuffix("_err")))) != unit.name:
        column.unit = unit.header


def _write(table: Table, name: str, rows: Array, values: Array) -> None:
    stem, index = cells.locate(table, name)
    column = table.columns[stem]
    if column.dtype.kind in "biu":
        table[stem] = column.astype(float)
    elif column.dtype.kind != "f":
        table[stem] = Column(cells.column_values(table, stem), unit=column.unit, description=column.description)
    table[stem].format = None  # two decimals would round a small error to zero
    table[stem][rows if index is None else (rows, index)] = values
