"""Prediction by the rows within a distance."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.errors import InputError, SettingTypeError
from nearkin.estimators.checks import check_fitted, warn
from nearkin.estimators.classifying import Classifier, per_output
from nearkin.estimators.predicting import Predictor
from nearkin.estimators.regressing import Regressor
from nearkin.estimators.searching import RadiusNeighborsMixin
from nearkin.sharing import reads
from nearkin.voting import KERNELS, Votes


class _RadiusPredictor(RadiusNeighborsMixin, Predictor):
    def _votes(self, X: Any) -> Votes:
        queries = self._queries(X)
        if queries is None:
            found = self._electorate.within(self._own_queries, self.radius, np.arange(self.n_samples_fit_))
        else:
            found = self._electorate.within(queries, self.radius)
        return found.votes(None, self._weighting())

    def _tune(self) -> None:
        if self.weights in KERNELS:
            self.bandwidth_ = self.radius / 2 if self.bandwidth is None else self.bandwidth
        self._weighting()


@dataclass(eq=False, repr=False, kw_only=True)
class RadiusNeighborsClassifier(Classifier, _RadiusPredictor):
    """The vote of the rows within `radius`, as in `sklearn.neighbors.RadiusNeighborsClassifier`.

    A query with no such row gets `outlier_label`: a label, one per output, or "most_frequent". With None it is an
    error, or given a `class_weight`, a warning and the class that weighs most. `weights`, `ties` and `class_weight` are
    as in `KNeighborsClassifier`, and `bandwidth` is half the radius if not given.
    """

    outlier_label: Any = None

    # If `fit` named sample_weight, scikit-learn's checks would ask about points with no neighbour, and allow no error.
    __metadata_request__fit: ClassVar = {"sample_weight": None}

    def fit(self, X: Any, y: Any, *weights: ArrayLike | None, **named: ArrayLike | None) -> Self:
        """Store X of shape (rows, columns) and y of shape (rows,) or (rows, outputs). `sample_weight` may follow."""

        def fit(sample_weight: ArrayLike | None = None) -> None:
            self._fit(X, y, sample_weight)

        fit(*weights, **named)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows, of new classes too. `classes` may name some ahead of their rows."""
        return self._partial_fit(X, y, sample_weight, classes)

    @property
    def outlier_label_(self) -> list[Any] | None:
        """The label, in each output, of a query with no neighbour."""
        check_fitted(self)
        return None if self.outlier_label is None else self._outlier_labels(self.outlier_label)

    def _tune(self) -> None:
        super()._tune()
        if self.outlier_label is not None:
            self._outlier_labels(self.outlier_label)

    def _outlier_labels(self, given: Any) -> list[Any]:
        outputs = list(zip(self._names, self._targets, strict=True))
        if isinstance(given, str) and given == "most_frequent":
            return [names[target.fallback(self._electorate.blocs).argmax()] for names, target in outputs]
        labels = per_output("outlier_label", given, len(outputs), shared=np.isscalar(given))
        for names, label in zip(self._names, labels, strict=True):
            if not np.isscalar(label) or isinstance(label, str) != isinstance(names[0], str):
                raise SettingTypeError(f"outlier_label must be one label like {names[0]} per output, not {label!r}.")
        return labels

    def _labels(self, votes: Votes) -> list[NDArray]:
        labels, (alone, stand_ins) = super()._labels(votes), self._outliers(votes)
        return [np.where(alone[i], np.array(label), labels[i]) for i, label in enumerate(stand_ins)] or labels

    def _probabilities(self, votes: Votes) -> list[NDArray]:
        shares, (alone, stand_ins) = super()._probabilities(votes), self._outliers(votes)
        for output, label in enumerate(stand_ins):
            shares[output][alone[output]] = self._names[output] == label
        return shares

    def _outliers(self, votes: Votes) -> tuple[NDArray, list[Any]]:
        """For each output, which queries have no voter with any weight, and if there are some, the label they get."""
        alone = np.array([target.unanswered(votes) for target in self._targets])
        if not alone.any():
            return alone, []
        stand_ins = self.outlier_label_
        if stand_ins is None:
            message = f"No neighbors found for test samples {np.flatnonzero(alone.any(axis=0))}."
            if not (self._electorate.copies.all() and all(target.class_weight.all() for target in self._targets)):
                message += " Rows with a sample_weight or class_weight of 0 do not count."
            message += " Raise radius, or set outlier_label."
            if self.class_weight is None:
                raise InputError(message)
            warn(f"{message} They get the class that weighs most.")
            return alone, []
        for names, label in zip(self._names, stand_ins, strict=True):
            if label not in names:
                warn(f"Outlier label {label} is not in training classes, so outliers have 0 for every class.")
        return alone, stand_ins


@dataclass(eq=False, repr=False)
class RadiusNeighborsRegressor(Regressor, _RadiusPredictor):
    """The mean of the rows within `radius`, as in `sklearn.neighbors.RadiusNeighborsRegressor`.

    A query with no such row gets NaN. `weights` and `aggregate` are as in `KNeighborsRegressor`, and `bandwidth` is
    half the radius if not given.
    """

    @reads
    def predict(self, X: Any) -> NDArray:
        """The estimate for each row of X. With X=None, for each training row without its own vote."""
        estimates = super().predict(X)
        if np.isnan(estimates).any():
            warn("One or more samples have no neighbors within specified radius; predicting NaN.")
        return estimates
