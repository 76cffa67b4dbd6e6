"""The feature buffers that the core borrows."""

from typing import NamedTuple

import numpy as np

from gbrs.data.arrays import Array


class CsrBuffers(NamedTuple):
    """A matrix in compressed sparse row format, with SciPy's field names."""

    indptr: Array
    indices: Array
    data: Array
    fill_values: Array
    """For each column, the value of the entries that are not stored."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and columns."""
        return len(self.indptr) - 1, len(self.fill_values)

    def compute_row_indices(self) -> Array:
        """Return the row of each stored value."""
        return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))


class CoreMatrix(NamedTuple):
    """Encoded features: a float32 or float64 array, or a sparse matrix."""

    values: Array | CsrBuffers
    missing: float
    """A sentinel that denotes a missing value, in addition to NaN."""

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return int(self.values.shape[0])

    def to_dense(self) -> Array:
        """Return `values` as a 2-D array. Dense values are not copied."""
        matrix = self.values
        if not isinstance(matrix, CsrBuffers):
            return matrix
        dense = np.tile(matrix.fill_values, (self.row_count, 1))
        dense[matrix.compute_row_indices(), matrix.indices] = matrix.data
        return dense


class EncodedBatch(NamedTuple):
    """The encoded features of consecutive rows of a dataset."""

    matrix: CoreMatrix
    rows: slice
