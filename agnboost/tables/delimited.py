"""Writing CSV and ECSV, with Arrow's writer for the rows."""

import csv
import io
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from astropy.table import Table

from agnboost.tables.arrow import to_arrow

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER = r"^[+\-][0-9]*\.?[0-9]*$"


@contextmanager
def csv_writer(file: IO[bytes], folder: Path) -> Iterator[Callable[[Table], None]]:
    """Plain CSV, for spreadsheets: no metadata, blanks for NaN, and an apostrophe before what would be a formula."""
    changed: list[int] = []

    def harmless(array: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_floating(array.type):
            return pc.if_else(pc.is_nan(array), None, array)
        if not pa.types.is_string(array.type):
            return array
        formula = pc.and_not(pc.match_substring_regex(array, _FORMULA), pc.match_substring_regex(array, _SIGNED_NUMBER))
        changed.append(pc.sum(formula).as_py() or 0)
        return pc.if_else(formula, pc.binary_join_element_wise("'", array, ""), array)

    def append(chunk: Table) -> None:
        if not changed:
            header = io.StringIO()
            csv.writer(header, lineterminator="\n").writerow(harmless(pa.array(chunk.colnames)).to_pylist())
            file.write(header.getvalue().encode())
        _write_rows(file, [harmless(_flat(array)) for array in to_arrow(chunk).columns])

    yield append
    if sum(changed):
        logging.getLogger("agnboost").warning(
            f"{sum(changed):,} cells would run as formulas in a spreadsheet, so the CSV has an apostrophe before "
            "each; the other formats keep them exactly"
        )


@contextmanager
def ecsv_writer(file: IO[bytes], folder: Path) -> Iterator[Callable[[Table], None]]:
    def append(chunk: Table) -> None:
        if not file.tell():
            header = io.StringIO()
            chunk[:0].write(header, format="ascii.ecsv", delimiter=",")
            file.write(header.getvalue().encode())
        _write_rows(file, [_flat(array) for array in to_arrow(chunk).columns])

    yield append


def _flat(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Booleans as ECSV spells them, and vectors as its JSON."""
    if pa.types.is_boolean(array.type):
        return pc.if_else(array, "True", "False")
    if pa.types.is_nested(array.type):
        return pa.chunked_array([map(json.dumps, array.to_pylist())], pa.string())
    return array


def _write_rows(file: IO[bytes], columns: list[pa.ChunkedArray]) -> None:
    table = pa.table(columns, names=[str(index) for index in range(len(columns))])
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, batch_size=8192))
