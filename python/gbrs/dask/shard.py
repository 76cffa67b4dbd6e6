"""Conversion of a worker's partitions to a distributed `DMatrix`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gbrs._messages import format_items
from gbrs.dask.partitions import compute_partition_checksum
from gbrs.data.arrays import Array, as_vector
from gbrs.data.dataset import Dataset
from gbrs.data.dmatrix import DMatrix, QuantileDMatrix
from gbrs.data.factorize import factorize
from gbrs.data.tables.batch_source import BatchFields, scan_batch_source
from gbrs.data.transport import Transport


class ShardSpec(NamedTuple):
    """What every worker needs to know about a `DaskDMatrix`."""

    options: dict[str, Any]
    """The arguments of `QuantileDMatrix` that are not per row."""
    empty_partition: BatchFields
    checksums: list[dict[str, int]]
    """By partition index, and then by field."""


def create_shard(
    spec: ShardSpec, partitions: dict[int, BatchFields], transport: Transport
) -> DMatrix:
    """Wrap the local `partitions`, which are keyed by index. All workers must call this."""
    for index, fields in partitions.items():
        checksums = {name: compute_partition_checksum(name, fields[name]) for name in fields}
        if checksums != spec.checksums[index]:
            raise ValueError(
                f"partition {index} was lost, and Dask recomputed it with different values, so its "
                "rows and labels may not match. Create the DaskDMatrix again."
            )
    if not partitions:
        # A worker without rows still needs the columns. It uses an index that no partition has.
        partitions = {len(spec.checksums) + transport.worker_rank: spec.empty_partition}
    indices = sorted(partitions)
    table, fields = scan_batch_source(
        lambda: (partitions[index] for index in indices), {}, transport, indices
    )
    shard = QuantileDMatrix(table, **fields, **spec.options)
    if "qid" in fields:
        _assign_global_query_ids(shard.internal_dataset, fields["qid"])
    return shard


def _assign_global_query_ids(dataset: Dataset, qid: Array) -> None:
    """Give the local queries the ids that they would have in a single process."""
    local_codes, local_qids = factorize(as_vector(qid, "qid"), "qid")
    qids_by_worker = [qids for qids in dataset.all_gather(local_qids) if len(qids)] or [local_qids]
    all_qids, worker_counts = np.unique(np.concatenate(qids_by_worker), return_counts=True)
    if split_qids := all_qids[worker_counts > 1].tolist():
        raise ValueError(
            f"the rows of qid {format_items(split_qids)} are on several workers. Keep each query "
            "in one partition, for example with shuffle(on='qid')."
        )
    if len(local_qids):
        global_ids = np.searchsorted(all_qids, local_qids).astype(np.uint32)
        dataset.info = replace(dataset.info, query_ids=global_ids[local_codes.astype(np.intp)])
