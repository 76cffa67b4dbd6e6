"""Cheap tests that select the columns that may lose precision in float32.

Only those columns are sorted to fit an `AffineTransform`. A column is selected by its range, or by
a collision in a row sample, because a few outliers can widen the range of a narrow cluster.
"""

import numpy as np

from gbrs.data.arrays import Array, as_floats
from gbrs.data.encoding.scaling import (
    MAX_EXACT_INTEGER,
    MIN_MAGNITUDE,
    get_missing_mask,
    is_narrow_range,
)
from gbrs.data.tables.sparse import SparseTable

_SAMPLE_ROW_COUNT = 256


def is_exact_in_float32(values: Array) -> bool:
    """Return whether float32 represents every value of the dtype of `values`."""
    return np.can_cast(values.dtype, np.float32)


def get_sample_stride(row_count: int) -> int:
    """Return the distance between the sampled rows of a table."""
    return max(1, -(-row_count // _SAMPLE_ROW_COUNT))


def compute_range(values: Array) -> Array:
    """Return the minima and maxima along the first axis as float64, ignoring NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array([np.fmin.reduce(values), np.fmax.reduce(values)], float)


def may_lose_precision(ranges: Array, sample: Array, missing: float) -> Array:
    """Return a mask of columns, given `ranges` of shape (2, columns) and a `sample` of the rows."""
    has_collision = _find_collisions(np.sort(sample, axis=0)).any(axis=0)
    # A sentinel at either end hides the range of the actual values.
    has_sentinel_bound = get_missing_mask(ranges, missing).any(axis=0)
    return np.asarray(_may_lose_precision_by_range(ranges) | has_collision | has_sentinel_bound)


def screen_dense_columns(array: Array, missing: float) -> list[int]:
    """Return the columns of a 2-D array that may lose precision."""
    if is_exact_in_float32(array) or array.size == 0:
        return []
    values = as_floats(array, np.float64) if hasattr(array, "mask") else array
    sample = values[:: get_sample_stride(len(values))]
    column_mask = may_lose_precision(compute_range(values), sample, missing)
    return [int(column) for column in np.flatnonzero(column_mask)]


def screen_sparse_columns(table: SparseTable, missing: float, absent_is_missing: bool) -> list[int]:
    """Return the columns that may lose precision, by the same tests as for a dense array."""
    values = table.values
    if is_exact_in_float32(values) or values.size == 0:
        return []
    # The comparison converts integers to float64, so it is only exact below 2**53.
    if np.array_equal(as_floats(values, np.float32), values) and abs(values).max() < 2**53:
        return []

    row_count, column_count = table.shape
    columns = table.csr.indices
    is_fully_stored = np.bincount(columns, minlength=column_count) == row_count
    # The range includes 0 if the column has absent entries that count as zeros.
    ranges = np.tile(np.where(is_fully_stored | absent_is_missing, np.nan, 0), (2, 1))
    floats = as_floats(values, np.float64)
    np.fmin.at(ranges[0], columns, floats)
    np.fmax.at(ranges[1], columns, floats)
    has_sentinel_bound = get_missing_mask(ranges, missing).any(axis=0) & (missing != 0)
    column_mask = _may_lose_precision_by_range(ranges) | has_sentinel_bound

    sample = table.csr[:: get_sample_stride(row_count)]
    order = np.lexsort((sample.data, sample.indices))
    sample_columns = sample.indices[order]
    collisions = _find_collisions(sample.data[order]) & (np.diff(sample_columns) == 0)
    column_mask[sample_columns[1:][collisions]] = True
    return [int(column) for column in np.flatnonzero(column_mask)]


def _find_collisions(sorted_values: Array) -> Array:
    """Return a mask of the adjacent pairs that differ, but are equal in float32."""
    rounded = as_floats(sorted_values, np.float32)
    return np.asarray((sorted_values[1:] != sorted_values[:-1]) & (rounded[1:] == rounded[:-1]))


def _may_lose_precision_by_range(ranges: Array) -> Array:
    minima, maxima = ranges
    with np.errstate(over="ignore", invalid="ignore"):
        magnitudes = abs(ranges).max(axis=0)
        spreads = maxima - minima
    is_extreme = (magnitudes > MAX_EXACT_INTEGER) | (magnitudes < MIN_MAGNITUDE)
    return np.asarray((is_extreme | is_narrow_range(spreads, magnitudes)) & (magnitudes > 0))
