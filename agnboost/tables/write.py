"""Writing a table, whole or in chunks, in the format that its extension names."""

import gzip
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from agnboost.errors import AGNBoostError
from agnboost.files import PathLike, atomic, check_output
from agnboost.tables.read import iter_chunks

# The module and the name of each writer. They are imported on use, since Arrow is slow to load.
_WRITERS = {
    **dict.fromkeys([".fits", ".fit", ".fits.gz"], ("fits", "writer")),
    **dict.fromkeys([".ecsv", ".ecsv.gz"], ("delimited", "ecsv_writer")),
    **dict.fromkeys([".csv", ".csv.gz"], ("delimited", "csv_writer")),
    **dict.fromkeys([".vot", ".votable", ".xml", ".vot.gz"], ("votable", "writer")),
    **dict.fromkeys([".parquet", ".pq"], ("parquet", "writer")),
}


def check_table_output(path: PathLike, inputs: Iterable[object] = ()) -> None:
    """`check_output`, and a refusal of an extension that names no format."""
    check_output(path, inputs)
    _extension(path)


def _extension(path: PathLike) -> str:
    for extension in _WRITERS:
        if Path(path).name.lower().endswith(extension):
            return extension
    raise AGNBoostError(f"cannot tell which format {path} should have: end it in .fits, .ecsv, .csv, .vot or .parquet")


def write_table(table: Any, path: PathLike) -> None:
    """Write an astropy Table or a DataFrame atomically, with its units, descriptions and metadata (but for CSV)."""
    with table_writer(path) as append:
        for chunk in iter_chunks(table).tables:
            append(chunk)


@contextmanager
def table_writer(path: PathLike) -> Iterator[Callable[[Table], None]]:
    """A function that appends a chunk, to be called at least once. The file appears when the block ends.

    Chunks have the same plain or masked columns. Units, descriptions and metadata are the first chunk's.
    """
    extension = _extension(path)
    module, name = _WRITERS[extension]
    writer = getattr(import_module(f"agnboost.tables.{module}"), name)
    with atomic(path) as temporary, ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=AstropyWarning))
        file: IO[bytes] | gzip.GzipFile = stack.enter_context(temporary.open("wb"))
        if extension.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0))
        yield stack.enter_context(writer(file, temporary.parent))
