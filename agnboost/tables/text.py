"""Reading CSV and whitespace tables. Cells are parsed as text, and become numbers only where nothing is lost."""

import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from astropy.table import Table

from agnboost.errors import AGNBoostError
from agnboost.tables.arrow import from_arrow
from agnboost.tables.chunks import CHUNK_CELLS, Chunks, check_columns, fitting_rows, open_bytes
from agnboost.tables.dialect import WHITESPACE, Dialect, find_dialect

BLANKS = ["", "-", "--", "---", "...", "NA", "N/A", "n/a", "<NA>", "null", "NULL", "None", "NaN", "nan", "INDEF"]
SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#NUM!", "#VALUE!"]
TYPES = [pa.int64(), pa.uint64(), pa.float64(), pa.bool_(), pa.string()]  # a column takes the first that fits
_IDENTIFIER = re.compile(r"(.*[_ .-])?(id|name)|id[_ .-].*|(obj|object|source|src|target|specobj)id|number", re.I)
_TOTALS = ("total", "totals", "grand total")
_BLOCK_CHARACTERS = 2**23
_HELD_CELLS = 2 * CHUNK_CELLS


def header(path: Path) -> Table:
    dialect = _dialect(path)
    return Table(names=dialect.names, units=dialect.units)


def _dialect(path: Path) -> Dialect:
    with open_text(path) as file:
        dialect = find_dialect(file)
    check_columns(dialect.names)
    return dialect


def read(path: Path, rows: int | None, columns: Collection[str] | None) -> Chunks:
    """A file too long to hold is parsed twice: a column's type is not known until its last cell has been seen."""
    dialect = _dialect(path)
    names = [name for name in dialect.names if columns is None or name in columns]
    step = fitting_rows(rows, len(names))
    types = dict.fromkeys(names, TYPES[0])
    # Where no column names the rows, their position does, and a row of blanks is a source without bands.
    named = any(map(_IDENTIFIER.fullmatch, dialect.names))

    def parsed() -> Iterator[pa.Table]:
        for cells in iter_cells(path, dialect, step, names, keep_blank_rows=not named):
            yield pa.table({name: _parse(cells[name], name, kind, dialect) for name, kind in types.items()})

    settled = False
    while not settled:  # a type that a later chunk asked for must hold the earlier chunks too
        total, held, settled = 0, list[pa.Table](), True
        for table in parsed():
            found = dict(zip(table.schema.names, table.schema.types, strict=True))
            settled &= not total or found == types
            types.update(found)
            held = [*held, table] if total * len(names) < _HELD_CELLS else []
            total += len(table)

    def tables() -> Iterator[Table]:
        for table in map(from_arrow, held or parsed()):
            for name in dialect.units.keys() & names:
                table[name].unit = dialect.units[name]
            yield table

    return Chunks(total, tables())


def open_text(path: Path) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", errors="replace")


def iter_cells(
    path: Path, dialect: Dialect, rows: int, names: list[str], *, keep_blank_rows: bool
) -> Iterator[pa.Table]:
    """Tables of the text in these columns, of `rows` rows but for the last."""
    waiting = pa.schema(dict.fromkeys(names, pa.string())).empty_table()
    for text in _blocks(path, dialect):
        block = _split(text, dialect, names)
        if not keep_blank_rows and pc.any(_blank_rows(block)).as_py():
            block = block.filter(pc.invert(_blank_rows(_split(text, dialect, dialect.names))))
        waiting = pa.concat_tables([waiting, block])
        while len(waiting) > rows:
            yield waiting[:rows]
            waiting = waiting[rows:]
    yield waiting if keep_blank_rows else _without_total(waiting)


def _without_total(cells: pa.Table) -> pa.Table:
    """Spreadsheets end a table with a row of sums, which has "Total" for its identifier."""
    named = len(cells) and _IDENTIFIER.fullmatch(cells.column_names[0])
    return cells[:-1] if named and cells.column(0)[-1].as_py().strip(" :").lower() in _TOTALS else cells


def _blocks(path: Path, dialect: Dialect) -> Iterator[str]:
    """Whole rows. In a whitespace table, comments are dropped and one space parts the cells."""
    with open_text(path) as file:
        for _ in range(dialect.skip):
            file.readline()
        while text := file.read(_BLOCK_CHARACTERS):
            text += file.readline()
            if '"' in text and text.count('"') % 2:  # the block ends inside a quoted cell
                text += "".join(_through_quote(file))
            if dialect.delimiter == WHITESPACE:
                text = _single_spaced(text)
            if text and not text.isspace():
                yield text


