"""FITS tables, a chunk at a time. Rows are read, not mapped: mapped pages would count as the process's memory."""

import io
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.table import Column, Table

from agnboost.errors import AGNBoostError
from agnboost.tables.chunks import Chunks, fitting_rows, open_bytes, split

BLOCK = 2880
MAX_FIELDS = 999
_STRUCTURE = re.compile(r"CHECKSUM|DATASUM|LONGSTRN|THEAP|SIMPLE|EXTEND|END|T(COMM|UCD|LMIN|LMAX|DMIN|DMAX)\d+")


def _tables(hdus: fits.HDUList) -> dict[str, int]:
    """Each table's position in the file, under its EXTNAME if it has one of its own, or else under its number."""
    found = {index: hdu.name for index, hdu in enumerate(hdus) if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)}
    taken = list(found.values())
    return {name if name and taken.count(name) == 1 else str(index): index for index, name in found.items()}


def names(path: Path) -> dict[str, int]:
    with fits.open(path, memmap=False) as hdus:
        return _tables(hdus)


def read(path: Path, index: int, rows: int | None) -> Chunks:
    with fits.open(path, memmap=False, character_as_bytes=True) as hdus:
        hdu = hdus[index]
        if isinstance(hdu, fits.TableHDU) or hdu.header["PCOUNT"]:  # rows that point into a heap cannot be cut apart
            return split(_table(hdu), rows)
        header, offset = hdu.header.copy(), hdu.fileinfo()["datLoc"]
    total, width = header["NAXIS2"], header["NAXIS1"]
    step = fitting_rows(rows, width // 8)

    def tables() -> Iterator[Table]:
        with open_bytes(path) as file:
            file.seek(offset)
            for start in range(0, max(total, 1), step):
                header["NAXIS2"] = count = min(step, total - start)
                data = file.read(count * width)
                if len(data) < count * width:
                    raise AGNBoostError(
                        f"it ends after {start + len(data) // width:,} of {total:,} rows: copy it again"
                    )
                content = b"".join([header.tostring().encode(), data, bytes(-len(data) % BLOCK)])
                yield _table(fits.BinTableHDU.fromstring(content, uint=True, character_as_bytes=True))

    return Chunks(total, tables())


def _table(hdu: fits.BinTableHDU | fits.TableHDU) -> Table:
    """Units that FITS does not define, such as "microJy" or "AB mag", are kept for the caller to judge."""
    table = Table.read(hdu, format="fits", unit_parse_strict="silent")
    for number, field in enumerate(hdu.columns, start=1):
        column = table.columns.get(field.name)
        if not isinstance(column, Column):
            continue
        column.description = column.description or hdu.header.get(f"TCOMM{number}")
        if isinstance(column.unit, units.UnrecognizedUnit):
            column.unit = units.Unit(field.unit, parse_strict="silent")
        if field.null is not None and field.bzero and column.dtype.kind in "iu":  # TNULL is the value as stored
            column.mask = np.asarray(column) == field.null + int(field.bzero)
    table.meta = {key: value for key, value in table.meta.items() if not _STRUCTURE.fullmatch(key)}
    return table


@contextmanager
def writer(file: IO[bytes], folder: Path) -> Iterator[Callable[[Table], None]]:
    """Adds one table to the file.

    Its header needs the longest text and a free null value, so chunks wait in a nameless file until the last.
    """
    first: list[Table] = []
    counts: list[int] = []
    dtypes: dict[str, np.dtype] = {}
    masked: set[str] = set()

    def spooled() -> Iterator[dict[str, np.ndarray]]:
        spool.seek(0)
        return (pickle.load(spool) for _ in counts)

    def append(chunk: Table) -> None:
        if len(chunk.columns) > MAX_FIELDS:
            raise AGNBoostError(f"FITS holds at most {MAX_FIELDS} columns, not {len(chunk.columns):,}: write .parquet")
        arrays = {name: _storable(name, column) for name, column in chunk.columns.items()}
        for name, values in arrays.items():
            dtypes[name] = np.promote_types(dtypes.get(name, values.dtype), values.dtype)
        masked.update(name for name, values in arrays.items() if np.ma.is_masked(values))
        first[:] = first or [chunk[:0].copy()]
        counts.append(len(chunk))
        pickle.dump(arrays, spool, protocol=pickle.HIGHEST_PROTOCOL)

    with tempfile.TemporaryFile(dir=folder) as spool:
        yield append
        nulls = {name: _free_value(name, dtypes[name], spooled) for name in masked if dtypes[name].kind in "iu"}
        header, layout = _header(first[0], dtypes, nulls)
        header["NAXIS2"] = sum(counts)
        if not file.tell():
            file.write(fits.PrimaryHDU().header.tostring().encode())
        file.write(header.tostring().encode())
        for count, arrays in zip(counts, spooled(), strict=True):
            records = np.empty(count, layout)
            for name, values in arrays.items():
                records[name] = _stored(values.astype(dtypes[name], copy=False), nulls.get(name))
            file.write(records.tobytes())
        file.write(bytes(-sum(counts) * layout.itemsize % BLOCK))


def _storable(name: str, column: Column) -> np.ndarray:
    """In a type that FITS has. Text is UTF-8."""
    values = np.asarray(column)
    if values.dtype.kind == "O" and any(isinstance(value, np.ndarray | list) for value in values[:1]):
        raise AGNBoostError(f"the column {name!r} holds arrays of several lengths: write .parquet or .ecsv")
    if values.dtype.kind not in "biufcS":
        values = np.strings.encode(values.astype(str), "utf-8")
    wider = {"i1": "i2", "f2": "f4"}.get(values.dtype.str[1:], values.dtype)
    values = values.astype(wider, copy=False)
    return np.ma.array(values, mask=np.ma.getmask(column)) if np.ma.is_masked(column) else values


def _free_value(name: str, dtype: np.dtype, chunks: Callable[[], Iterator[dict[str, np.ndarray]]]) -> int:
    """An integer near either end of the type's range that the column does not hold."""
    limits = np.iinfo(dtype)
    free = np.array([*range(limits.min, limits.min + 128), *range(limits.max - 127, limits.max + 1)], dtype)
    for arrays in chunks():
        free = free[~np.isin(free, np.ma.compressed(arrays[name]))]
    if not len(free):
        raise AGNBoostError(f"the column {name!r} leaves FITS no value to mark its blanks with: write .parquet")
    return int(free[0 if dtype.kind == "i" else -1])


def _offset(dtype: np.dtype) -> int:
    """FITS stores unsigned integers of 16 bits and more as signed ones, less this."""
    return 2 ** (8 * dtype.itemsize - 1) if dtype.kind == "u" and dtype.itemsize > 1 else 0


def _stored(values: np.ndarray, null: int | None) -> np.ndarray:
    if values.dtype.kind == "b":
        return np.ma.filled(np.ma.where(values, ord("T"), ord("F")), 0)
    values = np.ma.filled(values, b"" if values.dtype.kind == "S" else np.nan if null is None else null)
    if offset := _offset(values.dtype):
        return (values - values.dtype.type(offset)).view(f"i{values.dtype.itemsize}")
    return values


def _header(template: Table, dtypes: dict[str, np.dtype], nulls: dict[str, int]) -> tuple[fits.Header, np.dtype]:
    """astropy's header for these columns, with TOPCAT's keyword for descriptions; and the layout of a row."""
    empty = Table(meta={key: _card_value(value) for key, value in template.meta.items()})
    for name, column in template.columns.items():
        if not (name.isascii() and name.isprintable()) or len(name) > 68:
            raise AGNBoostError(f"FITS needs column names of at most 68 ASCII characters, not {name!r}: write .parquet")
        empty[name] = np.zeros((1, *column.shape[1:]), dtypes[name])
    hdu = fits.table_to_hdu(empty, character_as_bytes=True)
    buffer = io.BytesIO()
    hdu.writeto(buffer, output_verify="silentfix+ignore")
    header = fits.Header.fromstring(buffer.getvalue()[BLOCK:])
    layout = []
    for number, (name, column) in enumerate(template.columns.items(), start=1):
        dtype = dtypes[name]
        if column.unit is not None:
            header[f"TUNIT{number}"] = _card_value(str(column.unit))
        if column.description:
            header[f"TCOMM{number}"] = _card_value(column.description)
        if name in nulls:
            header[f"TNULL{number}"] = nulls[name] - _offset(dtype)
        stored = np.dtype(f"i{dtype.itemsize}") if _offset(dtype) or dtype.kind == "b" else dtype
        layout.append((name, stored.newbyteorder(">"), column.shape[1:]))
    header["LONGSTRN"] = "OGIP 1.0"
    return header, np.dtype(layout)


def _card_value(value: Any) -> Any:
    """Headers hold printable ASCII, booleans and finite numbers."""
    if isinstance(value, list):
        return [_card_value(item) for item in value]
    if isinstance(value, bool | int | np.integer | np.bool_) or (isinstance(value, float) and np.isfinite(value)):
        return value
    return re.sub(r"[^ -~]", lambda match: ascii(match[0])[1:-1], str(value))
