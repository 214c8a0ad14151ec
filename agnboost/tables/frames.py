"""Between astropy's tables and pandas DataFrames. A column's type never depends on whether it has blanks."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from astropy.table import Column, MaskedColumn, Table

from agnboost.tables.arrow import to_column
from agnboost.tables.chunks import check_columns


def from_frame(frame: pd.DataFrame) -> Table:
    """The index is ignored, unless it is named `id` and no column is."""
    names = [str(name) for name in frame.columns]
    check_columns(names)
    series = dict(zip(names, (column for _, column in frame.items()), strict=True))
    if str(frame.index.name).lower() == "id" and "id" not in map(str.lower, names):
        series = {frame.index.name: frame.index.to_series(), **series}
    return Table({name: _column(name, column) for name, column in series.items()}, copy=False)


def _column(name: str, series: pd.Series) -> Column | np.ndarray:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
        return series.to_numpy()
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of several types, or integers past 64 bits
        array = pa.array(series.astype("string"))
    column = to_column(name, array)
    return MaskedColumn(column, copy=False) if column.dtype.kind in "iub" else column


def to_frame(table: Table) -> pd.DataFrame:
    """Text, and masked integers and booleans, take pandas' nullable types."""
    return pd.DataFrame({name: _values(column) for name, column in table.columns.items()})


def _values(column: Column) -> Any:
    values = np.asarray(column).astype(column.dtype.newbyteorder("="), copy=False)
    mask = np.ma.getmaskarray(column)
    if values.dtype.kind == "f":
        return np.where(mask, np.nan, values)
    if values.dtype.kind != "U" and not isinstance(column, MaskedColumn):
        return values
    array = pd.array(values)
    array[mask] = pd.NA
    return array
