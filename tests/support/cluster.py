"""Builds Dask collections whose partitions are pinned to specific workers."""

from itertools import cycle, pairwise

import dask
import dask.array
import dask.dataframe
import numpy as np

import gbrs.dask


def scatter_partitions(client, values, boundaries, worker_indices):
    """Split `values` at the rows `boundaries`, and assign the partitions round-robin to workers.

    `worker_indices` index the sorted worker addresses. Returns a Dask array or dataframe.
    """
    addresses = sorted(client.nthreads())
    partitions = [values[start:end] for start, end in pairwise([0, *boundaries, None])]
    futures = [
        client.submit(lambda partition=partition: partition, workers=[addresses[index]], pure=False)
        for partition, index in zip(partitions, cycle(worker_indices))
    ]
    if not isinstance(values, np.ndarray):
        with dask.config.set({"dataframe.convert-string": False}):
            return dask.dataframe.from_delayed(futures, values[:0], verify_meta=False)

    name = f"scatter-{futures[0].key}"
    trailing_shape = values.shape[1:]
    trailing_indices = [0] * len(trailing_shape)
    graph = {(name, index, *trailing_indices): future for index, future in enumerate(futures)}
    row_counts = tuple(len(partition) for partition in partitions)
    chunks = (row_counts, *((length,) for length in trailing_shape))
    return dask.array.Array(graph, name, chunks, values.dtype)


def make_dask_dmatrix(client, dmatrix_args, boundaries, worker_indices=(0, 1, 2)):
    """Build a `DaskDMatrix` by applying `scatter_partitions` to each of `dmatrix_args`."""
    collections = {
        name: scatter_partitions(client, values, boundaries, worker_indices)
        for name, values in dmatrix_args.items()
    }
    return gbrs.dask.DaskDMatrix(client, **collections)


def train_distributed(client, params, data, round_count=4, **options):
    """Train on the cluster and return the booster. By default, `data` is also the eval set."""
    options = {"evals": [(data, "train")], "verbose_eval": False} | options
    return gbrs.dask.train(client, params, data, round_count, **options)["booster"]


def get_partition_workers(client, partitions):
    """Return the addresses of the workers that store the features of `partitions`."""
    workers_by_key = client.who_has([partition["data"] for partition in partitions])
    return set().union(*workers_by_key.values())
