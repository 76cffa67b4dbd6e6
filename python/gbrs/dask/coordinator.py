"""Starts and monitors one fit on all workers that hold its training rows."""

import threading
import time
import uuid
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import distributed

from gbrs import _core
from gbrs._messages import WarningRecord, capture_warnings, warn
from gbrs.booster import Booster
from gbrs.dask.client import Client
from gbrs.dask.data import DaskDMatrix
from gbrs.dask.shard import create_shard
from gbrs.dask.transport import (
    WorkerLostError,
    close_transport,
    connect_to_peers,
    get_transports,
    listen_for_peers,
)
from gbrs.data.dmatrix import DMatrix
from gbrs.data.tables.batch_source import BatchFields

# Trains on a worker's shard of each matrix, and returns the model.
type TrainFunction = Callable[[list[DMatrix]], Booster]

_POLL_INTERVAL_SECONDS = 0.5
_CONNECT_TIMEOUT_SECONDS = 20.0
# After one worker has failed, the others have this long to report the root cause.
_GRACE_PERIOD_SECONDS = 3.0


class WorkerResult(NamedTuple):
    """The result of one worker's task."""

    booster: Booster | None
    """Only rank 0 returns the model."""
    model_checksum: int
    warnings: list[WarningRecord]
    exchange_count: int
    bytes_sent: int

    def get_booster(self) -> Booster:
        """Return the model. This must be the result of rank 0."""
        assert self.booster is not None
        return self.booster


def run_on_workers(
    client: Client, matrices: Sequence[DaskDMatrix], train_function: TrainFunction
) -> WorkerResult:
    """Run `train_function` on each worker, and return the result of rank 0.

    The first of `matrices` is the training set. `train_function` gets one shard of each matrix.
    """
    if not any(matrices[0].is_active):
        raise ValueError("the training data has no rows with nonzero weight")
    assignments = _assign_partitions(client, matrices)
    addresses = sorted(set(assignments[0]))
    fit_id = f"gbrs-{uuid.uuid4().hex}"
    # Dask would search unserialized arguments for tasks, and threaded workers would share them.
    payload = cloudpickle.dumps((train_function, [matrix.shard_spec for matrix in matrices]))
    futures: dict[str, Any] = {}
    try:
        _connect_workers(client, fit_id, addresses)
        for rank, address in enumerate(addresses):
            partitions = [
                _select_partitions(matrix, matrix_addresses, address)
                for matrix, matrix_addresses in zip(matrices, assignments, strict=True)
            ]
            futures[address] = client.submit(
                _run_worker_task,
                fit_id,
                payload,
                partitions,
                key=f"{fit_id}-{rank}",
                workers=[address],
            )
        results = _wait_for_results(client, futures)
    except BaseException:
        _cancel_fit(client, fit_id, addresses, list(futures.values()))
        raise

    if len({result.model_checksum for result in results}) > 1:
        raise RuntimeError(
            "the workers trained different models. A callback must make the same changes to the "
            "model on every worker."
        )
    for record in dict.fromkeys(record for result in results for record in result.warnings):
        warn(record.message, record.category)
    return results[0]


def _assign_partitions(client: Client, matrices: Sequence[DaskDMatrix]) -> list[list[str]]:
    """Return a worker address for each partition of each matrix.

    A partition moves only if none of the workers that hold it has active training rows.
    """
    addresses_by_key = _locate_partitions(client, matrices)
    row_count_by_worker = Counter[str]()
    address_by_key: dict[Any, str] = {}

    def assign_to_least_loaded(key: Any, row_count: int, candidates: Iterable[str]) -> None:
        address = min(sorted(candidates), key=row_count_by_worker.__getitem__)
        address_by_key[key] = address
        row_count_by_worker[address] += row_count

    training = matrices[0]
    for key, row_count, is_active in zip(
        _get_data_keys(training), training.row_counts, training.is_active, strict=True
    ):
        if is_active:
            assign_to_least_loaded(key, row_count, addresses_by_key[key])
    training_workers = set(row_count_by_worker)
    for matrix in matrices:
        for key, row_count in zip(_get_data_keys(matrix), matrix.row_counts, strict=True):
            if key not in address_by_key:
                local_workers = training_workers.intersection(addresses_by_key[key])
                assign_to_least_loaded(key, row_count, local_workers or training_workers)
    return [[address_by_key[key] for key in _get_data_keys(matrix)] for matrix in matrices]


