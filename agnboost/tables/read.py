"""A path, an astropy Table or a DataFrame, as an astropy Table. A file's format is told by its contents."""

import os
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.exceptions import AstropyWarning

from agnboost.errors import AGNBoostError
from agnboost.files import PathLike
from agnboost.tables.chunks import CHUNK_ROWS, Chunks, check_columns, open_bytes, split

_SIGNATURES = {
    "fits": rb"SIMPLE  =",
    "parquet": rb"PAR1",
    "hdf5": rb"\x89HDF",
    "ecsv": rb"(\xef\xbb\xbf)?\s*# ?%ECSV",
    "votable": rb"(\xef\xbb\xbf)?\s*<(?s:.*)VOTABLE",
    "ascii.cds": rb"(?s:.*)\nByte-by-byte Description",
    "ascii.ipac": rb"(\\.*\n)*\|.*\|\s*\n\|",
    "ascii.sextractor": rb"# +1 +[A-Z_]+\b.*\n# +\d+ +[A-Z_]+\b",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "binary": rb"[^\0\n]*\0",
    "text": rb"",
}
_CONTAINERS = ("fits", "hdf5", "votable")  # formats that may hold several tables
_DELIMITED = ("text", "ecsv")  # formats in which each column that is read costs much time
_REFUSALS = {
    "workbook": "it is a spreadsheet's workbook or a zip archive: save it as CSV, or unpack it",
    "utf-16": "it is UTF-16 text: save it as CSV in UTF-8",
    "binary": "it is not FITS, ECSV, CSV, a text table, VOTable, Parquet or HDF5",
}


def read_table(source: Any, hdu: int | str | None = None) -> Table:
    """The whole table. Columns are plain or masked, and text is `str`; the caller's own table is not changed.

    `hdu` is the name or the number of a table in a FITS, HDF5 or VOTable file; the default is the first.
    """
    (table,) = iter_chunks(source, hdu, rows=None).tables
    return table


def read_tables(path: PathLike) -> dict[str, Table]:
    """Every table of a file, under the names that `hdu` takes."""
    return {name: read_table(path, name) for name in table_names(path)}


def table_names(path: PathLike) -> list[str]:
    """The names of a file's tables, in order. A table without a name goes by its number."""
    with _reading(path):
        file = Path(path).expanduser()
        return list(_places(file, _format(file)))


def text_header(source: Any) -> Table | None:
    """The names and units of a CSV, ECSV or whitespace table, without its rows. None for any other source."""
    if not isinstance(source, str | os.PathLike):
        return None
    with _reading(source):
        file = Path(source).expanduser()
        kind = _format(file)
        return _reader(kind).header(file) if kind in _DELIMITED else None


def iter_chunks(
    source: Any, hdu: int | str | None = None, *, rows: int | None = CHUNK_ROWS, columns: Collection[str] | None = None
) -> Chunks:
    """The table in chunks of at most `rows` rows. Of the common formats, only VOTable is held whole.

    Of a table that has a `text_header`, only the `columns` are read, if any are named.
    """
    if rows is not None and rows < 1:
        raise AGNBoostError(f"a chunk needs at least one row, not {rows}")
    if not isinstance(source, str | os.PathLike):
        return split(_plain(_in_memory(source)), rows)
    with _reading(source):
        chunks = _open(Path(source).expanduser(), hdu, rows, columns)

    def tables() -> Iterator[Table]:
        while True:
            with _reading(source):
                if (table := next(chunks.tables, None)) is None:
                    return
                table = _plain(table)
            yield table

    return Chunks(chunks.rows, tables())


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    """The parsers raise errors of nearly every class for a damaged file, and warn about columns that we never use."""
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            yield
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:300] or type(error).__name__
        raise AGNBoostError(f"cannot read {path}: {cause}") from error


def _in_memory(source: Any) -> Table:
    if isinstance(source, Table):
        return source
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        from agnboost.tables.frames import from_frame

        return from_frame(source)
    raise AGNBoostError(f"a table must be a path, an astropy Table or a DataFrame, not a {type(source).__name__}")


def _format(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise AGNBoostError("it is a folder or a pipe: give a file")
    with open_bytes(path) as file:
        start = file.read(8192)
    kind = next(kind for kind, signature in _SIGNATURES.items() if re.match(signature, start))
    if kind in _REFUSALS:
        raise AGNBoostError(_REFUSALS[kind])
    return kind


def _places(path: Path, kind: str) -> dict[str, int]:
    """Each table's name and number."""
    places = _reader(kind).names(path) if kind in _CONTAINERS else {"1": 1}
    if not places:
        raise AGNBoostError("it holds no table")
    return places


def _open(path: Path, hdu: int | str | None, rows: int | None, columns: Collection[str] | None) -> Chunks:
    kind = _format(path)
    places = _places(path, kind)
    chosen = [
        number for name, number in places.items() if hdu is None or str(hdu).lower() in (name.lower(), str(number))
    ]
    if not chosen:
        raise AGNBoostError(f"it has no table {hdu!r}; its tables are {', '.join(places)}")
    if kind in _CONTAINERS:
        return _reader(kind).read(path, chosen[0], rows)
    if kind in _DELIMITED:
        return _reader(kind).read(path, rows, columns)
    if not kind.startswith("ascii."):
        return _reader(kind).read(path, rows)
    with open_bytes(path) as file:
        return split(Table.read(file.read().decode("utf-8-sig").splitlines(), format=kind, guess=False), rows)


def _reader(kind: str) -> Any:
    """The format's module, imported on use: Arrow and h5py are slow to load."""
    return import_module(f"agnboost.tables.{kind}")


def _plain(table: Table) -> Table:
    """A table of `Column` and `MaskedColumn` alone, with `str` for bytes. It shares memory with the original."""
    check_columns(table.colnames)
    if type(table) is Table and all(isinstance(c, Column) and c.dtype.kind != "S" for c in table.itercols()):
        return table
    columns = {}
    for name, column in Table(table, copy=False).columns.items():
        if hasattr(column, "spherical"):  # a SkyCoord
            for axis, angle in (("ra", column.icrs.ra), ("dec", column.icrs.dec)):
                columns[f"{name}.{axis}" if axis in table.colnames else axis] = Column(angle.deg, unit="deg")
        elif not isinstance(column, Column):  # a Time, or the like
            columns[name] = Column(np.asarray(getattr(column, "value", column)))
        elif column.dtype.kind == "S":
            text = np.strings.decode(np.asarray(column), "utf-8", "replace").astype(str)
            notes = {"unit": column.unit, "description": column.description}
            columns[name] = (
                MaskedColumn(text, mask=column.mask, **notes) if np.ma.is_masked(column) else Column(text, **notes)
            )
        else:
            columns[name] = column
    return Table(columns, meta=table.meta, copy=False)
