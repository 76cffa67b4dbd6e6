"""Selection of the table adapter for an input type."""

import os
from collections.abc import Iterator, Mapping

import numpy as np

from gbrs.data.arrays import TableLike, as_array
from gbrs.data.tables.base import ArrayTable, RecordsTable, Table
from gbrs.data.tables.sparse import SparseTable


def is_arrow_dataset(X: object) -> bool:
    """Return whether `X` is a pyarrow dataset or scanner."""
    return hasattr(X, "count_rows") and hasattr(X, "to_batches")


def as_table(X: TableLike) -> Table:
    """Wrap an in-memory table in its adapter. A single dict is one row."""
    if isinstance(X, Table):
        return X
    if hasattr(X, "tocsr"):
        return SparseTable(X)
    if isinstance(X, Mapping):
        if X and all(map(_is_collection, X.values())):
            raise TypeError(
                "X is a dict of columns, but a dict is interpreted as one row. Convert X to a "
                "data frame."
            )
        return RecordsTable([X])
    if isinstance(X, (str, os.PathLike)):
        raise TypeError(
            f"X is the path {X!r}, but gbrs does not read data files. Load the file first, for "
            "example with pandas.read_csv or sklearn.datasets.load_svmlight_file."
        )
    if (
        _is_list_of_batches(X)
        or isinstance(X, Iterator)
        or is_arrow_dataset(X)
        or hasattr(X, "__dask_graph__")
    ):
        raise TypeError(
            f"X has type {type(X).__name__}, which is not an in-memory table. "
            "Pass a pyarrow dataset or a function that returns an iterator of batches to "
            "QuantileDMatrix, or use gbrs.dask."
        )
    if isinstance(X, (list, tuple)):
        if X and isinstance(X[0], Mapping):
            return RecordsTable(X)
    elif not isinstance(X, np.ndarray):
        # This module imports narwhals, which takes longer than importing all of gbrs.
        from gbrs.data.tables.frame import FrameTable

        if (frame := FrameTable.from_native(X)) is not None:
            return frame
    return ArrayTable(as_array(X, "X"))


def _is_collection(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str)


def _is_list_of_batches(X: object) -> bool:
    """Return whether `X` has the form [(X0, y0), (X1, y1), ...]."""
    if not (isinstance(X, list) and X and isinstance(X[0], tuple) and X[0]):
        return False
    return getattr(X[0][0], "ndim", 0) == 2
