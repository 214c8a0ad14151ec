"""Parquet, a chunk at a time. astropy's own reader turns integers with blanks into floats, and fails on blank text."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq
from astropy.table import Table, meta

from agnboost.tables.arrow import from_arrow, to_arrow
from agnboost.tables.chunks import Chunks, check_columns, fitting_rows, with_astropy_header

_HEADER = b"table_meta_yaml"  # where astropy keeps units, descriptions and metadata


def read(path: Path, rows: int | None) -> Chunks:
    with pq.ParquetFile(path) as file:
        schema, total = file.schema_arrow, file.metadata.num_rows
    check_columns(schema.names)
    lines = (schema.metadata or {}).get(_HEADER, b"").decode().splitlines()

    def table(batch: pa.Table | pa.RecordBatch) -> Table:
        return with_astropy_header(from_arrow(batch), lines)

    def tables() -> Iterator[Table]:
        # Without a buffer, or with pre-buffering, Arrow holds whole row groups or the whole file.
        with pq.ParquetFile(path, buffer_size=2**18, pre_buffer=False) as file:
            if rows is None or not total:
                yield table(file.read())
            else:
                yield from map(table, file.iter_batches(fitting_rows(rows, len(schema))))

    return Chunks(total, tables())


@contextmanager
def writer(file: IO[bytes], folder: Path) -> Iterator[Callable[[Table], None]]:
    opened: list[pq.ParquetWriter] = []

    def append(chunk: Table) -> None:
        table = to_arrow(chunk)
        if not opened:
            # Dictionaries only slow down columns of measurements.
            repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
            schema = _described(table.schema, chunk)
            opened.append(stack.enter_context(pq.ParquetWriter(file, schema, use_dictionary=repeating)))
        opened[0].write_table(table.cast(opened[0].schema))

    with ExitStack() as stack:
        yield append


def _described(schema: pa.Schema, table: Table) -> pa.Schema:
    """Units and descriptions twice: for astropy, and on each field for other readers."""
    fields = [
        field.with_metadata({"unit": str(column.unit or ""), "description": column.description or ""})
        for field, column in zip(schema, table.itercols(), strict=True)
    ]
    return pa.schema(fields, {_HEADER: "\n".join(meta.get_yaml_from_table(table[:0]))})
