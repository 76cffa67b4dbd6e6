"""A table that is read one batch at a time, and can be distributed over several workers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn, Self, override

import numpy as np

from gbrs import _core
from gbrs.data.arrays import Array
from gbrs.data.columns import Column
from gbrs.data.tables.base import Table
from gbrs.data.transport import Transport, all_gather


class TableBatch(NamedTuple):
    """One batch of a `BatchedTable`."""

    table: Table
    rows: slice
    """The batch's range within the local rows."""
    global_row: int
    """The index of the batch's first row among the rows of all workers."""


class BatchedTable(Table):
    """A table that is read from its source on each pass.

    Parameters
    ----------
    start_pass : callable
        Returns a new iterator over the local batches.
    template : Table
        A table with the same columns as every batch.
    batch_row_counts : dict of int to int
        The row count of each local batch, keyed by its index among the batches of all workers.
    transport : Transport, optional
        The connection to the workers that hold the other batches.
    """

    def __init__(
        self,
        start_pass: Callable[[], Iterator[Table]],
        template: Table,
        batch_row_counts: dict[int, int],
        transport: Transport | None = None,
    ) -> None:
        super().__init__((sum(batch_row_counts.values()), template.shape[1]), template.names)
        self.start_pass = start_pass
        self.transport = transport
        self._batch_row_counts = batch_row_counts
        self._shard = _core.Shard(batch_row_counts, transport=transport)

    def iter_batches(self) -> Iterator[TableBatch]:
        """Read the source once, and yield each batch that is not empty."""
        start = 0
        for global_row, table in zip(self._shard.batch_offsets, self.start_pass(), strict=True):
            stop = start + table.shape[0]
            if stop > start:
                yield TableBatch(table.with_names(self.names), slice(start, stop), global_row)
            start = stop

    @override
    def get_shard(self) -> _core.Shard:
        return self._shard

    @override
    def all_gather_rows(self, values: Array) -> Array:
        if self.transport is None:
            return values
        local_batches = dict(zip(self._batch_row_counts, self._split_by_batch(values), strict=True))
        all_batches: dict[int, Array] = {}
        for worker_batches in all_gather(self.transport, local_batches):
            all_batches |= worker_batches
        return np.concatenate([all_batches[index] for index in sorted(all_batches)])

    @override
    def get_column(self, index: int) -> Column:
        raise ValueError(
            f"this operation requires all rows of {self.describe_column(index)} in memory, but X "
            "is in batches"
        )

    @override
    def take(self, rows: Array | None) -> Self:
        if rows is None:
            return self
        if self.transport is not None:
            raise ValueError(
                "rows cannot be held out from data that is distributed over workers. Pass an "
                "evaluation set."
            )
        if (np.diff(rows) <= 0).any():
            raise ValueError("X is in batches, so the row indices must be strictly increasing")
        row_mask = np.zeros(self.shape[0], bool)
        row_mask[rows] = True
        rows_by_batch = [np.flatnonzero(mask) for mask in self._split_by_batch(row_mask)]

        def start_pass() -> Iterator[Table]:
            for table, batch_rows in zip(self.start_pass(), rows_by_batch, strict=True):
                yield table.take(batch_rows)

        return type(self)(start_pass, self, dict(enumerate(map(len, rows_by_batch))))

    @override
    def take_columns(self, indices: list[int]) -> Self:
        selected = super().take_columns(indices)
        selected.start_pass = lambda: (table.take_columns(indices) for table in self.start_pass())
        return selected

    @override
    def __reduce__(self) -> NoReturn:
        raise TypeError("a matrix of batches cannot be pickled. Recreate it from its source.")

    def __copy__(self) -> Self:
        # The default implementation calls `__reduce__`.
        clone = type(self).__new__(type(self))
        clone.__dict__.update(self.__dict__)
        return clone

    def _split_by_batch(self, values: Array) -> list[Array]:
        return np.split(values, np.cumsum(list(self._batch_row_counts.values()))[:-1])
