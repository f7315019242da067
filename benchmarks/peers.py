"""Exact search by each library, with its best settings. Each returns the rows found, or raises Unsupported."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import CORES


class UnsupportedError(Exception):
    """This library has no such search."""


_POWERS = {"euclidean": 2, "cosine": 2, "manhattan": 1, "chebyshev": np.inf}


def _for_euclidean_search(metric: str, *arrays: np.ndarray) -> list[np.ndarray]:
    if metric not in _POWERS:
        raise UnsupportedError
    return [each / np.linalg.norm(each, axis=1, keepdims=True) if metric == "cosine" else each for each in arrays]


def nearkin(data: Any, queries: Any, k: int, metric: str) -> np.ndarray:
    from nearkin import Index

    return Index(data, metric).search(queries, k)[1]


def scikit_learn(data: Any, queries: Any, k: int, metric: str, algorithm: str, intelex: bool = False) -> np.ndarray:
    if intelex:
        from sklearnex.neighbors import NearestNeighbors
    else:
        from sklearn.neighbors import NearestNeighbors
    if metric == "cosine":
        data, queries = _for_euclidean_search(metric, data, queries)
        metric = "euclidean"
    if algorithm == "kd_tree" and metric not in _POWERS:
        raise UnsupportedError
    model = NearestNeighbors(n_neighbors=k, metric=metric, algorithm=algorithm, n_jobs=CORES)
    return model.fit(data).kneighbors(queries)[1]


def faiss(data: np.ndarray, queries: np.ndarray, k: int, metric: str, blas: bool = True) -> np.ndarray:
    import faiss

    if data.dtype == bool and metric == "hamming":
        data, queries = np.packbits(data, axis=1), np.packbits(queries, axis=1)
        index = faiss.IndexBinaryFlat(8 * data.shape[1])
        index.use_heap = blas  # its two ways to select
    else:
        data, queries = _for_euclidean_search(
            metric, *(each.astype(np.float32, copy=False) for each in (data, queries))
        )
        kinds = {"manhattan": faiss.METRIC_L1, "chebyshev": faiss.METRIC_Linf, "cosine": faiss.METRIC_INNER_PRODUCT}
        faiss.cvar.distance_compute_blas_threshold = 1 if blas else 2**31 - 1
        index = faiss.IndexFlat(data.shape[1], kinds.get(metric, faiss.METRIC_L2))
    index.add(data)
    return index.search(queries, k)[1]


def scipy(data: np.ndarray, queries: np.ndarray, k: int, metric: str) -> np.ndarray:
    from scipy.spatial import cKDTree

    data, queries = _for_euclidean_search(metric, data, queries)
    tree = cKDTree(data, balanced_tree=False, compact_nodes=False)
    return tree.query(queries, k, p=_POWERS[metric], workers=CORES)[1].reshape(-1, k)


def pykdtree(data: np.ndarray, queries: np.ndarray, k: int, metric: str) -> np.ndarray:
    from pykdtree.kdtree import KDTree

    if _POWERS.get(metric) != 2 or data.shape[1] > 127 or data.dtype.kind != "f":
        raise UnsupportedError
    data, queries = _for_euclidean_search(metric, data, queries)
    return KDTree(data).query(queries, k)[1].reshape(-1, k)


Search = Callable[[Any, Any, int, str], np.ndarray]

SCANS: dict[str, Search] = {
    "faiss": faiss,
    "faiss, other path": partial(faiss, blas=False),
    "intelex brute": partial(scikit_learn, algorithm="brute", intelex=True),
    "scikit-learn brute": partial(scikit_learn, algorithm="brute"),
}
TREES: dict[str, Search] = {
    "pykdtree": pykdtree,
    "SciPy": scipy,
    "intelex tree": partial(scikit_learn, algorithm="kd_tree", intelex=True),
    "scikit-learn tree": partial(scikit_learn, algorithm="kd_tree"),
}
