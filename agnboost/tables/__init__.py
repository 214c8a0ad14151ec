"""Tables in and out of files, whole or in chunks. Nothing here knows about bands."""

from agnboost.tables.chunks import CHUNK_ROWS, MAX_COLUMNS, Chunks
from agnboost.tables.read import iter_chunks, read_table, read_tables, table_names, text_header
from agnboost.tables.write import check_table_output, table_writer, write_table

__all__ = [
    "CHUNK_ROWS",
    "MAX_COLUMNS",
    "Chunks",
    "check_table_output",
    "iter_chunks",
    "read_table",
    "read_tables",
    "table_names",
    "table_writer",
    "text_header",
    "write_table",
]
