"""Joining tables by identifier or by position on the sky."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from astropy import units as u
from astropy.table import Column, MaskedColumn, Table

from agnboost.catalog.cells import column_values, listed, missing_column
from agnboost.catalog.layout import FORMER_LIMIT, IMPUTED
from agnboost.catalog.names import conventional_column, parse_names, photometry_names
from agnboost.catalog.units import parse_unit
from agnboost.errors import AGNBoostError
from agnboost.photometry import Array
from agnboost.tables import iter_chunks, read_table, table_names

How = Literal["left", "inner", "outer"]
MAX_RADIUS_ARCSEC = 3600.0
STRANGERS_ARCSEC = 10.0  # the positions of one source in two catalogues do not typically lie farther apart


def join_catalogs(
    *sources: Any,
    by: str = "id",
    radius: float = 0.5,
    how: How = "left",
    units: Sequence[str | None] | None = None,
) -> Table:
    """The first table, in its order, with the columns of the others beside its rows.

    A source is a path, `"file.fits[HDU]"`, a Table or a DataFrame.

    - `by`: "id" for each table's identifier column, "sky", a column's name, or one name a table ("ID,NIRCAM_ID").
    - `radius`: for "sky", in arcsec. Each source gets its nearest match, and no match is used twice. A join by
      identifier is refused if its matches typically lie farther apart than both this and 10 arcsec.
    - `how`: keep every row of the first table ("left"), the matched ones ("inner"), or every source ("outer").
    - `units`: the unit of each table's photometry, to be written on its columns; None or "" leaves a table's alone.

    A column whose name is taken gets its table's number as a suffix: `ra_2`.
    """
    if not sources:
        raise AGNBoostError("give at least one table to join")
    if how not in ("left", "inner", "outer"):
        raise AGNBoostError(f"how must be left, inner or outer, not {how!r}")
    if not 0 < radius <= MAX_RADIUS_ARCSEC:
        raise AGNBoostError(f"the radius must lie between 0 and {MAX_RADIUS_ARCSEC:g} arcsec, not {radius}")
    keys = _one_each([key.strip() for key in by.split(",")], len(sources), "--by")
    tables = [
        _with_unit(read_table(*photometry_source(*split_hdu(source))), unit)
        for source, unit in zip(sources, _one_each(units or [None], len(sources), "--unit"), strict=True)
    ]
    for number, (source, table) in enumerate(zip(sources, tables, strict=True), start=1):
        if "sky" in keys and len(tables) > 1 and not _has_positions(table):
            name = source if isinstance(source, str | os.PathLike) else f"table {number}"
            raise AGNBoostError(f"a join by sky needs ra and dec columns; {name} has only {listed(table.colnames)}")
    joined = tables[0]
    for number, (table, key) in enumerate(zip(tables[1:], keys[1:], strict=True), start=2):
        joined = _join(joined, table, (keys[0], key), str(number), how, radius)
    return joined


def split_hdu(source: Any) -> tuple[Any, str | None]:
    """`"file.fits[MIRI]"` as the file and the table's name."""
    named = re.fullmatch(r"(.+)\[(.+)\]", source) if isinstance(source, str) else None
    return (named[1], named[2]) if named and not Path(source).exists() else (source, None)


def photometry_source(
    source: Any, hdu: int | str | None = None, bands: Sequence[str] | None = None
) -> tuple[Any, int | str | None]:
    """What to give `read_table`: the file and its one table of photometry, or its several joined by identifier."""
    if not isinstance(source, str | os.PathLike):
        return source, None
    if hdu is None:
        names = table_names(source)
        chosen = _with_photometry(source, names, tuple(bands or ())) if len(names) > 1 else names
    else:
        chosen = [name.strip() for name in str(hdu).split(",")]
    if len(chosen) < 2:
        return source, chosen[0] if chosen else None
    joined = read_table(source, chosen[0])
    try:
        for name in chosen[1:]:
            joined = _join(joined, read_table(source, name), ("id", "id"), name, "outer")
    except AGNBoostError as error:
        raise AGNBoostError(
            f"cannot join the tables {listed(chosen)} of {source} (--hdu reads one): {error}"
        ) from error
    return joined, None


def _with_photometry(path: Any, names: list[str], bands: tuple[str, ...]) -> list[str]:
    """The tables that hold fluxes, and one with positions if they have none."""
    columns = {name: next(iter_chunks(path, name, rows=1).tables).colnames for name in names}
    chosen = [
        name
        for name in names
        if any(found.role == "value" and found.says_photometry for found in parse_names(columns[name], bands))
    ]
    placed = [name for name in names if all(conventional_column(columns[name], key) for key in ("id", "ra", "dec"))]
    return chosen + placed[:1] if chosen and not set(chosen) & set(placed) else chosen


