"""Reading a catalogue."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from astropy.table import Table

from agnboost.catalog.column_map import load_column_map
from agnboost.catalog.join import photometry_source
from agnboost.catalog.layout import Catalog, Layout
from agnboost.catalog.matching import Field, Wishes, match_columns
from agnboost.catalog.names import parse_names
from agnboost.catalog.units import check_units
from agnboost.errors import AGNBoostError
from agnboost.files import PathLike
from agnboost.tables import CHUNK_ROWS, iter_chunks, read_table, text_header
from cigale_mocks.bands import canonical_name

LIMIT_SIGMA = 3.0
SAMPLE_ROWS = 2000  # enough to know the typical source


def read_catalog(
    source: Any,
    *,
    unit: str | None = None,
    columns: Mapping[str, Any] | PathLike | None = None,
    aperture: str | None = None,
    limit_sigma: float = LIMIT_SIGMA,
    trust_unit: bool = False,
    hdu: int | str | None = None,
    bands: Sequence[str] | None = None,
    quiet: bool = False,
) -> Catalog:
    """The photometry in a path, an astropy Table or a DataFrame. A `Catalog` is returned as it is.

    - `unit`: "Jy", "mJy", "uJy", "nJy", "AB" or "vega". It overrides the columns' own.
    - `columns`: a column map, as a dict or the path of a TOML file.
    - `aperture`: which photometry to take where a band has several, such as "KRON"; a list is in order of preference.
    - `limit_sigma`: the significance of the upper limits.
    - `trust_unit`: accept a unit that makes the typical source absurdly bright or faint.
    - `hdu`: the table of the file to read, or several to join by identifier ("KRON,MIRI"). By default, all
      that hold photometry.
    - `bands`: the bands that are wanted, such as a model's. Their names are recognised verbatim, and trouble in
      any other band is a warning, not an error.
    - `quiet`: do not log which columns were taken. Warnings are still given.
    """
    if isinstance(source, Catalog):
        refuse_reading_options(
            "a Catalog has been read already",
            unit=unit,
            columns=columns,
            aperture=aperture,
            hdu=hdu,
            limit_sigma=limit_sigma,
        )
        own = tuple(band for band in bands or () if band not in source.photometry.bands and not canonical_name(band))
        if own and (missed := {name.band for name in parse_names(source.table.colnames, own)} & set(own)):
            raise AGNBoostError(
                f"the Catalog was read without the model's own band {min(missed)}: give the model the file or table "
                "itself, or use read_catalog(..., bands=model.bands)"
            )
        return source
    table = read_table(*photometry_source(source, hdu, bands))
    return _judged(_layout(table, unit, columns, aperture, limit_sigma, bands).read(table), bands, trust_unit, quiet)


def refuse_reading_options(reason: str, *, limit_sigma: float = LIMIT_SIGMA, **options: Any) -> None:
    """For input to which the options of `read_catalog` would make no difference."""
    given = [name for name, value in options.items() if value] + ["limit_sigma"] * (limit_sigma != LIMIT_SIGMA)
    if given:
        raise AGNBoostError(f"{reason}, so the option {given[0]} does not apply")


def _layout(
    table: Table,
    unit: str | None = None,
    columns: Mapping[str, Any] | PathLike | None = None,
    aperture: str | None = None,
    limit_sigma: float = LIMIT_SIGMA,
    bands: Sequence[str] | None = None,
) -> Layout:
    if not (isinstance(limit_sigma, int | float | np.number) and 0 < limit_sigma < math.inf):
        raise AGNBoostError(f"--limit-sigma must be a positive number, not {limit_sigma!r}")
    wanted = None if bands is None else tuple(bands)
    fields = tuple(
        Field(name, str(column.unit or "") or None, column.shape[1:]) for name, column in table.columns.items()
    )
    wishes = Wishes(None if unit is None else str(unit), load_column_map(columns), aperture, wanted, float(limit_sigma))
    return match_columns(fields, wishes)


def _judged(catalog: Catalog, wanted: Sequence[str] | None, trust_unit: bool, quiet: bool) -> Catalog:
    """The catalogue, once its units have been checked and the user has been told how it was read."""
    layout, sample = catalog.layout, catalog.photometry[:: max(1, len(catalog) // SAMPLE_ROWS)]
    if not trust_unit:
        judged = [band for band in layout.columns if wanted is None or band.band in wanted]
        check_units(sample.select([band.band for band in judged]), [band.unit for band in judged])
    log = logging.getLogger("agnboost")
    if not quiet and log.isEnabledFor(logging.INFO):
        log.info("%s", layout.describe(sample))
    for note in layout.notes:
        log.warning("%s", note)
    _warn_of_blank_errors(catalog)
    return catalog


def _warn_of_blank_errors(catalog: Catalog) -> None:
    """A band whose error column is empty would otherwise vanish without a word."""
    for band, states in zip(catalog.layout.columns, catalog.photometry.state.T, strict=True):
        if (
            not states.any()
            and band.error
            and np.isnan(catalog.column(band.error)).all()
            and (catalog.column(band.flux) > 0).any()
        ):
            logging.getLogger("agnboost").warning(
                f"{band.error} is blank, so {band.flux} counts as not observed: remove {band.error} to use it"
            )


def catalog_chunks(
    source: Any,
    *,
    rows: int = CHUNK_ROWS,
    also: Sequence[str] | None = None,
    hdu: int | str | None = None,
    trust_unit: bool = False,
    quiet: bool = False,
    **options: Any,
) -> tuple[int, Iterator[Catalog]]:
    """The number of sources, and the catalogue in chunks. Several HDUs are joined in memory; one is streamed.

    `also` lists the columns that are needed besides the photometry and the identity. The rest may then be left out.
    """
    if isinstance(source, Catalog):
        read_catalog(source, hdu=hdu, **options)
        return len(source), (source[start : start + rows] for start in range(0, max(len(source), 1), rows))
    source, hdu = photometry_source(source, hdu, options.get("bands"))
    header, needed = None if also is None else text_header(source), None
    if header is not None and set(also or ()) <= set(header.colnames):
        needed = _layout(header, **options).names.union(also or ())
    total, tables = iter_chunks(source, hdu, rows=rows, columns=needed)

    def catalogs() -> Iterator[Catalog]:
        table = next(tables)
        layout, done = _layout(table if header is None else header, **options), len(table)
        yield _judged(layout.read(table), options.get("bands"), trust_unit, quiet)
        for table in tables:
            yield layout.read(table, done)
            done += len(table)

    return total, catalogs()