def _locate_partitions(client: Client, matrices: Sequence[DaskDMatrix]) -> dict[Any, list[str]]:
    """Wait until every partition is in memory, and return the workers that hold each key."""
    futures = [
        future for matrix in matrices for fields in matrix.partitions for future in fields.values()
    ]
    addresses_by_key: dict[Any, list[str]] = {}
    # If a worker is lost in the meantime, Dask recomputes its partitions.
    while not (addresses_by_key and all(addresses_by_key.values())):
        try:
            distributed.wait(futures)
        except CancelledError as error:
            cause = "some partitions were lost, and Dask cannot recompute them"
            raise _make_worker_lost_error(cause) from error
        # This raises the exception of any partition that failed.
        client.gather([future for future in futures if future.status != "finished"])
        addresses_by_key = client.who_has(futures)
    return addresses_by_key


def _get_data_keys(matrix: DaskDMatrix) -> list[Any]:
    return [fields["data"].key for fields in matrix.partitions]


def _select_partitions(
    matrix: DaskDMatrix, assigned_addresses: list[str], address: str
) -> dict[int, BatchFields]:
    return {
        index: fields
        for index, fields in enumerate(matrix.partitions)
        if assigned_addresses[index] == address
    }


def _connect_workers(client: Client, fit_id: str, addresses: list[str]) -> None:
    def connect_all() -> None:
        client.run(listen_for_peers, fit_id, addresses, workers=addresses)
        client.run(connect_to_peers, fit_id, workers=addresses)

    try:
        _run_in_daemon_thread(connect_all).result(_CONNECT_TIMEOUT_SECONDS)
    except OSError as error:
        raise _make_worker_lost_error("a worker left or is not responding") from error


def _run_in_daemon_thread(function: Callable[[], object]) -> Future[object]:
    """Call `function` in a thread that is never joined, because a frozen worker never replies."""
    future = Future[object]()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return future


def _wait_for_results(client: Client, futures: dict[str, Any]) -> list[WorkerResult]:
    """Return the results by rank, or raise the root cause of a failure instead of its effects."""
    deadline = float("inf")
    while time.monotonic() < deadline:
        pending = [future for future in futures.values() if not future.done()]
        if not pending:
            break
        with suppress(TimeoutError):
            distributed.wait(pending, _POLL_INTERVAL_SECONDS, "FIRST_COMPLETED")
        if lost_addresses := futures.keys() - client.nthreads().keys():
            raise _make_worker_lost_error(f"worker {min(lost_addresses)} left")
        if any(future.status == "error" for future in futures.values()):
            deadline = min(deadline, time.monotonic() + _GRACE_PERIOD_SECONDS)

    errors = {
        address: future.exception()
        for address, future in futures.items()
        if future.status == "error"
    }
    for address, error in errors.items():
        if not isinstance(error, (WorkerLostError, distributed.KilledWorker)):
            error.add_note(f"Raised on worker {address}. Row indices refer to that worker's rows.")
            raise error.with_traceback(futures[address].traceback())
    if errors:
        raise _make_worker_lost_error(str(next(iter(errors.values()))))
    return list(client.gather(list(futures.values())))


def _make_worker_lost_error(cause: str) -> WorkerLostError:
    return WorkerLostError(
        f"training stopped because {cause}. Train again, or resume from a checkpoint with "
        "xgb_model."
    )


def _cancel_fit(client: Client, fit_id: str, addresses: list[str], futures: list[Any]) -> None:
    for address in addresses:
        _run_in_daemon_thread(partial(client.run, close_transport, fit_id, workers=[address]))
    if futures and client.status == "running":
        client.cancel(futures)


def _run_worker_task(
    fit_id: str, payload: bytes, partitions_by_matrix: list[dict[int, BatchFields]]
) -> WorkerResult:
    worker = distributed.get_worker()
    # Occupying one of the worker's threads while waiting for other workers could deadlock.
    distributed.secede()
    _core.set_default_thread_limit(worker.state.nthreads)
    try:
        transport = get_transports(worker).get(fit_id)
        if transport is None:
            raise WorkerLostError("the fit was canceled")
        with capture_warnings() as warnings:
            train_function, shard_specs = cloudpickle.loads(payload)
            shards = [
                create_shard(spec, partitions, transport)
                for spec, partitions in zip(shard_specs, partitions_by_matrix, strict=True)
            ]
            booster = train_function(shards)
        return WorkerResult(
            booster=booster if transport.worker_rank == 0 else None,
            model_checksum=zlib.crc32(repr(booster.get_dump(with_stats=True)).encode()),
            warnings=warnings,
            exchange_count=transport.exchange_count,
            bytes_sent=transport.bytes_sent,
        )
    finally:
        close_transport(fit_id, worker)
        _core.set_default_thread_limit(None)
