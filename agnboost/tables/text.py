"""Reading CSV and whitespace tables. Cells are parsed as text, and become numbers only where nothing is lost."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from astropy.table import Table

from agnboost.errors import AGNBoostError
from agnboost.tables.arrow import from_arrow
from agnboost.tables.chunks import Chunks, check_columns, chunk_rows, open_bytes

BLANKS = ["", "--", "-", "...", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "NaN", "nan", "INDEF"]
TYPES = [pa.int64(), pa.uint64(), pa.float64(), pa.bool_(), pa.string()]  # a column takes the first that fits
WHITESPACE = " "
_IDENTIFIER = re.compile(r"(.*[_ .-])?(id|name)|id[_ .-].*|(obj|object|source|src|target|specobj)id|number", re.I)
_NUMBER = re.compile(r"[-+]?([\d.,]*\d[.,]?([ed][-+]?\d+)?|nan|inf)", re.I)
_SAMPLE_LINES = 5


class Dialect(NamedTuple):
    delimiter: str
    names: list[str]
    skip: int  # lines before the first row


def read(path: Path, rows: int | None) -> Chunks:
    """In chunks, the file is parsed twice: a column's type is not known until its last cell has been seen."""
    dialect = _dialect(path)
    names = [name or f"col{index}" for index, name in enumerate(dialect.names, start=1)]
    check_columns(names)
    comma = dialect.delimiter in ";\t"
    step = chunk_rows(rows, 0, len(names)) if rows else None
    dialect = dialect._replace(names=names)

    types, total, kept = dict.fromkeys(names, TYPES[0]), 0, []
    for cells in _cells(path, dialect, step):
        parsed = {name: _parse(cells[name], name, types[name], comma) for name in names}
        types = {name: array.type for name, array in parsed.items()}
        kept = [] if total else [pa.table(parsed)]
        total += len(cells)

    def tables() -> Iterator[Table]:
        again = (
            pa.table({name: _parse(cells[name], name, types[name], comma) for name in names})
            for cells in _cells(path, dialect, step)
        )
        return map(from_arrow, kept or again)

    return Chunks(total, tables())


def _open(path: Path) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", errors="replace")


