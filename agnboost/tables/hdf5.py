"""Reading HDF5: a dataset of records, as astropy writes, or a group with a dataset for each column."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from astropy.table import Column, Table

from agnboost.errors import AGNBoostError
from agnboost.tables.chunks import Chunks, check_columns, fitting_rows, with_astropy_header


def _columns(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """The group's plain datasets, if there are several and they have one length."""
    found = {name: item for name, item in group.items() if isinstance(item, h5py.Dataset) and item.shape}
    plain = len(found) > 1 and not any(item.dtype.names for item in found.values())
    return found if plain and len({len(item) for item in found.values()}) == 1 else {}


def names(path: Path) -> dict[str, int]:
    found = []

    def visit(name: str, item: h5py.HLObject) -> None:
        if "pandas_type" in item.attrs:
            raise AGNBoostError("it is in pandas' own layout, which uses pickle: save it with to_parquet")
        if _columns(item) if isinstance(item, h5py.Group) else getattr(item, "shape", None) and item.dtype.names:
            found.append(name)

    with h5py.File(path) as file:
        visit("/", file)
        file.visititems(visit)
    return {name: number for number, name in enumerate(found, start=1)}


def read(path: Path, number: int, rows: int | None) -> Chunks:
    name = list(names(path))[number - 1]
    with h5py.File(path) as file:
        item = file[name]
        columns = _columns(item) if isinstance(item, h5py.Group) else dict.fromkeys(item.dtype.names, item)
        check_columns(list(columns))
        total = len(next(iter(columns.values())))
    step = fitting_rows(rows, len(columns))

    def tables() -> Iterator[Table]:
        with h5py.File(path) as file:
            for start in range(0, max(total, 1), step):
                yield _table(file, name, slice(start, min(start + step, total)))

    return Chunks(total, tables())


def _table(file: h5py.File, name: str, rows: slice) -> Table:
    if isinstance(file[name], h5py.Group):
        table = Table({key: _values(item[rows]) for key, item in _columns(file[name]).items()}, copy=False)
        for key, column in table.columns.items():
            attributes = file[name][key].attrs
            column.unit = attributes.get("unit", attributes.get("units"))
        return table
    records = file[name][rows]
    table = Table([Column(_values(records[key]), name=key) for key in records.dtype.names], copy=False)
    if (lines := file.get(f"{name}.__table_column_meta__")) is None:
        return table
    return with_astropy_header(table, [line.decode() for line in lines])


def _values(values: np.ndarray) -> np.ndarray:
    return values.astype(bytes) if h5py.check_string_dtype(values.dtype) else values
