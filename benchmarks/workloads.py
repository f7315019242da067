"""The named searches, and the check of their answers against float64 brute force."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist


class Workload(NamedTuple):
    data: np.ndarray
    queries: np.ndarray
    k: int = 10
    metric: str = "euclidean"


def find(folders: list[Path], name: str) -> Path:
    for folder in folders:
        for path in folder.rglob(name):
            return path
    raise SystemExit(f"{name} is in none of the data folders. docs/benchmarks.md says where it comes from.")


def _split(rows: np.ndarray, queries: int) -> tuple[np.ndarray, np.ndarray]:
    chosen = np.zeros(len(rows), bool)
    chosen[np.random.default_rng(0).choice(len(rows), queries, replace=False)] = True
    return rows[~chosen], rows[chosen]


def fashion(folders: list[Path]) -> Workload:
    images = np.load(find(folders, "fashion.npz"))
    return Workload(images["train_X"].astype(np.float32), images["test_X"].astype(np.float32))


def fashion_manhattan(folders: list[Path]) -> Workload:
    data, queries, k, _ = fashion(folders)
    return Workload(data, queries[:1000], k, "manhattan")


def glove(folders: list[Path], k: int = 10) -> Workload:
    return Workload(*_split(np.load(find(folders, "glove50.npy")), 5000), k, "cosine")


def adult(folders: list[Path]) -> Workload:
    import pandas as pd

    table = pd.get_dummies(pd.read_csv(find(folders, "adult.csv")).iloc[:, :-1]).to_numpy(np.float32)
    return Workload(*_split((table - table.mean(axis=0)) / table.std(axis=0), 10_000))


def gaussian(rows: int, columns: int, queries: int) -> Workload:
    points = np.random.default_rng(0).standard_normal((rows + queries, columns), np.float32)
    return Workload(points[:rows], points[rows:])


def brief(folders: list[Path]) -> Workload:
    packed = max(np.load(find(folders, "brief.npz")).values(), key=len)
    bits = np.unpackbits(packed, axis=1).astype(bool)
    return Workload(bits, bits[:10_000], 10, "hamming")


WORKLOADS = {
    "fashion": fashion,
    "fashion-manhattan": fashion_manhattan,
    "glove": glove,
    "glove-100": lambda folders: glove(folders, 100),
    "adult": adult,
    "gaussian-3": lambda _: gaussian(1_000_000, 3, 500_000),
    "gaussian-8": lambda _: gaussian(500_000, 8, 50_000),
    "brief": brief,
}


def checked_lines(workload: Workload) -> np.ndarray:
    count = int(np.clip(4e8 // workload.data.size, 2, 50))
    return np.unique(np.linspace(0, len(workload.queries) - 1, count).astype(int))


def reference(workload: Workload) -> np.ndarray:
    """All distances from the queries that are checked."""
    return cdist(
        workload.queries[checked_lines(workload)], workload.data, workload.metric.replace("manhattan", "cityblock")
    )


def share_right(distances: np.ndarray, rows: np.ndarray) -> float:
    """The share of the rows found that are as near as the true k-th."""
    kth = np.partition(distances, rows.shape[1] - 1, axis=1)[:, rows.shape[1] - 1, None]
    found = np.take_along_axis(distances, rows.astype(np.int64).clip(0, distances.shape[1] - 1), axis=1)
    return float(np.mean(found <= kth * (1 + 1e-12) + 1e-14))
