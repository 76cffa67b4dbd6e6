"""Measures the training time and the network traffic on a local Dask cluster."""

import logging
from typing import Any

import numpy as np

import gbrs
from datasets import Array, make_dense
from measure import print_timings, time_interleaved
from workloads import Params

_PARAMS: Params = {"objective": "binary:logistic", "learning_rate": 0.1, "max_depth": 6}
_ROW_COUNT = 2_000_000
_FEATURE_COUNT = 28
_ROUND_COUNT = 100
_TRAFFIC_ROUND_COUNT = 20


def compare_on_cluster(worker_count: int) -> None:
    """Time `gbrs.dask`, single-process gbrs and `xgboost.dask`, and print gbrs's traffic.

    Each of the `worker_count` workers has one thread. The timer starts after the arrays are in the
    workers' memory.
    """
    import distributed
    import xgboost.dask

    from gbrs.dask import DaskDMatrix, train

    dataset = make_dense(_ROW_COUNT, _FEATURE_COUNT)
    X = dataset.X_train
    y = dataset.y_train
    with (
        distributed.LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            dashboard_address=None,
            silence_logs=logging.ERROR,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        dask_X = _scatter_array(client, X)
        dask_y = _scatter_array(client, y)
        fits = {
            "gbrs": lambda: train(
                client, _PARAMS, DaskDMatrix(client, dask_X, dask_y), _ROUND_COUNT
            ),
            "one process": lambda: gbrs.train(
                _PARAMS | {"nthread": worker_count}, (X, y), _ROUND_COUNT
            ),
            "xgboost": lambda: xgboost.dask.train(
                client,
                _PARAMS,
                xgboost.dask.DaskQuantileDMatrix(client, dask_X, dask_y),
                _ROUND_COUNT,
            ),
        }
        print_timings(
            f"{_ROW_COUNT:,} x {_FEATURE_COUNT}", time_interleaved(fits, min_repeat_count=2)
        )
        _print_traffic(client, dask_X, dask_y)


def _scatter_array(client: Any, array: Array) -> Any:
    """Return `array` as a Dask array with one partition on each worker."""
    import dask.array

    addresses = list(client.nthreads())
    partitions = []
    for chunk, address in zip(np.array_split(array, len(addresses)), addresses, strict=True):
        future = client.scatter(chunk, workers=[address])
        partitions.append(dask.array.from_delayed(future, chunk.shape, chunk.dtype))
    return dask.array.concatenate(partitions)


def _print_traffic(client: Any, dask_X: Any, dask_y: Any) -> None:
    """Print the traffic of one worker before the first round, and for each tree."""
    from gbrs.dask import DaskDMatrix
    from gbrs.dask.coordinator import WorkerResult, run_on_workers

    def train_rounds(round_count: int) -> WorkerResult:
        return run_on_workers(
            client,
            [DaskDMatrix(client, dask_X, dask_y)],
            lambda shards: gbrs.train(_PARAMS, shards[0], round_count),
        )

    def print_line(phase: str, exchange_count: float, bytes_sent: float) -> None:
        print(
            f"  {phase}: {exchange_count:.0f} exchanges, {bytes_sent / 1e6:.2f} MB sent per worker"
        )

    setup = train_rounds(0)
    total = train_rounds(_TRAFFIC_ROUND_COUNT)
    print_line("setup", setup.exchange_count, setup.bytes_sent)
    print_line(
        "each tree",
        (total.exchange_count - setup.exchange_count) / _TRAFFIC_ROUND_COUNT,
        (total.bytes_sent - setup.bytes_sent) / _TRAFFIC_ROUND_COUNT,
    )
