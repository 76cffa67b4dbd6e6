"""The table adapter for SciPy sparse matrices, with costs proportional to the stored entries."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, Self, override

import numpy as np

from gbrs import _core
from gbrs.data.arrays import Array, as_numbers
from gbrs.data.columns import Column
from gbrs.data.core_matrix import CsrBuffers
from gbrs.data.tables.base import Table


class SparseTable(Table):
    """A sparse matrix.

    Attributes
    ----------
    csr : scipy.sparse.csr_array
        The matrix in canonical format: the column indices of each row are strictly increasing.
    """

    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2:
            raise ValueError(f"X has shape {matrix.shape}, but must be 2-D: (rows, features)")
        _core.validate_shape(*matrix.shape)
        super().__init__(matrix.shape)
        _check_indices(matrix)
        source = matrix.tocsr()
        # SciPy caches `has_canonical_format`. A new object neither trusts a stale flag of the
        # input nor sets one on it.
        buffers = (as_numbers(source.data, "X"), source.indices, source.indptr)
        self.csr = sys.modules["scipy.sparse"].csr_array(buffers, shape=source.shape)
        if not self.csr.has_canonical_format:
            self.csr = self.csr.copy()
            self.csr.sum_duplicates()

    @property
    def values(self) -> Array:
        """The stored values, in row-major order."""
        values: Array = self.csr.data
        return values

    @override
    def get_column(self, index: int) -> Column:
        column: Array = self.csr[:, [index]].toarray().ravel()
        return column

    @override
    def take(self, rows: Array | None) -> Self:
        csr = self.csr.copy() if rows is None else self.csr[rows]
        return type(self)(csr).with_names(self.names)

    @override
    def take_columns(self, indices: list[int]) -> Self:
        selected = super().take_columns(indices)
        selected.csr = self.csr[:, indices].sorted_indices()
        return selected

    def to_buffers(self, values: Array, fill_values: Array) -> CsrBuffers:
        """Combine this table's sparsity pattern with encoded `values`."""
        return CsrBuffers(
            indptr=np.require(self.csr.indptr, np.int64, ["C", "A"]),
            indices=np.require(self.csr.indices, np.int32, ["C", "A"]),
            data=np.ascontiguousarray(values),
            fill_values=fill_values,
        )

    def iter_column_entries(self, columns: Sequence[int]) -> Iterator[tuple[int, Array]]:
        """Yield each of the ascending `columns` with the indices of its entries in `values`."""
        if not columns:
            return iter([])
        entries = np.flatnonzero(np.isin(self.csr.indices, columns))
        entries = entries[np.argsort(self.csr.indices[entries], kind="stable")]
        starts = np.searchsorted(self.csr.indices[entries], columns[1:])
        return zip(columns, np.split(entries, starts), strict=True)

    def find_entry_rows(self, entries: Array) -> Array:
        """Return the row of each entry, given its index in `values`."""
        return np.searchsorted(self.csr.indptr, entries, side="right") - 1


def _check_indices(matrix: Any) -> None:
    """Validate the index arrays, because SciPy's format conversions crash on invalid ones."""
    row_count, column_count = matrix.shape
    if matrix.format == "coo":
        _check_index_range(matrix.row, row_count, matrix.shape)
        _check_index_range(matrix.col, column_count, matrix.shape)
    elif matrix.format in ("csr", "csc"):
        major_size, minor_size = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
        indptr = matrix.indptr
        stored_count = min(len(matrix.indices), len(matrix.data))
        if (
            len(indptr) != major_size + 1
            or indptr[0] != 0
            or indptr[-1] > stored_count
            or (np.diff(indptr) < 0).any()
        ):
            raise ValueError(
                "X is an invalid sparse matrix: its indptr is inconsistent with its stored entries"
            )
        _check_index_range(matrix.indices[: indptr[-1]], minor_size, matrix.shape)


def _check_index_range(indices: Array, size: int, shape: tuple[int, int]) -> None:
    if len(indices) and not 0 <= indices.min() <= indices.max() < size:
        index = indices[(indices < 0) | (indices >= size)][0]
        raise ValueError(f"X has shape {shape}, but stores an entry at index {index}")
