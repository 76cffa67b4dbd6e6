"""Checksums that detect whether data has changed between two reads."""

import zlib
from typing import Any

import numpy as np

from gbrs.data.arrays import Array
from gbrs.data.columns import CategoricalColumn, Column, TemporalColumn
from gbrs.data.tables.base import Table

_SAMPLE_ROW_COUNT = 32


def compute_checksum(array: Array) -> int:
    """Return the CRC-32 of all elements of `array`."""
    array = np.asarray(array)
    if array.dtype.kind in "OTMm":
        array = array.astype("O").astype(str)
    # The transpose of a column-major array is contiguous without a copy.
    return zlib.crc32(np.ascontiguousarray(array.T if array.flags.fnc else array).data)


def compute_sample_checksum(table: Table) -> int:
    """Return the CRC-32 of evenly spaced rows, which cheaply detects reordered or replaced data."""
    row_count = table.shape[0]
    sample = table.take(np.arange(0, row_count, 1 + row_count // _SAMPLE_ROW_COUNT))
    if (array := sample.as_numeric_array()) is not None:
        return compute_checksum(np.ascontiguousarray(array))
    columns = [_to_list(sample.get_column(index)) for index in range(sample.shape[1])]
    return zlib.crc32(repr(columns).encode())


def _to_list(column: Column) -> Any:
    if isinstance(column, CategoricalColumn):
        return [None if code < 0 else column.categories[code] for code in column.codes.tolist()]
    return (column.ticks if isinstance(column, TemporalColumn) else column).tolist()
