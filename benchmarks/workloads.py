"""The named searches, and the check of their answers against float64 brute force."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

MINKOWSKI_P = 3


class Workload(NamedTuple):
    data: Any
    queries: Any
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
    count = int(np.clip(4e8 // workload.data.size // (20 if workload.metric == "minkowski" else 1), 2, 50))
    return np.unique(np.linspace(0, workload.queries.shape[0] - 1, count).astype(int))


def reference(workload: Workload) -> np.ndarray:
    """All distances from the queries that are checked."""
    data, queries, metric = workload.data, workload.queries[checked_lines(workload)], workload.metric
    if not isinstance(data, np.ndarray):
        data, queries = data.toarray(), queries.toarray()
    data, queries = data.astype(float), queries.astype(float)
    if metric == "haversine":
        north, east = np.sin((queries.T[:, :, None] - data.T[:, None]) / 2) ** 2
        return 2 * np.arcsin(np.sqrt(north + np.outer(np.cos(queries[:, 0]), np.cos(data[:, 0])) * east).clip(max=1))
    if metric == "nan_euclidean":
        with warnings.catch_warnings(action="ignore"):  # rows may share no column
            means = np.array([np.nanmean(np.square(data - query), axis=1) for query in queries])
        return np.sqrt(np.nan_to_num(means, nan=np.inf, posinf=np.inf) * data.shape[1])
    if metric == "mahalanobis":
        whitening = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(data.T)))).T
        return cdist((queries - data[0]) @ whitening, (data - data[0]) @ whitening)
    options = {"minkowski": {"p": MINKOWSKI_P}, "seuclidean": {"V": data.var(axis=0, ddof=1)}}.get(metric, {})
    return np.nan_to_num(cdist(queries, data, metric.replace("manhattan", "cityblock"), **options), nan=1)


def share_right(distances: np.ndarray, rows: np.ndarray) -> float:
    """The share of the rows found that are as near as the true k-th."""
    kth = np.partition(distances, rows.shape[1] - 1, axis=1)[:, rows.shape[1] - 1, None]
    found = np.take_along_axis(distances, rows.astype(np.int64).clip(0, distances.shape[1] - 1), axis=1)
    return float(np.mean(found <= kth * (1 + 1e-9) + 1e-14))
