"""What the classifiers and regressors share, whether their voters are the k nearest or those within a radius."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import MultiOutputMixin

from nearkin.errors import InputError
from nearkin.estimators.base import NeighborsBase
from nearkin.search.inputs import from_tensor
from nearkin.sharing import changes
from nearkin.voting import KERNELS, UNIFORM, Electorate, Votes, Weighting, checked_sample_weight
from nearkin.voting.copies import check_not_row_weights


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor(MultiOutputMixin, NeighborsBase):
    """Rows with targets, which vote.

    `weights` is "uniform", "distance", "inverse_square", "gaussian", "exponential" or a function of the distances.
    `bandwidth` is the width of the Gaussian or exponential kernel. `ties` is "first", "fair" or "textbook".
    """

    weights: Any = "uniform"
    bandwidth: float | None = None
    ties: str = "first"

    _leaves_rows_on_cluster = True

    @changes
    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, classes: Any = None) -> Self:
        try:
            y = self._fit_index(X, y)
            collapse = not self._sparse and self.metric != "precomputed"
            self._electorate = Electorate(self._index, self.ties, from_tensor(sample_weight), collapse, borrowed=True)
            self._set_targets(self._checked_targets(y), classes)
            self._tune()
        except BaseException:
            self.__dict__.pop("_index", None)
            raise
        return self

    @changes
    def _partial_fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, classes: Any = None) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, classes)
        X, y = self._checked_more(X, y)
        y, copies = self._checked_targets(y), checked_sample_weight(from_tensor(sample_weight), X.shape[0])
        with_more_targets, shared = self._plan_targets(y, copies, classes), self._electorate.borrowed
        try:
            self._electorate.add(X, copies)
            if not shared:
                self._index.add(X)
            self._targets: list[Any] = with_more_targets()
        except KeyboardInterrupt, MemoryError:  # rows that are half in would send the kernels past their arrays
            del self._index
            raise
        self.n_samples_fit_ += X.shape[0]
        return self

    def _check_settings(self) -> None:
        super()._check_settings()
        check_not_row_weights(self.weights)

    def _weighting(self) -> Weighting:
        if self.weights not in KERNELS:
            return UNIFORM if self.weights in ("uniform", None) else Weighting(self.weights)
        width = self.__dict__.get("bandwidth_") if self.bandwidth is None else self.bandwidth
        if width is None:
            raise InputError(f"weights={self.weights!r} needs a bandwidth. Set one, or call fit again to choose it.")
        return Weighting(self.weights, width)

    def _checked_targets(self, y: Any) -> NDArray:
        return y.toarray() if sparse.issparse(y) else y

    def _set_targets(self, y: NDArray, classes: Any) -> None:
        """Set `_targets`: one for each column of classes, or one for all numbers."""
        raise NotImplementedError

    def _plan_targets(self, y: NDArray, copies: NDArray, classes: Any) -> Callable[[], list[Any]]:
        """Check the targets of new rows, and change nothing. The function is to be called once the rows are in."""
        raise NotImplementedError

    def _tune(self) -> None:
        """Settle what was left to be chosen from the data."""
        raise NotImplementedError

    def _votes(self, X: Any) -> Votes:
        raise NotImplementedError