def _one_each(values: Sequence[Any], count: int, option: str) -> list[Any]:
    if len(values) not in (1, count):
        raise AGNBoostError(f"{option} has {len(values)} values for {count} tables: give one, or one for each")
    return list(values) * (count // len(values))


def _with_unit(table: Table, text: str | None) -> Table:
    if not text:
        return table
    table = table.copy(copy_data=False)
    for name in photometry_names(table.colnames):
        unit = parse_unit(text, name.band)
        if name.form in (None, "magnitude" if unit.is_magnitude else "flux"):
            table[name.column].unit = unit.header
    return table


def _join(left: Table, right: Table, keys: tuple[str, str], label: str, how: How, radius: float = 0.5) -> Table:
    """`shared` pairs the columns that say who a source is: a row of the right table alone fills the left's."""
    separation = None
    shared = {
        ours: theirs
        for what in ("ra", "dec")
        if (ours := conventional_column(left.colnames, what)) and (theirs := conventional_column(right.colnames, what))
        if left[ours].unit == right[theirs].unit and left[ours].dtype.kind == right[theirs].dtype.kind
    }
    if "sky" in keys:
        match, separation = _match_sky(left, right, radius)
        key, advice = None, f"within {radius:g} arcsec: check the positions, or raise --radius"
    else:
        own_key, key = _key_column(left, keys[0]), _key_column(right, keys[1])
        shared[own_key] = key
        match, advice = _match_ids(left[own_key], right[key]), f"by {own_key!r}: name other columns, or sky, with --by"
        if (apart := _typical_separation(left, right, match)) > max(radius, STRANGERS_ARCSEC):
            raise AGNBoostError(
                f"the sources of table {label} that match by {own_key!r} typically lie {apart:,.0f} arcsec away, so "
                "the identifiers are not the same ones: join with --by sky, or raise --radius if they are"
            )
    matched = int((match >= 0).sum())
    if not matched and len(left) and len(right) and how != "outer":
        raise AGNBoostError(f"no source of table {label} matches {advice}")
    logging.getLogger("agnboost").info(
        f"Table {label}: {matched:,} of {len(left):,} sources matched among {len(right):,}"
    )

    own = np.flatnonzero(match >= 0) if how == "inner" else np.arange(len(left))
    alone = np.setdiff1d(np.arange(len(right)), match) if how == "outer" else np.empty(0, int)
    left_rows, right_rows = np.concatenate([own, np.full(len(alone), -1)]), np.concatenate([match[own], alone])
    columns = {name: _take(column, left_rows) for name, column in left.columns.items()}
    for ours, theirs in shared.items() if len(alone) else ():
        values = _comparable(left[ours][own], right[theirs][alone])
        mask = np.concatenate([np.ma.getmaskarray(left[ours])[own], np.ma.getmaskarray(right[theirs])[alone]])
        columns[ours] = MaskedColumn(np.concatenate(values), mask=mask, unit=left[ours].unit)
    for name, column in right.columns.items():
        stem = name.removesuffix(IMPUTED).removesuffix(FORMER_LIMIT)  # a mark follows its column
        if name != key:
            columns[_free_name(stem, label, left, right) + name[len(stem) :]] = _take(column, right_rows)
    if separation is not None:
        column = Column(separation, unit="arcsec", description=f"Distance to the match in table {label}")
        name = _free_name(f"separation_{label}", label, left, right)
        columns[name] = _take(column, np.where(right_rows >= 0, left_rows, -1))
    return Table(columns, meta=left.meta, copy=False)


def _free_name(name: str, label: str, left: Table, right: Table) -> str:
    """FITS does not tell `ra` from `RA`."""
    taken, other = {column.lower() for column in left.colnames}, {column.lower() for column in right.colnames}
    free = name
    while free.lower() in taken or (free != name and free.lower() in other):
        free += f"_{label}"
    return free


def _take(column: Column, rows: Array) -> Column:
    """These rows, masked where the row is -1."""
    if (rows >= 0).all():
        return column[rows]
    blank = np.zeros((1, *column.shape[1:]), column.dtype)
    values = np.concatenate([np.asarray(column), blank])[rows]
    mask = np.concatenate([np.ma.getmaskarray(column), np.ones(blank.shape, bool)])[rows]
    return MaskedColumn(values, mask=mask, unit=column.unit, description=column.description)


def _key_column(table: Table, key: str) -> str:
    name = conventional_column(table.colnames, "id") if key == "id" else key
    if name is None:
        raise AGNBoostError(f"no identifier among the columns {listed(table.colnames)}: name one, or sky, with --by")
    if name not in table.columns or table[name].ndim != 1:
        raise missing_column(name, [other for other in table.colnames if other != name])
    return name


def _comparable(*columns: Column) -> list[Array]:
    """Of one type. Mixed types become text, since numpy would round 64-bit integers to floats."""
    arrays = [np.asarray(column) for column in columns]
    if len({array.dtype.kind for array in arrays}) == 1 and arrays[0].dtype.kind in "iuf":
        return arrays

    def text(array: Array) -> Array:
        if array.dtype.kind != "f":
            return np.strings.strip(array.astype(str))
        whole = (np.abs(array) < 2**63) & (array == np.round(array))
        return np.where(whole, np.where(whole, array, 0).astype(np.int64).astype(str), array.astype(str))

    return [text(array) for array in arrays]


def _match_ids(left: Column, right: Column) -> Array:
    """The row of `right` for each row of `left`, or -1. A blank identifier matches nothing."""
    ours, theirs = _comparable(left, right)
    if np.array_equal(ours, theirs) and not (np.ma.is_masked(left) or np.ma.is_masked(right)):
        return np.arange(len(ours))  # tables of one catalogue, row for row, even if identifiers repeat

    def named(column: Column, values: Array) -> Array:
        blank = np.isin(values, ("", "nan")) if values.dtype.kind == "U" else np.isnan(values)
        return ~(blank | np.ma.getmaskarray(column))

    rows = np.flatnonzero(named(right, theirs))
    distinct, first, counts = np.unique(theirs[rows], return_index=True, return_counts=True)
    if not len(distinct):
        return np.full(len(ours), -1)
    place = np.searchsorted(distinct, ours).clip(max=len(distinct) - 1)
    found = named(left, ours) & (distinct[place] == ours)
    if len(repeated := np.unique(ours[found & (counts[place] > 1)])):
        raise AGNBoostError(
            f"{len(repeated):,} identifiers, such as {repeated[0]}, repeat in {right.name!r} of the later table: "
            "remove the repeats, or join with --by sky"
        )
    return np.where(found, rows[first][place], -1)


def _has_positions(table: Table) -> bool:
    return all(conventional_column(table.colnames, what) for what in ("ra", "dec"))


def _typical_separation(left: Table, right: Table, match: Array) -> float:
    """The median distance in arcsec of a sample of the matches; 0 if positions are lacking or unreadable."""
    if not (_has_positions(left) and _has_positions(right)):
        return 0.0
    from astropy.coordinates import angular_separation

    rows = np.flatnonzero(match >= 0)
    rows = rows[:: max(1, len(rows) // 500)]
    try:
        places = np.array([_degrees(t, what) for t in (left[rows], right[match[rows]]) for what in ("ra", "dec")])
    except AGNBoostError:
        return 0.0
    places = places[:, np.isfinite(places).all(axis=0) & (np.abs(places[1::2]) <= 90).all(axis=0)]
    return float(3600 * np.degrees(np.median(angular_separation(*np.radians(places))))) if places.size else 0.0


def _degrees(table: Table, what: str) -> Array:
    """A coordinate from numbers (degrees, unless they have a unit) or from sexagesimal text."""
    from astropy.coordinates import Angle

    name = conventional_column(table.colnames, what) or what
    column = table[name]
    try:
        if column.dtype.kind == "U" and any(re.search(r"\d[:hd ]+\d", cell) for cell in np.ma.compressed(column)[:20]):
            text = np.ma.filled(column, "")
            degrees = np.full(len(table), np.nan)
            degrees[text != ""] = Angle(np.asarray(text[text != ""]), u.hourangle if what == "ra" else u.deg).deg
            return degrees
        stated = column.unit is not None and not re.fullmatch(r"(deg(rees?)?)?", str(column.unit).lower())
        return column_values(table, name) * (column.unit.to(u.deg) if stated else 1)
    except ValueError as error:
        raise AGNBoostError(f"cannot read {name!r} as an angle: {error}") from error


def _match_sky(left: Table, right: Table, radius: float) -> tuple[Array, Array]:
    """The row of `right` for each row of `left`, or -1, and its distance in arcsec."""
    from astropy.coordinates import SkyCoord

    def placed(table: Table) -> tuple[Array, SkyCoord]:
        ra, dec = _degrees(table, "ra"), _degrees(table, "dec")
        rows = np.flatnonzero(np.isfinite(ra) & (np.abs(dec) <= 90))
        return rows, SkyCoord(ra[rows], dec[rows], unit="deg")

    (ours, here), (theirs, there) = placed(left), placed(right)
    match, separation = np.full(len(left), -1), np.full(len(left), np.nan)
    if len(ours) and len(theirs):
        nearest, distance, _ = here.match_to_catalog_sky(there)
        order = np.argsort(distance.arcsec, kind="stable")
        closest = order[np.unique(nearest[order], return_index=True)[1]]  # of the sources that share a neighbour
        closest = closest[distance.arcsec[closest] <= radius]
        match[ours[closest]], separation[ours[closest]] = theirs[nearest[closest]], distance.arcsec[closest]
    return match, separation
