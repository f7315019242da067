"""Exact search by each library, with its best settings. Each returns the rows found, or raises UnsupportedError.

Where a transform turns a metric into Euclidean distance, which they all search faster, the peers are given it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import CORES
from workloads import MINKOWSKI_P


class UnsupportedError(Exception):
    """This library has no such search."""


_POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "minkowski": MINKOWSKI_P}


def _require(supported: bool) -> None:
    if not supported:
        raise UnsupportedError


def _on_globe(rows: np.ndarray) -> np.ndarray:
    north, east = rows.T
    ring = np.cos(north)
    return np.column_stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)])


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def _reduced(data: Any, queries: Any, metric: str) -> tuple[Any, Any, str]:
    if not isinstance(data, np.ndarray) or metric in _POWERS:
        return data, queries, metric
    if data.dtype == np.uint8 and metric != "hamming":
        data, queries = data.astype(np.float32), queries.astype(np.float32)
    transforms = {
        "cosine": lambda: _unit,
        "correlation": lambda: lambda rows: _unit(rows - rows.mean(axis=1, keepdims=True)),
        "haversine": lambda: _on_globe,
        "seuclidean": lambda: partial(np.multiply, 1 / data.std(axis=0)),
        "mahalanobis": lambda: _whitening(data),
    }
    if metric not in transforms:
        return data, queries, metric
    transform = transforms[metric]()
    return transform(data), transform(queries), "euclidean"


def _whitening(data: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    matrix = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(data.T)))).T.astype(data.dtype)
    return lambda rows: rows @ matrix


def nearkin(data: Any, queries: Any, k: int, metric: str) -> np.ndarray:
    from nearkin import Index

    return Index(data, metric, p=MINKOWSKI_P if metric == "minkowski" else None).search(queries, k)[1]


def nearkin_estimator(data: Any, queries: Any, k: int, metric: str) -> np.ndarray:
    from nearkin import NearestNeighbors

    model = NearestNeighbors(n_neighbors=k, metric=metric, p=MINKOWSKI_P if metric == "minkowski" else 2)
    return model.fit(data).kneighbors(queries)[1]


def scikit_learn(
    data: Any, queries: Any, k: int, metric: str, algorithm: str, intelex: bool = False, jobs: int | None = CORES
) -> np.ndarray:
    if intelex:
        from sklearnex.neighbors import NearestNeighbors
    else:
        from sklearn.neighbors import NearestNeighbors
    data, queries, metric = _reduced(data, queries, metric)
    if not isinstance(data, np.ndarray):
        _require(algorithm == "brute" and not intelex)
    _require(algorithm == "brute" or metric in _POWERS)
    p = MINKOWSKI_P if metric == "minkowski" else 2
    model = NearestNeighbors(n_neighbors=k, metric=metric, p=p, algorithm=algorithm, n_jobs=jobs)
    return model.fit(data).kneighbors(queries)[1]


def faiss(data: np.ndarray, queries: np.ndarray, k: int, metric: str, blas: bool = True) -> np.ndarray:
    import faiss

    _require(isinstance(data, np.ndarray))
    if data.dtype == bool and metric == "hamming":
        data, queries = np.packbits(data, axis=1), np.packbits(queries, axis=1)
        index = faiss.IndexBinaryFlat(8 * data.shape[1])
        index.use_heap = blas  # its two ways to select
    else:
        kinds = {
            "euclidean": faiss.METRIC_INNER_PRODUCT if metric in ("cosine", "correlation") else faiss.METRIC_L2,
            "manhattan": faiss.METRIC_L1,
            "chebyshev": faiss.METRIC_Linf,
            "minkowski": faiss.METRIC_Lp,
            "jaccard": faiss.METRIC_Jaccard,
            "nan_euclidean": faiss.METRIC_NaNEuclidean,
        }
        data, queries, metric = _reduced(*(each.astype(np.float32, copy=False) for each in (data, queries)), metric)
        _require(metric in kinds)
        faiss.cvar.distance_compute_blas_threshold = 1 if blas else 2**31 - 1
        index = faiss.IndexFlat(data.shape[1], kinds[metric])
        index.metric_arg = MINKOWSKI_P
    index.add(data)
    return index.search(queries, k)[1]


def scipy(data: np.ndarray, queries: np.ndarray, k: int, metric: str) -> np.ndarray:
    from scipy.spatial import cKDTree

    data, queries, metric = _reduced(data, queries, metric)
    _require(isinstance(data, np.ndarray) and metric in _POWERS)
    tree = cKDTree(data, balanced_tree=False, compact_nodes=False)
    return tree.query(queries, k, p=_POWERS[metric], workers=CORES)[1].reshape(-1, k)


def pykdtree(data: np.ndarray, queries: np.ndarray, k: int, metric: str) -> np.ndarray:
    from pykdtree.kdtree import KDTree

    data, queries, metric = _reduced(data, queries, metric)
    _require(isinstance(data, np.ndarray) and metric == "euclidean" and data.shape[1] < 128 and data.dtype.kind == "f")
    return KDTree(data).query(queries, k)[1].reshape(-1, k)


Search = Callable[[Any, Any, int, str], np.ndarray]

SCANS: dict[str, Search] = {
    "faiss": faiss,
    "faiss, other path": partial(faiss, blas=False),
    "intelex brute": partial(scikit_learn, algorithm="brute", intelex=True),
    "scikit-learn brute": partial(scikit_learn, algorithm="brute"),
    "scikit-learn brute, one job": partial(scikit_learn, algorithm="brute", jobs=None),  # which spares joblib's 10 ms
}
TREES: dict[str, Search] = {
    "pykdtree": pykdtree,
    "SciPy": scipy,
    "intelex tree": partial(scikit_learn, algorithm="kd_tree", intelex=True),
    "scikit-learn tree": partial(scikit_learn, algorithm="kd_tree"),
    "scikit-learn tree, one job": partial(scikit_learn, algorithm="kd_tree", jobs=None),
}
