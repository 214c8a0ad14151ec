"""The loop that takes a catalogue through any function in chunks, with memory that does not grow with its length."""

from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from astropy.table import Table
from tqdm import tqdm

from agnboost.files import PathLike
from agnboost.pipeline.scheduler import cluster_map, overlapping_map
from agnboost.tables import CHUNK_ROWS, check_table_output, iter_chunks, table_writer

C = TypeVar("C", bound=Sized)
T = TypeVar("T")

# `prepare` looks at the first chunk, in this process, and returns the work. The work takes a chunk and the number of
# rows before it, and may run in another process.
Work = Callable[[Table, int], Table]
Prepare = Callable[[Table], Work]


def stream_file(
    prepare: Prepare,
    source: Any,
    output: PathLike,
    *,
    hdu: int | str | None = None,
    chunk_rows: int = CHUNK_ROWS,
    scheduler: Any = None,
    progress: bool = True,
) -> int:
    """Write the work's table for each chunk of `source`, in order and atomically. Returns the number of rows read."""
    check_table_output(output, [source])
    chunks = iter_chunks(source, hdu, rows=chunk_rows)
    with table_writer(output) as append, map_chunks(prepare, chunks, scheduler=scheduler, progress=progress) as tables:
        for table in tables:
            append(table)
    return chunks.rows


@contextmanager
def map_chunks(
    prepare: Callable[[C], Callable[[C, int], T]],
    chunks: tuple[int, Iterator[C]],
    *,
    scheduler: Any = None,
    progress: bool = True,
) -> Iterator[Iterator[T]]:
    """The work's result for each chunk, in order. `chunks` is the number of rows, and the chunks."""
    total, parts = chunks
    first = next(parts)
    work = prepare(first)

    def numbered() -> Iterator[tuple[C, int]]:
        start = 0
        for part in chain([first], parts):
            yield part, start
            start += len(part)

    def results() -> Iterator[T]:
        for rows, result in mapper(partial(_counted, work), numbered()):
            yield result
            bar.update(rows)

    several = len(first) < total
    with (
        overlapping_map() if several and scheduler is None else cluster_map(scheduler) as mapper,
        tqdm(total=total, unit=" rows", unit_scale=total >= 1000, disable=not (progress and several)) as bar,
    ):
        yield results()


def _counted(work: Callable[[C, int], T], item: tuple[C, int]) -> tuple[int, T]:
    return len(item[0]), work(*item)
