"""What every reader returns, and the limits that they share."""

import bz2
import gzip
import lzma
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from astropy.table import Table, meta, serialize

from agnboost.errors import AGNBoostError

CHUNK_ROWS = 65_536
CHUNK_CELLS = 2**23
MAX_COLUMNS = 10_000

_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


class Chunks(NamedTuple):
    """The number of rows, and consecutive tables that hold them. An empty table is one empty chunk."""

    rows: int
    tables: Iterator[Table]


def fitting_rows(rows: int | None, cells: int) -> int:
    """The rows in a chunk: any number for None, and fewer than `rows` if a row has very many `cells`."""
    return sys.maxsize if rows is None else min(rows, max(CHUNK_CELLS // max(cells, 1), 1))


def split(table: Table, rows: int | None) -> Chunks:
    """Views of a table that is already in memory."""
    if rows is None or len(table) <= rows:
        return Chunks(len(table), iter([table]))
    return Chunks(len(table), (table[start : start + rows] for start in range(0, len(table), rows)))


def check_columns(names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise AGNBoostError(f"the table has {len(names):,} columns; the limit is {MAX_COLUMNS:,}: drop the unused ones")
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise AGNBoostError(f"more than one column is named {repeated[0]!r}: rename or remove the others")


def open_bytes(path: Path) -> IO[bytes]:
    """The file's bytes, decompressed."""
    with path.open("rb") as file:
        start = file.read(5)
    return next((opener for magic, opener in _COMPRESSIONS.items() if start.startswith(magic)), open)(path, "rb")


def with_astropy_header(table: Table, lines: Sequence[str]) -> Table:
    """With the units, descriptions, metadata and masks that astropy's YAML header gives a Parquet or HDF5 table."""
    header = meta.get_header_from_yaml(lines) if lines else {}
    table.meta = header.get("meta", {})
    for notes in header.get("datatype", []):
        if notes["name"] in table.columns:
            column = table[notes["name"]]
            column.unit, column.description = notes.get("unit"), notes.get("description")
    return serialize._construct_mixins_from_columns(table)
