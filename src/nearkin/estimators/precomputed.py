"""Precomputed distances, dense or as a sparse graph, behind the methods of an index."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_array

from nearkin.errors import InputError, SettingTypeError
from nearkin.estimators.checks import as_input_errors
from nearkin.search import Index, Ragged
from nearkin.search.inputs import as_allowed, as_radii
from nearkin.voting import runs


def checked_distances(X: Any) -> Any:
    """A dense matrix or a CSR graph of distances, in which a stored zero is a neighbour and a gap is not."""
    if sparse.issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
        raise SettingTypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to its handling of explicit zeros. Use CSR."
        )
    with as_input_errors():
        X = check_array(X, accept_sparse="csr", input_name="X")
    if (X.data if sparse.issparse(X) else X).min(initial=0) < 0:
        raise InputError("Negative values in data passed to precomputed distance matrix. Distances start at 0.")
    return X


class Precomputed:
    """Dense queries on a dense matrix go to an `Index`. A graph already lists the candidates, so it is only sorted."""

    def __init__(self, distances: Any, threads: int | None) -> None:
        n_rows, n_columns = distances.shape
        if n_rows != n_columns:
            raise InputError(f"Precomputed matrix must be square. Input is a {n_rows}x{n_columns} matrix.")
        self._live = np.ones(n_rows, bool)
        self._stored: Any = (
            distances.copy() if sparse.issparse(distances) else Index(distances, "precomputed", threads=threads)
        )

    def __len__(self) -> int:
        return int(self._live.sum())

    @property
    def is_graph(self) -> bool:
        return sparse.issparse(self._stored)

    @property
    def most_neighbours(self) -> int:
        """How many other rows can be found for every training row."""
        return int(np.diff(self._stored.indptr).min() if self.is_graph else len(self)) - 1

    def vectors(self, rows: NDArray | None = None) -> Any:
        if self.is_graph:
            return self._stored if rows is None else self._stored[rows]
        return self._stored.vectors(rows)

    def add(self, more: Any) -> NDArray:
        raise InputError("Rows cannot be added to precomputed distances. Call fit with the larger matrix.")

    def remove(self, rows: NDArray) -> None:
        self._live[rows] = False

    def search(self, queries: Any, k: int, allowed: ArrayLike | None = None) -> tuple[NDArray, NDArray]:
        if self._is_dense(queries):
            return self._stored.search(queries, k, allowed=self._mask(allowed))
        distances, rows, offsets = self._sorted(queries, allowed, k)
        firsts = offsets[:-1, None] + np.arange(k)
        return distances[firsts], rows[firsts]

    def search_with_ties(self, queries: Any, k: int, allowed: ArrayLike | None = None) -> tuple[Ragged, Ragged]:
        if self._is_dense(queries):
            return self._stored.search_with_ties(queries, k, allowed=self._mask(allowed))
        distances, rows, offsets = self._sorted(queries, allowed, k)
        return _up_to(distances, rows, offsets, distances[offsets[:-1] + k - 1])

    def within(self, queries: Any, radius: ArrayLike, allowed: ArrayLike | None = None) -> tuple[Ragged, Ragged]:
        if self._is_dense(queries):
            return self._stored.within(queries, radius, allowed=self._mask(allowed))
        distances, rows, offsets = self._sorted(queries, allowed, 0)
        return _up_to(distances, rows, offsets, as_radii(radius, len(offsets) - 1))

    def _is_dense(self, queries: Any) -> bool:
        return not self.is_graph and not sparse.issparse(queries)

    def _mask(self, allowed: ArrayLike | None) -> NDArray | None:
        mask = as_allowed(allowed, len(self._live))
        if mask is None:
            return None if self._live.all() else self._live
        return mask & self._live

    def _sorted(self, queries: Any, allowed: ArrayLike | None, k: int) -> tuple[NDArray, NDArray, NDArray]:
        """Each query's candidates by distance and row, as flat distances, flat rows and offsets."""
        distances, rows, offsets = _entries(self._stored if queries is None else queries)
        fewest = k + 1 if k and queries is None else k  # a training row's list includes itself
        if (mask := self._mask(allowed)) is not None:
            distances, rows, offsets = _kept(distances, rows, offsets, mask[rows])
        if (least := np.diff(offsets).min()) < fewest:
            raise InputError(
                f"{fewest} neighbors per samples are required, but some samples have only {least} in the precomputed "
                "graph. Lower n_neighbors, or compute the graph with more."
            )
        if queries is None:
            distances, rows, offsets = _kept(distances, rows, offsets, rows != runs.owners(offsets))
        owners, steps = runs.owners(offsets), np.diff(distances)
        if ((steps > 0) | ((steps == 0) & (np.diff(rows) > 0)) | (np.diff(owners) > 0)).all():
            return distances, rows, offsets
        order = np.lexsort((rows, distances, owners))
        return distances[order], rows[order], offsets


def _entries(graph: Any) -> tuple[NDArray, NDArray, NDArray]:
    if sparse.issparse(graph):
        return graph.data.astype(np.float64), graph.indices.astype(np.int64), graph.indptr.astype(np.int64)
    n_queries, n_rows = graph.shape
    return graph.astype(np.float64).ravel(), np.tile(np.arange(n_rows), n_queries), np.arange(n_queries + 1) * n_rows


def _kept(distances: NDArray, rows: NDArray, offsets: NDArray, keep: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    return distances[keep], rows[keep], runs.offsets_of(keep)[offsets]


def _up_to(distances: NDArray, rows: NDArray, offsets: NDArray, limits: NDArray) -> tuple[Ragged, Ragged]:
    distances, rows, offsets = _kept(distances, rows, offsets, distances <= limits.repeat(np.diff(offsets)))
    return Ragged(distances, offsets), Ragged(rows, offsets)
