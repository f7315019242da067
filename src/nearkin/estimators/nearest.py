"""Prediction by the k nearest rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin.errors import InputError
from nearkin.estimators.classifying import Classifier
from nearkin.estimators.precomputed import Precomputed
from nearkin.estimators.predicting import Predictor
from nearkin.estimators.regressing import Regressor
from nearkin.estimators.searching import KNeighborsMixin
from nearkin.voting import KERNELS, Votes, Weighting, held_out_curve

# The largest k to try, and how many rows to score. The next line runs only if the best k is near the end of the last.
_SEARCHES = ((50, 20_000), (200, 10_000), (800, 4_000))
# Kernel widths to try, as multiples of the typical distance to a near neighbour.
_WIDTHS = 2.0 ** np.arange(-4, 2)
# Among this many rows, weights that sum to 1 were normalised, and are not meant as fractions of one row.
_MANY_ROWS = 20


class _KNeighborsPredictor(KNeighborsMixin, Predictor):
    @property
    def _chooses_k(self) -> bool:
        return isinstance(self.n_neighbors, str) and self.n_neighbors == "auto"

    @property
    def _k(self) -> int:
        return self.n_neighbors_ if self._chooses_k else self.n_neighbors

    def _votes(self, X: Any) -> Votes:
        queries, k = self._queries(X), self._k
        if queries is None or self._electorate.total <= self.n_samples_fit_:  # heavy rows may be more than k
            self._check_k(k, queries)
        if queries is None:
            found = self._electorate.held_out(np.arange(self.n_samples_fit_), k, vectors=self._own_queries)
        else:
            found = self._electorate.neighbours(queries, k)
        return found.votes(k, self._weighting())

    def _tune(self) -> None:
        self._check_weights_are_copies()
        for name in ("curve_", "bandwidth_"):
            self.__dict__.pop(name, None)
        self.n_neighbors_: int = self.n_neighbors
        chooses_width = self.weights in KERNELS and self.bandwidth is None
        weightings = self._kernels() if chooses_width else [self._weighting()]
        if self._chooses_k:
            weighting = self._choose_k(weightings)
        elif chooses_width:
            curve = held_out_curve(self._electorate, self._targets, self._k, weightings, n_threads=self.n_jobs)
            weighting = curve.best(self._k)[1]
        else:
            weighting = weightings[0]
        if self.weights in KERNELS:
            self.bandwidth_ = weighting.width

    def _check_weights_are_copies(self) -> None:
        if abs(self._electorate.total - 1) < 1e-6 and self.n_samples_fit_ >= _MANY_ROWS:
            raise InputError(
                "sample_weight sums to 1, but a weight counts as copies of its row, so all rows together would be "
                "one neighbour. Pass sample_weight / sample_weight.mean()."
            )

    def _searchable(self, k: int) -> int:
        """k, or less if a precomputed graph lists fewer neighbours."""
        return max(1, min(k, self._index.most_neighbours)) if isinstance(self._index, Precomputed) else k

    def _choose_k(self, weightings: list[Weighting]) -> Weighting:
        for largest_k, most_rows in _SEARCHES:
            depth = self._searchable(largest_k)
            curve = held_out_curve(
                self._electorate, self._targets, depth, weightings, most_rows=most_rows, n_threads=self.n_jobs
            )
            self.n_neighbors_, weighting = curve.best()
            if self.n_neighbors_ <= 0.8 * largest_k or len(curve.k) < largest_k:
                break
        line = weightings.index(weighting)
        self.curve_ = {
            "k": curve.k,
            "training_error": curve.training,
            "held_out_error": curve.held_out[line],
            "held_out_loss": curve.loss[line],
        }
        return weighting

    def _kernels(self) -> list[Weighting]:
        rows = self._electorate.rows
        k = max(1, min(self._searchable(5) if self._chooses_k else self._k, int(self._electorate.total)))
        distances = self._electorate.held_out(rows[:: 1 + len(rows) // 1000], k).distances
        apart = distances[(distances > 0) & np.isfinite(distances)]
        typical = np.median(apart) if len(apart) else 1.0
        return [Weighting(self.weights, float(typical * factor)) for factor in _WIDTHS]


@dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsClassifier(Classifier, _KNeighborsPredictor):
    """The vote of the k nearest rows, with the arguments and methods of `sklearn.neighbors.KNeighborsClassifier`.

    `n_neighbors="auto"` chooses `n_neighbors_` by leave-one-out, and keeps the errors of every k in `curve_`.
    `weights` may also be "inverse_square", "gaussian" or "exponential"; a kernel's `bandwidth` is chosen if not given.
    `ties="fair"` makes the order of the rows irrelevant. `class_weight` is "balanced", a dictionary, or a list of
    those for several outputs.

    >>> KNeighborsClassifier(1).fit([[0], [10]], ["low", "high"]).predict([[2]]).tolist()
    ['low']
    """

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Store X of shape (rows, columns) and y of shape (rows,) or (rows, outputs). A weight counts as copies."""
        return self._fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows, of new classes too. `classes` may name some ahead of their rows. A chosen k stays fixed."""
        return self._partial_fit(X, y, sample_weight, classes)


@dataclass(eq=False, repr=False)
class KNeighborsRegressor(Regressor, _KNeighborsPredictor):
    """The mean of the k nearest rows, with the arguments and methods of `sklearn.neighbors.KNeighborsRegressor`.

    `aggregate="median"` takes their weighted median. `n_neighbors`, `weights`, `bandwidth` and `ties` are as in
    `KNeighborsClassifier`.

    >>> KNeighborsRegressor(2).fit([[0], [1], [10]], [1, 3, 50]).predict([[0]])
    array([2.])
    """
