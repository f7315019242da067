import logging

import pytest


@pytest.fixture(scope="package")
def cluster():
    """Two one-thread worker processes, on the loopback address. With no memory limit, they never spill or pause."""
    distributed = pytest.importorskip("distributed")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit=0, silence_logs=logging.CRITICAL, **loopback
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        yield client
