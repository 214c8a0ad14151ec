"""Between astropy's tables and Arrow's, without a detour through floats that would round 64-bit identifiers."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Column, MaskedColumn, Table


def from_arrow(table: pa.Table | pa.RecordBatch) -> Table:
    """Nulls become masked cells. A field's `unit` and `description` are kept."""
    columns = []
    for field, array in zip(table.schema, table.columns, strict=True):
        notes = field.metadata or {}
        columns.append(
            to_column(
                field.name,
                array,
                unit=notes.get(b"unit", b"").decode() or None,
                description=notes.get(b"description", b"").decode() or None,
            )
        )
    return Table(columns, copy=False)


def to_column(name: str, array: pa.Array | pa.ChunkedArray, **notes: Any) -> Column:
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    values = _values(array)
    if not array.null_count or values.ndim > 1:
        return Column(values, name=name, copy=False, **notes)
    return MaskedColumn(values, name=name, mask=_values(array.is_null()), copy=False, **notes)


def _values(array: pa.Array) -> np.ndarray:
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if types.is_null(kind):
        return np.full(len(array), np.nan)
    if types.is_decimal(kind):
        # Databases export long identifiers as decimals without a fraction; text holds any length.
        whole = pa.int64() if kind.precision <= 18 else pa.string()
        return _values(array.cast(pa.float64() if kind.scale else whole))
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return array.cast(pa.large_string()).fill_null("").to_numpy(zero_copy_only=False).astype(str)
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        return array.cast(pa.large_binary()).fill_null(b"").to_numpy(zero_copy_only=False).astype(bytes)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lengths = pc.unique(pc.list_value_length(array)).to_pylist()
        if len(lengths) == 1 and not array.null_count:
            values = _values(array.flatten())
            return values.reshape(len(array), lengths[0], *values.shape[1:])
    if array.null_count and (types.is_integer(kind) or types.is_boolean(kind)):
        array = array.fill_null(pa.scalar(0).cast(kind))
    return array.to_numpy(zero_copy_only=False, writable=True)


def to_arrow(table: Table) -> pa.Table:
    """Masked cells become nulls, and vectors become lists of a fixed size."""
    return pa.table({name: _array(column) for name, column in table.columns.items()})


def _array(column: Column) -> pa.Array:
    values, mask = np.asarray(column), np.ma.getmask(column)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    flat = pa.array(values.ravel(), mask=mask.ravel() if mask.any() else None)
    return pa.FixedSizeListArray.from_arrays(flat, math.prod(values.shape[1:])) if values.ndim > 1 else flat
