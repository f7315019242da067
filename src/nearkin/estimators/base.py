"""What the drop-in estimators share: their settings, the checks on their input, and the index."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from nearkin.checks import check_choice, checked_count
from nearkin.errors import InputError
from nearkin.estimators.checks import (
    NO_TARGET,
    are_plain_answers,
    as_input_errors,
    check_answered,
    check_fitted,
    is_plain,
    plain_numbers,
)
from nearkin.estimators.metric import effective_metric, index_arguments
from nearkin.estimators.precomputed import Precomputed, checked_distances
from nearkin.forks import require_convertible
from nearkin.search import Index
from nearkin.search.inputs import from_tensor, is_dask, settled


@dataclass(eq=False, repr=False, kw_only=True)
class NeighborsBase(BaseEstimator):
    """The settings of the search. The constructors are generated, and do nothing but store their arguments.

    `algorithm` and `leaf_size` are hints that cannot change an answer, and the index plans better without them.
    `n_jobs=None` uses every core. `recall`, `engine` and `device` go to `Index`.
    """

    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any = "minkowski"
    p: float | None = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    recall: float | None = None
    engine: str = "auto"
    device: str = "cpu"

    _leaves_rows_on_cluster: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_index" in self.__dict__

    @property
    def _fit_X(self) -> Any:
        """The training rows, under the name by which Isomap and other users of these estimators read them."""
        return self._index.vectors()

    @property
    def _own_queries(self) -> Any:
        on_cluster = isinstance(self._index, Index) and self._index.on_cluster
        return self._index.deferred_vectors() if on_cluster else self._fit_X

    def _check_settings(self) -> None:
        check_choice("algorithm", self.algorithm, ("auto", "ball_tree", "kd_tree", "brute"))
        checked_count("leaf_size", self.leaf_size)

    def _fit_index(self, X: Any, y: Any = NO_TARGET) -> Any:
        """Index the rows, and return the checked targets."""
        self.__dict__.pop("_index", None)  # a failed fit must not leave new settings beside old rows
        self._check_settings()
        if isinstance(X, NeighborsBase | BallTree | KDTree):
            X = X._fit_X if isinstance(X, NeighborsBase) else np.asarray(X.data)
        self.effective_metric_, self.effective_metric_params_ = effective_metric(
            self.metric, self.p, self.metric_params
        )
        if isinstance(self.metric, str) and self.metric != "precomputed" and is_plain(X) and are_plain_answers(y, X):
            with suppress(InputError):  # which scikit-learn's slower checks then put into its own words
                self.__dict__.pop("feature_names_in_", None)
                self.n_features_in_ = X.shape[1]
                self._build_index(X)
                return y
        X, y = self._checked(X, y, reset=True)
        self._build_index(X)
        return y

    def _build_index(self, X: Any) -> None:
        self._sparse, self.n_samples_fit_ = sparse.issparse(X), X.shape[0]
        self._index: Any
        if self.metric == "precomputed":
            self._index = Precomputed(X, self.n_jobs)
        else:
            metric = index_arguments(self.effective_metric_, self.effective_metric_params_)
            self._index = Index(
                X, **metric, threads=self.n_jobs, recall=self.recall, engine=self.engine, device=self.device
            )

    def _checked(self, X: Any, y: Any = NO_TARGET, reset: bool = False) -> tuple[Any, Any]:
        require_convertible(X)
        X, y = from_tensor(X), y.compute() if is_dask(y) else from_tensor(y)
        if is_dask(X):
            X = settled(X) if self._leaves_rows_on_cluster and self.metric != "precomputed" else X.compute()
        if self.metric == "precomputed":
            distances = checked_distances(X)
            X = distances if sparse.issparse(X) else X
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        options = {"reset": reset, "accept_sparse": "csr", "ensure_all_finite": finite}
        on_cluster = is_dask(X)
        if on_cluster:  # the index checks the values, so scikit-learn needs to see only the shape
            options["ensure_all_finite"] = False
        seen = np.broadcast_to(0.0, X.shape) if on_cluster else X
        with as_input_errors():
            if y is NO_TARGET:
                seen = validate_data(self, seen, **options)
            else:
                check_answered(y)
                seen, y = validate_data(self, seen, y, multi_output=True, **options)
        X = X if on_cluster else seen
        if self.metric == "haversine" and sparse.issparse(X):
            raise InputError(
                "Metric 'haversine' not valid for sparse input. Pass latitudes and longitudes as an array."
            )
        return X, y

    def _queries(self, X: Any) -> Any:
        """Checked queries. None stays None, and stands for the training rows, each without itself."""
        check_fitted(self)
        if X is None:
            return None
        require_convertible(X)
        plain = None if self.metric == "precomputed" else plain_numbers(self, X)
        return self._checked(X)[0] if plain is None else plain

    def _checked_more(self, X: Any, y: Any = NO_TARGET) -> tuple[Any, Any]:
        """Rows to add, and their targets."""
        require_convertible(X)
        rows = None if self.metric == "precomputed" else plain_numbers(self, X)
        answers = np.asarray(y) if rows is not None and type(y) is list else y
        return (rows, answers) if rows is not None and are_plain_answers(answers, rows) else self._checked(X, y)
