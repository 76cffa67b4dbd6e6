"""A dead or frozen worker ends training with an error, and leaves the cluster usable."""

import os
import signal

import dask.array
import numpy as np
import pytest

import gbrs
import gbrs.dask
from gbrs.dask.transport import get_transports
from support.cluster import get_partition_workers, make_dask_dmatrix, train_distributed
from support.data import make_numeric_data
from support.partitioning import assert_models_equal, train_in_memory

X, y = make_numeric_data(900, 4, class_count=0)
DMATRIX_ARGS = {"data": X, "label": y}
PARAMS = {"subsample": 0.7}


def make_signal_callback(target_pid, signal_number):
    """Return a callback that makes the worker `target_pid` signal itself after round 5."""

    class SignalCallback(gbrs.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            if epoch == 5 and os.getpid() == target_pid:
                os.kill(target_pid, signal_number)
            return False

    return SignalCallback()


def set_heartbeat_interval(client, seconds):
    """Set the heartbeat interval on every worker, for the rest of the cluster's lifetime."""

    def patch_worker():
        # Unlike the built-in `setattr`, this raises `AttributeError` if the name does not exist.
        pytest.MonkeyPatch().setattr(gbrs.dask.transport, "HEARTBEAT_INTERVAL_SECONDS", seconds)

    client.run(patch_worker)


@pytest.mark.parametrize("chunk_size", [100, 900], ids=["several workers", "single worker"])
def test_training_resumes_from_checkpoint_after_worker_is_killed(client, tmp_path, chunk_size):
    client.wait_for_workers(3)
    data = gbrs.dask.DaskDMatrix(
        client, dask.array.from_array(X, chunk_size), dask.array.from_array(y, chunk_size)
    )
    target_address = max(
        min(get_partition_workers(client, [partition])) for partition in data.partitions
    )
    target_pid = client.run(os.getpid)[target_address]
    callbacks = [
        gbrs.callback.TrainingCheckPoint(tmp_path, interval=4),
        make_signal_callback(target_pid, signal.SIGKILL),
    ]
    with pytest.raises(gbrs.dask.WorkerLostError, match="resume from a checkpoint"):
        train_distributed(client, PARAMS, data, 10, callbacks=callbacks)

    resumed_model = train_distributed(client, PARAMS, data, 5, xgb_model=tmp_path / "model_4.ubj")
    expected = train_in_memory(PARAMS, DMATRIX_ARGS, 10)
    assert resumed_model.get_dump(with_stats=True) == expected.get_dump(with_stats=True)


def test_training_times_out_when_worker_freezes(client):
    client.wait_for_workers(3)
    set_heartbeat_interval(client, 0.3)
    data = make_dask_dmatrix(client, DMATRIX_ARGS, [300, 600])
    target_pid = max(client.run(os.getpid).values())
    callbacks = [make_signal_callback(target_pid, signal.SIGSTOP)]
    try:
        with pytest.raises(gbrs.dask.WorkerLostError, match="stopped responding"):
            train_distributed(client, PARAMS, data, 10, callbacks=callbacks)
    finally:
        os.kill(target_pid, signal.SIGCONT)

    model = train_distributed(client, PARAMS, data)
    assert_models_equal(model, train_in_memory(PARAMS, DMATRIX_ARGS))
    transport_counts = client.run(lambda dask_worker: len(get_transports(dask_worker)))
    assert not any(transport_counts.values())


def test_connection_times_out_when_worker_is_frozen(client, monkeypatch):
    monkeypatch.setattr(gbrs.dask.coordinator, "_CONNECT_TIMEOUT_SECONDS", 2)
    data = make_dask_dmatrix(client, DMATRIX_ARGS, [300, 600])
    target_pid = max(client.run(os.getpid).values())
    os.kill(target_pid, signal.SIGSTOP)
    try:
        with pytest.raises(gbrs.dask.WorkerLostError, match="not responding"):
            train_distributed(client, PARAMS, data)
    finally:
        os.kill(target_pid, signal.SIGCONT)


def test_training_rejects_partition_recomputed_in_different_order(client):
    shuffled_rows = dask.delayed(lambda: np.random.default_rng().permutation(X))()
    array = dask.array.from_delayed(shuffled_rows, X.shape, X.dtype)
    data = gbrs.dask.DaskDMatrix(client, array[:, 1:], array[:, 0])
    client.restart_workers(list(get_partition_workers(client, data.partitions[:1])))
    with pytest.raises(ValueError, match="recomputed it with different values"):
        train_distributed(client, PARAMS, data)


def test_training_rejects_preset(client):
    data = make_dask_dmatrix(client, DMATRIX_ARGS, [300, 600])
    with pytest.raises(ValueError, match=r"requires all rows in memory.*Dask workers"):
        train_distributed(client, {"preset": "auto"}, data)
