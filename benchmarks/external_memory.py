"""Times training from batches, on a dataset that is larger than the process's memory limit."""

import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import gbrs
from datasets import Array, make_dense
from isolation import run_in_subprocess
from measure import measure_peak_memory, read_memory_megabytes
from workloads import Params

_PARAMS: Params = {"objective": "binary:logistic", "learning_rate": 0.1, "max_depth": 6}
_BATCH_COUNT = 200
_BATCH_SIZE = 250_000
_FEATURE_COUNT = 28
_ROUND_COUNT = 10
_MEMORY_LIMIT_BYTES = 5_000_000_000


class _Timings(NamedTuple):
    binning_seconds: float
    training_seconds: float


def train_under_memory_limit(thread_count: int) -> None:
    """Print the binning time, the training time and the peak memory of one fit."""
    timings, peak_megabytes = run_in_subprocess(partial(_measure_fit, thread_count))
    row_count = _BATCH_COUNT * _BATCH_SIZE
    dataset_bytes = row_count * _FEATURE_COUNT * np.dtype(np.float32).itemsize
    print(
        f"  {row_count:,} x {_FEATURE_COUNT} is {dataset_bytes / 1e9:.1f} GB. With a limit of "
        f"{_MEMORY_LIMIT_BYTES / 1e9:.1f} GB: binned in {timings.binning_seconds:.0f} s, "
        f"{_ROUND_COUNT} rounds in {timings.training_seconds:.0f} s, "
        f"peak memory {peak_megabytes / 1000:.2f} GB"
    )


def _measure_fit(thread_count: int) -> tuple[_Timings, float]:
    """Limit the memory of this process, and return the timings and peak megabytes of a fit."""
    import resource

    dataset = make_dense(_BATCH_SIZE, _FEATURE_COUNT)

    def iter_batches() -> Iterator[tuple[Array, Array]]:
        # Sampling new values for each batch would take longer than the training.
        for batch_index in range(_BATCH_COUNT):
            yield dataset.X_train + np.float32(batch_index / 10_000), dataset.y_train

    def time_fit() -> _Timings:
        start_time = time.perf_counter()
        matrix = gbrs.QuantileDMatrix(iter_batches)
        matrix.get_quantile_cut()
        binning_end_time = time.perf_counter()
        gbrs.train(_PARAMS | {"nthread": thread_count}, matrix, _ROUND_COUNT)
        return _Timings(binning_end_time - start_time, time.perf_counter() - binning_end_time)

    # Like the peak, the limit excludes the memory that the benchmark has already allocated.
    limit_bytes = _MEMORY_LIMIT_BYTES + int(1e6 * read_memory_megabytes("VmData"))
    resource.setrlimit(resource.RLIMIT_DATA, (limit_bytes, limit_bytes))
    return measure_peak_memory(time_fit)
