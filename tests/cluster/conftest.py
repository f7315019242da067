import logging

import pytest


@pytest.fixture(scope="module")
def cluster():
    """Two one-thread worker processes, on the loopback address. With no memory limit, they never spill or pause.

    The scheduler runs in this process, so it must not live on into the tests that fork or measure memory.
    """
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    patience = {"distributed.comm.timeouts.connect": "10 minutes", "distributed.comm.timeouts.tcp": "10 minutes"}
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    with dask.config.set(patience), distributed.LocalCluster(**workers, **loopback) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        yield client
