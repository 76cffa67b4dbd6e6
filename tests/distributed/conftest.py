"""Provides the Dask cluster for the distributed tests."""

import logging

import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def client():
    """Yield a client of three worker processes on the loopback interface."""
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    with (
        # Work stealing would move the partitions that the tests pin to specific workers.
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(n_workers=3, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client
