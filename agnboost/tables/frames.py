"""Between astropy's tables and pandas DataFrames."""

import pandas as pd
import pyarrow as pa
from astropy.table import Table

from agnboost.tables.arrow import to_column
from agnboost.tables.chunks import check_columns


def from_frame(frame: pd.DataFrame) -> Table:
    """The index is ignored, unless it is named `id` and no column is."""
    names = [str(name) for name in frame.columns]
    check_columns(names)
    series = dict(zip(names, (column for _, column in frame.items()), strict=True))
    if str(frame.index.name).lower() == "id" and "id" not in map(str.lower, names):
        series = {frame.index.name: frame.index.to_series(), **series}
    return Table([to_column(name, _array(column)) for name, column in series.items()], copy=False)


def _array(series: pd.Series) -> pa.Array:
    if not getattr(series.dtype, "isnative", True):
        series = series.astype(series.dtype.newbyteorder("="))
    try:
        return pa.array(series, from_pandas=series.dtype.kind != "f" or pd.api.types.is_extension_array_dtype(series))
    except (pa.ArrowException, OverflowError):  # objects of several types, or integers past 64 bits
        return pa.array(series.astype("string"))
