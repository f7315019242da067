"""The search methods of the drop-in estimators, and `NearestNeighbors`, which has nothing else."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import get_config

from nearkin.errors import InputError
from nearkin.estimators.base import NeighborsBase
from nearkin.estimators.checks import check_k
from nearkin.sharing import changes, reads

# Flat distances, flat rows, and the offsets that cut them into a run per query.
Found = tuple[NDArray, NDArray, NDArray]


@dataclass(eq=False, repr=False)
class KNeighborsMixin(NeighborsBase):
    """Search for a fixed number of rows."""

    n_neighbors: Any = 5

    @reads
    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        allowed: ArrayLike | None = None,
    ) -> Any:
        """Distances and rows of shape (queries, n_neighbors), by distance and then row.

        With X=None the queries are the training rows, each without itself. `allowed`, a mask or row numbers,
        limits the rows that may be returned.
        """
        queries = self._queries(X)
        k = self._k if n_neighbors is None else n_neighbors
        self._check_k(k, queries)
        distances, rows = self._index.search(queries, k, allowed=allowed)
        return (distances, rows) if return_distance else rows

    @reads
    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        allowed: ArrayLike | None = None,
    ) -> Any:
        """`kneighbors` as a CSR matrix of ones or distances, with each row sorted by distance and zeros stored."""
        check_mode(mode)
        return _graph(_flat(*self.kneighbors(X, n_neighbors, allowed=allowed)), mode, self.n_samples_fit_)

    @property
    def _k(self) -> int:
        return self.n_neighbors

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.n_neighbors is not None and not self._chooses_k:
            check_k(self.n_neighbors)

    @property
    def _chooses_k(self) -> bool:
        return False

    def _check_k(self, k: int, queries: Any) -> None:
        check_k(k)
        n_rows = self.n_samples_fit_
        if k > n_rows - (queries is None):
            sign, n_queries = ("<", n_rows) if queries is None else ("<=", queries.shape[0])
            raise InputError(
                f"Expected n_neighbors {sign} n_samples_fit, but n_neighbors = {k}, n_samples_fit = {n_rows}, "
                f"n_samples = {n_queries}. Lower n_neighbors, or fit more rows."
            )

    def _own_kneighbors_graph(self, k: int, mode: str) -> Any:
        """The graph of the training rows, each its own first neighbour even among duplicates."""
        check_mode(mode)
        check_k(k)
        others = self.kneighbors(None, k - 1) if k > 1 else np.empty((2, self.n_samples_fit_, 0), np.int64)
        return _graph(_with_self(*_flat(*others)), mode, self.n_samples_fit_)


@dataclass(eq=False, repr=False)
class RadiusNeighborsMixin(NeighborsBase):
    """Search for all rows within a distance."""

    radius: Any = 1.0

    @reads
    def radius_neighbors(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        allowed: ArrayLike | None = None,
    ) -> Any:
        """Distances and rows up to and including `radius`, as arrays that hold an array per query.

        They are in row order, or by distance with `sort_results`. X=None and `allowed` are as in `kneighbors`.
        """
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True.")
        distances, rows, offsets = self._within(X, radius, allowed)
        if not sort_results:
            by_row = sparse.csr_array((distances, rows, offsets), shape=(len(offsets) - 1, self.n_samples_fit_))
            by_row.sort_indices()
            distances, rows = by_row.data, by_row.indices.astype(np.int64, copy=False)
        return (_split(distances, offsets), _split(rows, offsets)) if return_distance else _split(rows, offsets)

    @reads
    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        allowed: ArrayLike | None = None,
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of ones or distances, always sorted by distance and with zeros stored."""
        check_mode(mode)
        return _graph(self._within(X, radius, allowed), mode, self.n_samples_fit_)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.radius is not None:
            _check_radius(self.radius)

    def _within(self, X: Any, radius: ArrayLike | None, allowed: ArrayLike | None = None) -> Found:
        queries = self._queries(X)
        radius = self.radius if radius is None else radius
        _check_radius(radius)
        distances, rows = self._index.within(queries, radius, allowed=allowed)
        return distances.values, rows.values, rows.offsets

    def _own_radius_graph(self, radius: ArrayLike, mode: str) -> Any:
        """The graph of the training rows, each its own first neighbour even among duplicates."""
        check_mode(mode)
        return _graph(_with_self(*self._within(None, radius)), mode, self.n_samples_fit_)


@dataclass(eq=False, repr=False, kw_only=True)
class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin):
    """Finds the nearest rows, with the arguments and methods of `sklearn.neighbors.NearestNeighbors`.

    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [10]]).kneighbors([[9]])
    (array([[1., 6.]]), array([[2, 1]]))
    """

    n_neighbors: Any = 5
    radius: Any = 1.0

    _leaves_rows_on_cluster = True

    @changes
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of X, of shape (rows, columns)."""
        self._fit_index(X)
        return self

    @changes
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows, which continue the numbering."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        self.n_samples_fit_ += len(self._index.add(self._checked_more(X)[0]))
        return self


def check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise InputError(f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead.')


def _check_radius(radius: Any) -> None:
    radii = np.asarray(radius)
    if radii.dtype.kind not in "fiu" or not (radii >= 0).all():
        raise InputError(f"radius must be a number of at least 0, not {radius!r}.")


def _flat(distances: NDArray, rows: NDArray) -> Found:
    return distances.ravel(), rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1]


def _with_self(distances: NDArray, rows: NDArray, offsets: NDArray) -> Found:
    starts, own = offsets[:-1], np.arange(len(offsets))
    return np.insert(distances.astype(float, copy=False), starts, 0), np.insert(rows, starts, own[:-1]), offsets + own


def _graph(found: Found, mode: str, n_rows: int) -> Any:
    distances, rows, offsets = found
    kind = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    if mode == "connectivity":
        distances.fill(1)  # in place, as a large graph is mostly this array
    return kind((distances, rows, offsets), shape=(len(offsets) - 1, n_rows))


def _split(flat: NDArray, offsets: NDArray) -> NDArray:
    bounds = offsets.tolist()
    return np.fromiter(map(flat.__getitem__, map(slice, bounds[:-1], bounds[1:], strict=True)), object, len(bounds) - 1)