def _through_quote(lines: Iterator[str]) -> Iterator[str]:
    for line in islice(lines, 1000):
        yield line
        if line.count('"') % 2:
            return


def _single_spaced(text: str) -> str:
    if '"' in text or "#" in text:
        rows = (re.findall(r'"(?:[^"]|"")*"|#.*|\S+', line) for line in text.split("\n"))
        return "\n".join(" ".join(cell for cell in cells if cell[0] != "#") for cells in rows)
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def _split(text: str, dialect: Dialect, names: list[str]) -> pa.Table:
    ragged = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(" \t,;\x1a") or row.text.lstrip().startswith("#"):
            return "skip"
        ragged.append(row)
        return "error"

    content = text.encode()
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=dialect.names, block_size=len(content) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=judge),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), include_columns=names, check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        raise AGNBoostError(
            f"the row that starts {ragged[0].text[:40]!r} has {ragged[0].actual_columns} cells, and the header "
            f"names {ragged[0].expected_columns} columns: mend or remove that row"
        ) from error


def _blank_rows(block: pa.Table) -> pa.ChunkedArray:
    """Spreadsheets pad a table with rows of delimiters alone."""
    blank = pc.equal(block.column(0), "")
    for column in block.columns[1:]:
        if not pc.any(blank).as_py():
            break
        blank = pc.and_(blank, pc.equal(column, ""))
    return blank


def _parse(cells: pa.ChunkedArray, name: str, least: pa.DataType, dialect: Dialect) -> pa.ChunkedArray:
    """The cells as the first of `TYPES`, from `least` on, that holds them all."""
    identifier = bool(_IDENTIFIER.fullmatch(name))
    text = pc.ascii_trim_whitespace(cells)
    blank = pc.is_in(text, pa.array([""] if identifier else BLANKS + SPREADSHEET_ERRORS))
    values = pc.if_else(blank, None, text) if pc.any(blank).as_py() else text
    for kind in TYPES[TYPES.index(least) : -1]:
        try:
            if kind == pa.float64():
                return _floats(values, exact=identifier, decimal_comma=dialect.decimal_comma)
            if kind != pa.bool_():
                return _unchanged(_cast(values, kind), values)
            if not identifier:
                return _cast(values, kind)
        except pa.ArrowInvalid:
            continue
    if identifier and pc.any(pc.match_substring(text, "\ufffd")).as_py():
        raise AGNBoostError(f"the identifiers in the column {name!r} are not UTF-8 text: save it as CSV in UTF-8")
    return pc.if_else(pc.equal(text, ""), None, text)


def _floats(text: pa.ChunkedArray, *, exact: bool, decimal_comma: bool) -> pa.ChunkedArray:
    """Whole numbers that no integer type took may be identifiers under any name, and so must be exact too."""
    if not exact and all(
        pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(part, "-")), min_count=0).as_py() for part in (text[:100], text)
    ):
        return _unchanged(text.cast(pa.float64()), text)
    if decimal_comma:
        if pc.any(pc.match_substring_regex(text, r"^-?[1-9]\d?\d?\.\d{3}$")).as_py():
            raise pa.ArrowInvalid("among decimal commas, this point may mark thousands")
        text = pc.replace_substring(text, ",", ".")
    try:
        values = _cast(text, pa.float64())
    except pa.ArrowInvalid:  # a minus sign copied from a journal's table, or Fortran's 1.5D-3
        values = _cast(pc.replace_substring_regex(pc.replace_substring(text, "\u2212", "-"), "[dD]", "e"), pa.float64())
    return _unchanged(values, pc.replace_substring_regex(text, r"\.0$", "")) if exact else values


def _cast(text: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    text[:100].cast(kind)  # Arrow is slow to fail on a long column
    return text.cast(kind)


def _unchanged(values: pa.ChunkedArray, text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Raises `ArrowInvalid` unless the values print as they were written, which "007" and "1.10" do not."""
    if pc.any(pc.not_equal(values.cast(pa.string()), text)).as_py():
        raise pa.ArrowInvalid("a cell would change")
    return values
