"""Sparse graphs of neighbours, as functions and as steps of a pipeline."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearkin.checks import check_choice
from nearkin.errors import InputError
from nearkin.estimators.base import NeighborsBase
from nearkin.estimators.searching import KNeighborsMixin, NearestNeighbors, RadiusNeighborsMixin, check_mode


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The CSR graph from each row of X, or of a fitted estimator, to its nearest rows.

    With `include_self`, each row is its own first neighbour. "auto" includes it in connectivity mode only.
    """
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    if _includes_self(include_self, mode):
        return model._own_kneighbors_graph(n_neighbors, mode)
    return model.kneighbors_graph(None, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The CSR graph from each row to the rows within `radius` of it. The rest is as in `kneighbors_graph`."""
    model = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    if _includes_self(include_self, mode):
        return model._own_radius_graph(radius, mode)
    return model.radius_neighbors_graph(None, radius, mode)


def _fitted(X: Any, n_jobs: int | None, **distance: Any) -> Any:
    if not isinstance(X, NeighborsBase):
        return NearestNeighbors(n_jobs=n_jobs, **distance).fit(X)
    for name, value in distance.items():
        if value is not getattr(X, name) and value != getattr(X, name):
            raise InputError(f"Got {value} for {name}, while the estimator has {getattr(X, name)}. Pass the same.")
    return X


def _includes_self(include_self: bool | str, mode: str) -> bool:
    check_choice("include_self", include_self, (True, False, "auto"))
    return mode == "connectivity" if include_self == "auto" else bool(include_self)


@dataclass(eq=False, repr=False, kw_only=True)
class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    mode: str = "distance"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of X, of shape (rows, columns)."""
        check_mode(self.mode)
        self._fit_index(X)
        self._n_features_out = self.n_samples_fit_
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsTransformer(_GraphTransformer, KNeighborsMixin):
    """Turns rows into a graph of their nearest training rows, for estimators that take metric="precomputed".

    In distance mode a row has n_neighbors + 1 entries, because a training row counts itself.
    """

    n_neighbors: Any = 5

    def transform(self, X: Any) -> Any:
        """A CSR matrix of shape (queries, training rows), with each row sorted by distance and zeros stored."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The graph of X, in which each row is its own first neighbour."""
        return self.fit(X)._own_kneighbors_graph(self.n_neighbors + (self.mode == "distance"), self.mode)


@dataclass(eq=False, repr=False, kw_only=True)
class RadiusNeighborsTransformer(_GraphTransformer, RadiusNeighborsMixin):
    """Turns rows into a graph of the training rows within `radius`, for estimators that take metric="precomputed"."""

    radius: Any = 1.0

    def transform(self, X: Any) -> Any:
        """A CSR matrix of shape (queries, training rows), with each row sorted by distance and zeros stored."""
        return self.radius_neighbors_graph(X, mode=self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The graph of X, in which each row is its own first neighbour."""
        return self.fit(X)._own_radius_graph(self.radius, self.mode)
