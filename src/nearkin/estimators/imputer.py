"""Fills the gaps of a numeric array from the nearest rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from nearkin.checks import check_choice
from nearkin.estimators.checks import as_input_errors, check_fitted, check_k, plain_numbers
from nearkin.forks import require_convertible
from nearkin.search import Index
from nearkin.voting import Donors, Weighting


@dataclass(frozen=True)
class _UserDistance:
    """Shows a user's function the gaps as the user wrote them. NaN from it means that the rows cannot be compared."""

    function: Any
    missing_values: Any

    def __call__(self, left: NDArray, right: NDArray) -> float:
        left, right = (np.where(np.isnan(row), self.missing_values, row) for row in (left, right))
        distance = self.function(left, right, missing_values=self.missing_values)
        return np.inf if np.isnan(distance) else distance


@dataclass(eq=False, repr=False, kw_only=True)
class KNNImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills each gap with the mean of the nearest rows that have a value there, as `sklearn.impute.KNNImputer` does.

    A row that shares no column with any donor gets the column's mean. `weights` may also be "inverse_square".

    >>> KNNImputer(n_neighbors=1).fit_transform([[1, 10], [2, np.nan], [9, 90]])[1]
    array([ 2., 10.])
    """

    missing_values: Any = np.nan
    n_neighbors: int = 5
    weights: Any = "uniform"
    metric: Any = "nan_euclidean"
    copy: bool = True
    add_indicator: bool = False
    keep_empty_features: bool = False
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._gaps_are_nan
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_donors" in self.__dict__

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the donors, of shape (rows, columns)."""
        check_k(self.n_neighbors)
        self._weighting()
        if not callable(self.metric):
            check_choice("metric", self.metric, ("nan_euclidean",), " or a function")
        X, gaps = self._checked(X, reset=True)
        marker = np.nan if self._gaps_are_nan else self.missing_values
        metric = _UserDistance(self.metric, marker) if callable(self.metric) else self.metric
        cells = np.where(gaps, np.nan, X)
        self._donors = Donors(cells, Index(cells, metric, threads=self.n_jobs))
        self.indicator_ = None
        if self.add_indicator:
            self.indicator_ = MissingIndicator(missing_values=marker, error_on_new=False).fit(X)
        return self

    def transform(self, X: Any) -> NDArray:
        """X with its gaps filled. Columns that were empty in `fit` are dropped, or with keep_empty_features are 0."""
        check_fitted(self)
        X, gaps = self._checked(X, reset=False, copy=self.copy, force_writeable=True)
        filled = self._donors.supply > 0
        needy = np.flatnonzero(gaps[:, filled].any(axis=1))
        queries = np.where(gaps[needy], np.nan, X[needy])
        for column, asking, values in self._donors.fill(queries, self.n_neighbors, self._weighting()):
            X[needy[asking], column] = values
        if self.keep_empty_features:
            X[:, ~filled] = 0
        elif not filled.all():
            X = X[:, filled]
        return X if self.indicator_ is None else np.hstack([X, gaps[:, self.indicator_.features_]])

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """The names of the columns that `transform` returns."""
        names = super().get_feature_names_out(input_features)
        kept = names[(self._donors.supply > 0) | self.keep_empty_features]
        return kept if self.indicator_ is None else np.concatenate([kept, self.indicator_.get_feature_names_out(names)])

    @property
    def _gaps_are_nan(self) -> bool:
        """Whether gaps are NaN, None or pandas' NA, all of which become NaN in an array of floats."""
        return not np.isscalar(self.missing_values) or bool(self.missing_values != self.missing_values)

    def _weighting(self) -> Weighting:
        return Weighting("uniform" if self.weights is None else self.weights)

    def _checked(self, X: Any, **options: Any) -> tuple[NDArray, NDArray]:
        finite = "allow-nan" if self._gaps_are_nan else True
        require_convertible(X)
        plain = None if options["reset"] or not self.copy else plain_numbers(self, X)
        if type(plain) is np.ndarray and plain.dtype == np.float64 and self._gaps_are_nan and not np.isinf(plain).any():
            return plain.copy("K"), np.isnan(plain)
        with as_input_errors():
            X = validate_data(self, X, dtype=(np.float64, np.float32, np.float16), ensure_all_finite=finite, **options)
        return X, np.isnan(X) if self._gaps_are_nan else self.missing_values == X
