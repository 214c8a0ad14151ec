"""Reading ECSV: astropy reads the header, and Arrow the rows, in chunks."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Column, Table, meta

from agnboost.tables.arrow import to_column
from agnboost.tables.chunks import Chunks, check_columns, fitting_rows, split
from agnboost.tables.dialect import WHITESPACE, Dialect
from agnboost.tables.text import iter_cells, open_text

_PLAIN = {
    "bool",
    "string",
    "float32",
    "float64",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def header(path: Path) -> Table | None:
    found = _header(path)
    return None if found is None else found[0]


def _header(path: Path) -> tuple[Table, Dialect] | None:
    """The table without its rows, and their layout. None if it has vectors, times or the like, for astropy to read."""
    lines = []
    with open_text(path) as file:
        for line in file:
            lines.append(line.rstrip("\n"))
            if line.strip() and not line.startswith("#"):
                break
    notes = meta.get_header_from_yaml([line[2:] for line in lines if line.startswith("# ") and "%ECSV" not in line])
    names = [column["name"] for column in notes["datatype"]]
    check_columns(names)
    plain = all(column["datatype"] in _PLAIN and "subtype" not in column for column in notes["datatype"])
    if not plain or "__serialized_columns__" in notes.get("meta", {}):
        return None
    dialect = Dialect(notes.get("delimiter", WHITESPACE), names, len(lines), decimal_comma=False, units={})
    return Table.read(lines, format="ascii.ecsv"), dialect


def read(path: Path, rows: int | None, columns: Collection[str] | None) -> Chunks:
    if (found := _header(path)) is None:
        with open_text(path) as file:
            return split(Table.read(list(file), format="ascii.ecsv"), rows)
    template, dialect = found
    names = [name for name in dialect.names if columns is None or name in columns]
    step = fitting_rows(rows, len(names))

    def tables() -> Iterator[Table]:
        for cells in iter_cells(path, dialect, step, names, keep_blank_rows=True):
            yield Table([_column(cells[name], template[name]) for name in names], meta=template.meta, copy=False)

    if rows is None:
        return split(next(tables()), rows)
    return Chunks(sum(map(len, iter_cells(path, dialect, step, names[:1], keep_blank_rows=True))), tables())


def _column(text: pa.ChunkedArray, template: Column) -> Column:
    kind = pa.from_numpy_dtype(template.dtype)
    text = text if kind == pa.string() else pc.ascii_trim_whitespace(text)
    values = pc.if_else(pc.equal(text, ""), None, text).cast(kind)
    return to_column(template.name, values, unit=template.unit, description=template.description)
