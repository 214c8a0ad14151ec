"""How a text table is laid out: its delimiter, its decimal mark, and which of its first lines names the columns."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from astropy import units

from agnboost.errors import AGNBoostError

WHITESPACE = " "
DELIMITERS = (";", "\t", "|", ",", WHITESPACE)
_SAMPLE_ROWS = 20
_NUMBER = re.compile(r"[-+]?([\d.,]*\d[.,]?([ed][-+]?\d+)?|nan|inf)", re.I)
_UNIT = re.compile(r"[\[(].*[\])]|[mnuµ]?Jy|(AB ?)?mag|AB|[Vv]ega|deg(rees?)?|arcsec|-*|units?")


class Dialect(NamedTuple):
    delimiter: str
    names: list[str]
    skip: int  # lines before the first row
    decimal_comma: bool
    units: dict[str, units.UnitBase]


class _Line(NamedTuple):
    number: int
    comment: bool
    fields: list[str]


def find_dialect(lines: Iterable[str]) -> Dialect:
    """The first delimiter that gives a header and the first rows the same number of fields."""
    sample: list[tuple[int, bool, str]] = []
    rows = 0
    for number, line in enumerate(lines):
        if line.strip(" \t,;\n\x1a") and not re.match(r"sep=.$", line):
            comment = line.lstrip().startswith("#")
            sample.append((number, comment, re.sub(r"^\s*#+ *", "", line.rstrip("\n"))))
            if (rows := rows + (not comment)) == _SAMPLE_ROWS:
                break
    if not sample:
        raise AGNBoostError("the file is empty")
    attempts = [
        _attempt([_Line(number, comment, _fields(text, delimiter)) for number, comment, text in sample], delimiter)
        for delimiter in DELIMITERS
    ]
    found = [attempt for attempt in attempts if attempt]
    if not found:
        first = next((text for _, comment, text in sample if not comment), "")
        raise AGNBoostError(
            f"no line above its first row ({first[:40]!r}) has one name for each column: "
            "add or mend one, such as '# id F444W F444W_err'"
        )
    return max(found, key=lambda pair: pair[0])[1]


def _fields(line: str, delimiter: str) -> list[str]:
    if delimiter == WHITESPACE:
        line = " ".join(line.split(" #")[0].split())
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _attempt(lines: list[_Line], delimiter: str) -> tuple[tuple[bool, bool], Dialect] | None:
    """The dialect for this delimiter, with a score; None if no line can be its header."""
    plain = [line for line in lines if not line.comment]
    widths = Counter(len(line.fields) for line in plain or lines)
    width = max(widths, key=lambda count: (count > 1, widths[count] if plain else 0, count))
    if width == 1 and delimiter != WHITESPACE:
        return None
    fitting = [line for line in lines if len(line.fields) == width]
    # Titles, group names, units and EAZY's second line of names may all stand above the first row of numbers.
    above: list[_Line] = []
    for line in fitting:
        numbers = sum(bool(_NUMBER.fullmatch(field)) for field in line.fields)
        if 2 * numbers < width and (line.comment or not numbers or not above):
            above.append(line)
        if numbers and not line.comment:
            break
    if not above:
        return None
    header = max(above, key=_likeness)
    names = [name or f"col{index}" for index, name in enumerate(header.fields, start=1)]
    rows = [line for line in plain if line.number > header.number]
    last, stated = header, {}
    if rows and len(rows[0].fields) == width and _is_units(rows[0].fields):
        last = rows.pop(0)
        texts = (field.strip("[]()-") for field in last.fields)
        stated = {
            name: units.Unit(text, parse_strict="silent") for name, text in zip(names, texts, strict=True) if text
        }
    skip = last.number + 1
    if last.comment:  # the rows start where the comments end
        skip = rows[0].number if rows else lines[-1].number + 1
    dialect = Dialect(delimiter, names, skip, _decimal_comma(rows), stated)
    regular = bool(rows or header.number == lines[-1].number) and all(len(line.fields) == width for line in rows)
    return (width > 1 and (delimiter != "\t" or regular), regular or delimiter in ",;"), dialect


def _likeness(line: _Line) -> tuple[int, bool]:
    """How much a line looks like column names, and not like prose, units or column numbers."""
    like = sum(bool(re.fullmatch(r"id|ra|dec|[a-z].*[\d_].*|\w+mag", field, re.I)) for field in set(line.fields))
    return like, not line.comment


def _is_units(fields: list[str]) -> bool:
    """Whether this is a row such as `-, deg, deg, uJy, uJy`, or a rule under the header."""
    return all(map(_UNIT.fullmatch, fields)) and sum(map(bool, fields)) > 1


def _decimal_comma(rows: list[_Line]) -> bool:
    """True if some number has a comma that cannot mark thousands."""
    numbers = (field for line in rows for field in line.fields if "," in field and _NUMBER.fullmatch(field))
    return not all(re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", number) for number in numbers)
