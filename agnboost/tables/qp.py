"""Distributions in qp's layout: the tables `meta`, `data` and `ancil` of a histogram ensemble, in HDF5 or FITS."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from agnboost.errors import AGNBoostError
from agnboost.files import PathLike
from agnboost.tables import fits

# Takes a chunk's densities, (rows, bins), and its table of identifiers and point values.
Append = Callable[[np.ndarray, Table], None]


def check_qp_name(path: PathLike) -> None:
    """qp goes by the extension, and expects other layouts under .h5 and .parquet."""
    if Path(path).suffix not in (".hdf5", ".fits"):
        raise AGNBoostError(f"cannot write distributions that qp opens to {path}: end the name in .hdf5 or .fits")


@contextmanager
def qp_writer(path: Path, edges: np.ndarray, rows: int, notes: Mapping[str, Any]) -> Iterator[Append]:
    """A function that appends a chunk, to be called for `rows` rows in all. `path` is written in place."""
    check_qp_name(path)
    meta = {"pdf_name": np.array([b"hist"]), "pdf_version": np.array([0]), "bins": edges[None]}
    yield from _fits(path, meta, notes) if path.suffix == ".fits" else _hdf5(path, meta, rows, notes)


def _fits(path: Path, meta: dict[str, np.ndarray], notes: Mapping[str, Any]) -> Iterator[Append]:
    def append(densities: np.ndarray, table: Table) -> None:
        data(Table({"pdfs": densities}, meta={"EXTNAME": "data"}, copy=False))
        ancil(Table(table.columns, meta={"EXTNAME": "ancil"}, copy=False))

    with path.open("wb") as file:
        with fits.writer(file, path.parent) as first:
            first(Table(meta, meta={**notes, "EXTNAME": "meta"}))
        with fits.writer(file, path.parent) as ancil, fits.writer(file, path.parent) as data:
            yield append


def _hdf5(path: Path, meta: dict[str, np.ndarray], rows: int, notes: Mapping[str, Any]) -> Iterator[Append]:
    import h5py

    done = 0

    def put(name: str, values: np.ndarray) -> None:
        text = values.dtype.kind in "UO"
        if name not in file:
            file.create_dataset(name, (rows, *values.shape[1:]), h5py.string_dtype() if text else values.dtype)
        file[name][done : done + len(values)] = values.astype(str).astype(object) if text else values

    def append(densities: np.ndarray, table: Table) -> None:
        nonlocal done
        put("data/pdfs", densities)
        for name, column in table.columns.items():
            blank: Any = {"f": np.nan, "U": "", "O": ""}.get(column.dtype.kind, 0)
            put(f"ancil/{name}", np.asarray(np.ma.filled(column.data, blank)))
            if blank == 0 and np.ma.is_masked(column):  # HDF5 has no blank integer
                put(f"ancil/{name}_masked", column.mask)
        done += len(table)

    # Through a Python file, a full disk is an ordinary OSError.
    with path.open("w+b") as stream, h5py.File(stream, "w") as file:
        file.attrs.update({key: str(value) for key, value in notes.items()})
        for name, values in meta.items():
            file[f"meta/{name}"] = values
        yield append
