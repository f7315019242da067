"""Two one-thread Dask workers against two threads, on a built index, and the bytes that a query moves.

    python benchmarks/shards.py [--rows 2000000] [--columns 64] [--queries 20000] [--k 10] [--bytes-only]

Bytes are all that crosses the loopback interface, headers and heartbeats included, so keep other traffic off it.
"""

import argparse
from collections.abc import Callable
from functools import partial

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster
from harness import best_of, print_header, print_row

from nearkin import Index

CHUNK_ROWS = 20_000


def bytes_moved(work: Callable[[], object]) -> int:
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    work()
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before


def compare_speed(data: da.Array, sharded: Index, queries: np.ndarray, k: int) -> None:
    whole = Index(data.compute(scheduler="threads"), threads=2)
    results = []
    for index in (whole, sharded):
        index.search(queries, k)  # builds the engines
        results.append(best_of(partial(index.search, queries, k), patience=10))
    (threads, expected), (workers, found) = results
    np.testing.assert_equal(found, expected)
    print_header("Rows", "Columns", "Queries", "Two threads, s", "Two workers, s", "Share of the speed")
    print_row([f"{len(data):,}", data.shape[1], f"{len(queries):,}", threads, workers, f"{threads / workers:.0%}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"rows": 2_000_000, "columns": 64, "queries": 20_000, "k": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--bytes-only", action="store_true")
    given = parser.parse_args()
    data = da.random.default_rng(0).standard_normal((given.rows, given.columns), (CHUNK_ROWS, -1), dtype=np.float32)
    queries = np.random.default_rng(1).standard_normal((given.queries, given.columns), np.float32)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        sharded = Index(data)
        if not given.bytes_only:
            compare_speed(data, sharded, queries, given.k)
        moved = min(bytes_moved(partial(sharded.search, queries, given.k)) for _ in range(2))
    print_header("Rows", "Columns", "k", "Bytes per query", "Of which vectors and lists")
    # A query goes to the scheduler and to each worker. Each worker's list goes to the scheduler, then to the client.
    payload = 3 * queries[0].nbytes + 4 * 16 * given.k
    print_row([f"{given.rows:,}", given.columns, given.k, f"{moved / given.queries:,.0f}", f"{payload:,}"])


if __name__ == "__main__":
    main()