def _fields(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        line = " ".join(line.split())
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _dialect(path: Path) -> Dialect:
    """The first delimiter that gives the first rows and a header the same number of fields."""
    comments: list[str] = []
    with _open(path) as file:
        lines = ((number, line.rstrip("\n")) for number, line in enumerate(file) if line.strip(" \t,;\n"))
        sample = []
        for number, line in lines:
            if not re.match(r'\s*"?#|sep=.$', line):
                sample = [(number, line), *islice((pair for pair in lines if pair[1][0] != "#"), _SAMPLE_LINES)]
                break
            comments.append(line.lstrip("# \t"))
    if not sample:
        if not comments:
            raise AGNBoostError("the file is empty")
        delimiter = next((mark for mark in ";," if mark in comments[-1]), WHITESPACE)
        return Dialect(delimiter, max((_fields(line, delimiter) for line in comments), key=_likeness), number + 1)

    found = []
    for delimiter in (";", "\t", "|", ",", WHITESPACE):
        first, *others = (_fields(line, delimiter) for _, line in sample)
        regular = all(len(fields) == len(first) for fields in others)
        headers = [fields for line in comments if len(fields := _fields(line, delimiter)) == len(first)]
        numbers = sum(bool(_NUMBER.fullmatch(field)) for field in first)
        if len(first) == 1 and delimiter != WHITESPACE:
            continue
        if headers and numbers:
            found.append((regular, Dialect(delimiter, max(headers, key=_likeness), sample[0][0])))
        elif 2 * numbers < len(first):
            found.append((regular, Dialect(delimiter, first, sample[0][0] + 1)))
    if not found:
        raise AGNBoostError(
            f"no line above the first row names its {len(first)} columns: add one, such as '# id F444W F444W_err ...'"
        )
    return max(found, key=lambda pair: (len(pair[1].names) > 1, pair[0]))[1]


def _likeness(fields: list[str]) -> int:
    """How much a comment looks like column names, and not like prose, units or column numbers."""
    return sum(bool(re.fullmatch(r"id|ra|dec|[a-z].*[\d_].*", field, re.I)) for field in set(fields))


def _cells(path: Path, dialect: Dialect, rows: int | None) -> Iterator[pa.Table]:
    """Tables of text, of `rows` rows but for the last."""
    waiting = pa.schema(dict.fromkeys(dialect.names, pa.string())).empty_table()
    for block in _blocks(path, dialect):
        waiting = pa.concat_tables([waiting, block])
        while rows and len(waiting) > rows:
            yield waiting[:rows]
            waiting = waiting[rows:]
    yield waiting


def _blocks(path: Path, dialect: Dialect) -> Iterator[pa.Table]:
    def judge(row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(" \t,;\x1a") else "skip"

    with _open(path) as file:
        for _ in range(dialect.skip):
            file.readline()
        while text := file.read(2**23):
            text += file.readline()
            if '"' in text and text.count('"') % 2:  # the block ends inside a quoted cell
                text += "".join(_through_quote(file))
            if "#" in text:
                text = re.sub(r"(?m)^[ \t]*#(?!N/A).*\n?", "", text)
            if dialect.delimiter == WHITESPACE:
                lines = pc.replace_substring_regex(pa.array([text]), r'("[^"\n]*")[ \t]*|[ \t]+', r"\1 ")
                text = pc.replace_substring_regex(lines, r"(?m)^ | $", "")[0].as_py()
            if not text.strip():
                continue
            content = text.encode()
            block = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(column_names=dialect.names, block_size=len(content) + 1, use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter, newlines_in_values=True, invalid_row_handler=judge
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(dialect.names, pa.string()), check_utf8=False),
            )
            yield _without_blank_rows(block)


def _through_quote(lines: Iterator[str]) -> Iterator[str]:
    for line in islice(lines, 1000):
        yield line
        if line.count('"') % 2:
            return


def _without_blank_rows(block: pa.Table) -> pa.Table:
    """Spreadsheets pad a table with rows of delimiters alone."""
    blank = pc.equal(block.column(0), "")
    for column in block.columns[1:]:
        if not pc.any(blank).as_py():
            return block
        blank = pc.and_(blank, pc.equal(column, ""))
    return block.filter(pc.invert(blank))


def _parse(cells: pa.ChunkedArray, name: str, least: pa.DataType, decimal_comma: bool) -> pa.ChunkedArray:
    """The cells as the first of `TYPES`, from `least` on, that holds them all."""
    identifier = bool(_IDENTIFIER.fullmatch(name))
    text = pc.ascii_trim_whitespace(cells)
    blank = pc.is_in(text, pa.array([""] if identifier else BLANKS))
    values = pc.if_else(blank, None, text) if pc.any(blank).as_py() else text
    for kind in TYPES[TYPES.index(least) : -1]:
        try:
            return _cast(values, kind, exact=identifier, decimal_comma=decimal_comma)
        except pa.ArrowInvalid:
            continue
    return pc.if_else(pc.equal(text, ""), None, text)


def _cast(text: pa.ChunkedArray, kind: pa.DataType, *, exact: bool, decimal_comma: bool) -> pa.ChunkedArray:
    """Raises `ArrowInvalid` if a cell is not of this type, or if "007" or a 20-digit integer would be changed."""
    numbers = pc.replace_substring(text, ",", ".") if decimal_comma and kind == pa.float64() else text
    numbers[:100].cast(kind)  # Arrow is slow to fail on a long column
    values = numbers.cast(kind)
    whole = pc.all(pc.ascii_is_decimal(text)).as_py() if kind == pa.float64() else kind != pa.bool_()
    if exact or whole:
        written = pc.replace_substring_regex(text, r"\.0$", "") if kind == pa.float64() and not whole else text
        if pc.any(pc.not_equal(values.cast(pa.string()), written)).as_py():
            raise pa.ArrowInvalid("a cell would change")
    return values
