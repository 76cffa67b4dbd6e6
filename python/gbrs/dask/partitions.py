"""Splitting of Dask collections into aligned partitions, and summaries of their contents."""

from typing import Any, NamedTuple

import dask.array
import numpy as np

from gbrs.data.arrays import as_array, as_flat_float64
from gbrs.data.tables.batch_source import BatchFields
from gbrs.data.tables.checksums import compute_checksum, compute_sample_checksum
from gbrs.data.tables.dispatch import as_table

# A Dask array, data frame or series.
type DaskCollection = Any


class PartitionInfo(NamedTuple):
    """A summary of one partition of one argument of `DMatrix`."""

    row_count: int
    is_active: bool
    """Whether the partition has a row or, if it contains weights, a nonzero weight."""
    checksum: int
    empty_partition: Any
    """A partition of the same type with no rows."""


def split_into_partitions(collections: dict[str, DaskCollection | None]) -> list[BatchFields]:
    """Return, for each partition of `collections["data"]`, a delayed object per collection."""
    data = collections["data"]
    partitions_by_field: dict[str, list[Any]] = {}
    for name, collection in collections.items():
        if collection is None:
            continue
        if not hasattr(collection, "to_delayed") or not hasattr(collection, "ndim"):
            raise TypeError(
                f"{name} has type {type(collection).__name__}, but must be a Dask array, dataframe "
                "or series"
            )
        if isinstance(collection, dask.array.Array):
            collection = _rechunk_like(collection, data)
        # Optimizing each graph separately could give X and y different shuffles.
        delayed = collection.to_delayed(optimize_graph=False)
        partitions = list(delayed.ravel() if isinstance(delayed, np.ndarray) else delayed)
        partitions_by_field[name] = partitions
        expected_count = len(partitions_by_field["data"])
        if len(partitions) != expected_count:
            raise ValueError(
                f"{name} has {len(partitions)} partitions, but data has {expected_count}"
            )
    return [
        dict(zip(partitions_by_field, values, strict=True))
        for values in zip(*partitions_by_field.values(), strict=True)
    ]


def summarize_partition(field: str, values: Any) -> PartitionInfo:
    """Summarize a computed partition of the `DMatrix` argument `field`."""
    row_count = values.shape[0]
    is_active = row_count > 0
    if field == "weight":
        is_active = as_flat_float64(values, field).astype(np.float32).any()
    indexer = values.iloc if hasattr(values, "iloc") else values
    return PartitionInfo(
        row_count=row_count,
        is_active=bool(is_active),
        checksum=compute_partition_checksum(field, values),
        empty_partition=indexer[:0].copy(),
    )


def compute_partition_checksum(field: str, values: Any) -> int:
    """Return a checksum of a computed partition. For the features, it covers a sample of rows."""
    if field == "data":
        return compute_sample_checksum(as_table(values))
    return compute_checksum(as_array(values, field))


def _rechunk_like(array: DaskCollection, data: DaskCollection) -> DaskCollection:
    """Put complete rows in each chunk, using the row chunks of `data` if their sizes are known."""
    chunks: dict[int, Any] = dict.fromkeys(range(1, array.ndim), -1)
    if isinstance(data, dask.array.Array) and array.shape[0] == data.shape[0]:
        chunks[0] = data.chunks[0]
    return array.rechunk(chunks)
