"""The local outlier factor of Breunig, Kriegel, Ng and Sander (2000)."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from nearkin.checks import check_choice
from nearkin.errors import InputError
from nearkin.estimators.checks import check_fitted, check_k, warn
from nearkin.estimators.searching import KNeighborsMixin


def _needs_novelty(method: str, novelty: bool) -> Any:
    """Hide a method unless `novelty` has this value: training rows and new rows are scored differently."""

    def check(model: LocalOutlierFactor) -> bool:
        if model.novelty != novelty:
            raise AttributeError(f"{method} is not available when novelty={model.novelty}. Set novelty={novelty}.")
        return True

    return available_if(check)


@dataclass(eq=False, repr=False)
class LocalOutlierFactor(OutlierMixin, KNeighborsMixin):
    """How much sparser a row's surroundings are than its neighbours', as in `sklearn.neighbors.LocalOutlierFactor`.

    A row with n_neighbors or more copies would have infinite density, and make outliers of all the rows beside it.
    For such rows the k-distance is the distance to the k-th distinct point, as the method's authors advise.

    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [30]])
    array([ 1,  1,  1, -1])
    """

    n_neighbors: Any = 20
    _: KW_ONLY
    contamination: float | str = "auto"
    novelty: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the training rows, into `negative_outlier_factor_`: about -1 for inliers, and lower for outliers."""
        self._fit_index(X)
        if self.n_neighbors > self.n_samples_fit_:
            warn(f"There are only {self.n_samples_fit_} rows, so n_neighbors will be set to (n_samples - 1).")
        self.n_neighbors_ = max(1, min(self.n_neighbors, self.n_samples_fit_ - 1))
        distances, rows = self.kneighbors(None, self.n_neighbors_)
        self._k_distances = self._distinct_k_distances(distances, rows)
        self._reaches = self._mean_reach(distances, rows)
        self.negative_outlier_factor_ = _in_precision_of(X, self._scores(self._reaches, rows))
        share = self.contamination
        self.offset_ = -1.5 if isinstance(share, str) else np.percentile(self.negative_outlier_factor_, 100 * share)
        return self

    @_needs_novelty("fit_predict", False)
    def fit_predict(self, X: Any, y: Any = None) -> NDArray:
        """-1 for each outlier among the rows of X, and 1 for the others."""
        return self.fit(X)._predict()

    @_needs_novelty("predict", True)
    def predict(self, X: Any = None) -> NDArray:
        """-1 for each new row that is an outlier, and 1 for the others."""
        return self._predict(X)

    @_needs_novelty("decision_function", True)
    def decision_function(self, X: Any) -> NDArray:
        """The scores of new rows, shifted so that outliers are below 0."""
        scores = self.score_samples(X)
        return (scores - self.offset_).astype(scores.dtype, copy=False)

    @_needs_novelty("score_samples", True)
    def score_samples(self, X: Any) -> NDArray:
        """The negative outlier factor of new rows."""
        distances, rows = self.kneighbors(X, self.__dict__.get("n_neighbors_"))
        return _in_precision_of(X, self._scores(self._mean_reach(distances, rows), rows))

    def _predict(self, X: Any = None) -> NDArray:
        check_fitted(self)
        margins = self.negative_outlier_factor_ - self.offset_ if X is None else self.decision_function(X)
        return np.where(margins < 0, -1, 1)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_k(self.n_neighbors)
        check_choice("novelty", self.novelty, (True, False))
        share: Any = self.contamination
        if share != "auto" and not (isinstance(share, Real) and 0 < float(share) <= 0.5):
            raise InputError(f'contamination must be "auto" or a share above 0 and up to 0.5, not {share!r}.')

    def _distinct_k_distances(self, distances: NDArray, rows: NDArray) -> NDArray:
        k_distances, own = distances[:, -1].copy(), np.arange(len(rows))
        crowded = np.flatnonzero(k_distances == 0)
        if len(crowded) and not (self.metric == "precomputed" and self._sparse):
            firsts = np.where(distances[:, 0] == 0, np.minimum(rows[:, 0], own), own)  # ties come in row order
            distinct = np.flatnonzero(firsts == own)
            points, which = np.unique(firsts[crowded], return_inverse=True)
            depth = min(self.n_neighbors_ + 1, len(distinct))
            to_distinct, _ = self._index.search(self._index.vectors(points), depth, allowed=distinct)
            k_distances[crowded] = to_distinct[which, -1]
        # A sparse graph may list no distinct point, and identical rows have none.
        apart = k_distances[k_distances > 0]
        return np.where(k_distances > 0, k_distances, np.median(apart) if len(apart) else 1.0)

    def _mean_reach(self, distances: NDArray, rows: NDArray) -> NDArray:
        """The inverse of each query's local reachability density."""
        return np.maximum(distances, self._k_distances[rows]).mean(axis=1)

    def _scores(self, reaches: NDArray, rows: NDArray) -> NDArray:
        with np.errstate(invalid="ignore"):  # rows that share no column are infinitely far apart
            ratios = reaches[:, None] / self._reaches[rows]
        return -np.where(np.isnan(ratios), 1.0, ratios).mean(axis=1)


def _in_precision_of(X: Any, scores: NDArray) -> NDArray:
    dtypes = X.dtypes if hasattr(X, "columns") and hasattr(X, "dtypes") else [getattr(X, "dtype", None)]
    return scores.astype(np.float32) if all(str(dtype).lower() == "float32" for dtype in dtypes) else scores
