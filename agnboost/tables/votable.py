"""VOTable. astropy reads it and writes its header; Arrow writes the rows, far sooner."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from astropy.io import votable
from astropy.io.votable.tree import Info
from astropy.table import Column, MaskedColumn, Table
from astropy.utils.xml.iterparser import get_xml_iterator

from agnboost.errors import AGNBoostError
from agnboost.tables.chunks import Chunks, split


def names(path: Path) -> dict[str, int]:
    found = []
    with get_xml_iterator(str(path)) as events:
        for start, tag, attributes, _ in events:
            if start and tag == "TABLE":
                found.append(attributes.get("name"))
            elif start and tag == "STREAM" and "href" in attributes:
                raise AGNBoostError("its rows are kept at another address: save a copy that holds them, with TOPCAT")
    return {name if name and found.count(name) == 1 else str(n): n for n, name in enumerate(found, start=1)}


def read(path: Path, number: int, rows: int | None) -> Chunks:
    element = votable.parse(path, table_number=number - 1, verify="ignore").get_table_by_index(number - 1)
    table = element.to_table(use_names_over_ids=True)
    for name, column in table.columns.items():
        if column.dtype.kind == "O" and all(isinstance(value, str) for value in np.asarray(column)[:1]):
            text = np.asarray(column).astype(str)
            table[name] = MaskedColumn(text, mask=text == "", description=column.description)
    table.meta.update((info.name, info.value) for info in element.infos)
    return split(table, rows)


@contextmanager
def writer(file: IO[bytes], folder: Path) -> Iterator[Callable[[Table], None]]:
    import pyarrow as pa
    import pyarrow.compute as pc

    from agnboost.tables.arrow import to_arrow

    ending: list[bytes] = []

    def cells(array: pa.ChunkedArray) -> pa.ChunkedArray:
        kind = array.type
        if pa.types.is_fixed_size_list(kind):
            vectors = array.combine_chunks()
            items = cells(pa.chunked_array([vectors.flatten()])).combine_chunks()
            items = pc.if_else(pc.equal(items, ""), "NaN", items)
            return pc.binary_join(
                pa.FixedSizeListArray.from_arrays(items, kind.list_size).cast(pa.list_(pa.string())), " "
            )
        text = array.cast(pa.string()).fill_null("")
        if pa.types.is_floating(kind):
            text = pc.if_else(pc.is_nan(array).fill_null(False), "", text)
            if pc.any(pc.is_inf(array)).as_py():
                text = pc.replace_substring(pc.replace_substring(text, "-inf", "-Inf"), "inf", "+Inf")
        elif not pa.types.is_integer(kind):
            for mark, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\r", "&#13;")):
                text = pc.replace_substring(text, mark, entity)
            if pc.any(pc.match_substring_regex(text, r"[\x00-\x08\x0b\x0c\x0e-\x1f]")).as_py():
                raise AGNBoostError("VOTable cannot hold the control characters in this table's text: write .parquet")
        return text

    def append(chunk: Table) -> None:
        if not ending:
            document = _document(chunk)
            cut = document.find(b"<INFO") if chunk.meta else document.find(b"</TABLE>")  # INFO must follow the rows
            file.write(document[:cut] + b"<DATA><TABLEDATA>\n")
            ending.append(b"</TABLEDATA></DATA>" + document[cut:])
        rows = pc.binary_join_element_wise(*map(cells, to_arrow(chunk).columns), "</TD><TD>").to_pylist()
        if rows:
            file.write(("<TR><TD>" + "</TD></TR>\n<TR><TD>".join(rows) + "</TD></TR>\n").encode())

    yield append
    file.write(ending[0])


def _document(table: Table) -> bytes:
    """The table without its rows. Text has no fixed length, so that later chunks may hold longer text."""
    empty = Table()
    for name, column in table.columns.items():
        if column.dtype.kind in "OcV" or (column.dtype.kind in "US" and column.ndim > 1):
            raise AGNBoostError(f"the column {name!r} holds neither numbers nor single texts: write .parquet")
        # VOTable has no unsigned integers but bytes.
        signed = {"i1": "i2", "u2": "i4", "u4": "i8", "u8": "U1", "f2": "f4"}.get(column.dtype.str[1:], column.dtype)
        dtype = signed if column.dtype.kind in "biuf" else "U1"
        empty[name] = Column(np.zeros((0, *column.shape[1:]), dtype), unit=column.unit, description=column.description)
    document = votable.from_table(empty)
    element = document.get_first_table()
    for field in element.fields:
        if field.datatype == "bit":
            field.datatype = "boolean"
        elif field.datatype in ("char", "unicodeChar"):
            field.arraysize = "*"
    element.infos.extend(Info(name=str(key), value=str(value)) for key, value in table.meta.items())
    buffer = io.BytesIO()
    document.to_xml(buffer)
    return buffer.getvalue()
