"""What the drop-in regressors share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from nearkin.checks import check_choice
from nearkin.errors import InputError
from nearkin.estimators.predicting import Predictor
from nearkin.search.inputs import from_tensor
from nearkin.sharing import reads
from nearkin.voting import Values


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, Predictor):
    """Takes the weighted "mean" or "median" of the voters, as `aggregate` says."""

    aggregate: str = "mean"

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Store X of shape (rows, columns) and y of shape (rows,) or (rows, outputs). A weight counts as copies."""
        return self._fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows. What the first call chose or estimated stays fixed."""
        return self._partial_fit(X, y, sample_weight)

    @reads
    def predict(self, X: Any) -> NDArray:
        """The estimate for each row of X. With X=None, for each training row without its own vote."""
        votes = self._votes(X)
        return self._targets[0].medians(votes) if self.aggregate == "median" else self._targets[0].means(votes)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The R² of the estimates for X."""
        return super().score(X, from_tensor(y), from_tensor(sample_weight))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("aggregate", self.aggregate, ("mean", "median"))

    def _checked_targets(self, y: Any) -> NDArray:
        try:
            values = super()._checked_targets(y).astype(np.float64, copy=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"y must hold numbers: {error}. For labels, use a classifier.") from None
        for row in np.argwhere(~np.isfinite(values))[:1, 0]:
            raise InputError(f"y is NaN or infinity at row {row}. Leave that row out.")
        return values

    def _set_targets(self, y: NDArray, classes: Any) -> None:
        self._targets = [Values(y)]

    def _plan_targets(self, y: NDArray, copies: NDArray, classes: Any) -> Callable[[], list[Any]]:
        (stored,) = self._targets
        if y.size != len(y) * stored.n_columns:
            raise InputError(f"y has {y.size // len(y)} columns, but had {stored.n_columns} in fit.")
        return lambda: [stored.extended(y, copies)]
