"""What the classifiers and regressors share, whether their voters are the k nearest or those within a radius."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from nearkin.errors import InputError
from nearkin.estimators.base import NeighborsBase
from nearkin.estimators.checks import check_choice
from nearkin.search.inputs import from_tensor
from nearkin.sharing import changes, reads
from nearkin.voting import (
    KERNELS,
    UNIFORM,
    Classes,
    Electorate,
    Values,
    Votes,
    Weighting,
    balanced_class_weight,
    checked_sample_weight,
)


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
            self._set_targets(self._checked_targets(y), self._electorate.copies, classes, adding=False)
            self._tune()
        except BaseException:
            self.__dict__.pop("_index", None)
            raise
        return self

    @changes
    def _partial_fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, classes: Any = None) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, classes)
        X, y = self._checked(X, y)
        y, copies = self._checked_targets(y), checked_sample_weight(from_tensor(sample_weight), X.shape[0])
        before, shared = dict(self.__dict__), self._electorate.borrowed
        try:
            self._set_targets(y, np.concatenate([self._electorate.copies, copies]), classes, adding=True)
            self._electorate.add(X, copies)
        except Exception:
            self.__dict__.update(before)
            raise
        if not shared:
            self._index.add(X)
        self.n_samples_fit_ += X.shape[0]
        return self

    def _weighting(self) -> Weighting:
        if self.weights not in KERNELS:
            return UNIFORM if self.weights in ("uniform", None) else Weighting(self.weights)
        width = self.__dict__.get("bandwidth_") if self.bandwidth is None else self.bandwidth
        if width is None:
            raise InputError(f"weights={self.weights!r} needs a bandwidth. Set one, or call fit again to choose it.")
        return Weighting(self.weights, width)

    def _checked_targets(self, y: Any) -> NDArray:
        return y.toarray() if sparse.issparse(y) else y

    def _set_targets(self, y: NDArray, copies: NDArray, classes: Any, adding: bool) -> None:
        """Set `_targets`, one per class column or one for all numbers, from y or from the stored targets and y."""
        raise NotImplementedError

    def _tune(self) -> None:
        """Settle what was left to be chosen from the data."""
        raise NotImplementedError

    def _votes(self, X: Any) -> Votes:
        raise NotImplementedError


class Classifier(ClassifierMixin, Predictor):
    """Votes for a class in each column of y."""

    _targets: list[Classes]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @reads
    def predict(self, X: Any) -> NDArray:
        """The class of each row of X. With X=None, of each training row without its own vote."""
        labels = self._labels(self._votes(X))
        return np.column_stack(labels) if self.outputs_2d_ else labels[0]

    @reads
    def predict_proba(self, X: Any) -> Any:
        """Shares of the vote, of shape (queries, classes), or a list of them for several outputs."""
        shares = self._probabilities(self._votes(X))
        return shares if self.outputs_2d_ else shares[0]

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows of X whose class is predicted rightly."""
        return super().score(X, from_tensor(y), from_tensor(sample_weight))

    def _labels(self, votes: Votes) -> list[NDArray]:
        return [names[target.winners(votes)] for names, target in zip(self._names, self._targets, strict=True)]

    def _probabilities(self, votes: Votes) -> list[NDArray]:
        return [target.probabilities(votes) for target in self._targets]

    def _checked_targets(self, y: Any) -> NDArray:
        y = super()._checked_targets(y)
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=5)
        check_classification_targets(y)
        return y.reshape(len(y), -1)

    def _set_targets(self, y: NDArray, copies: NDArray, classes: Any, adding: bool) -> None:
        n_outputs = y.shape[1]
        if adding and n_outputs != len(self._targets):
            raise InputError(f"y has {n_outputs} columns, but had {len(self._targets)} in fit.")
        declared = per_output("classes", classes, n_outputs, shared=n_outputs == 1 or classes is None)
        class_weights = self._class_weights(n_outputs)
        all_names, targets = [], []
        for output in range(n_outputs):
            names, codes = np.unique(y[:, output], return_inverse=True)
            all_known = _union(names, declared[output], self._names[output] if adding else None)
            codes = np.searchsorted(all_known, names)[codes]
            if adding:
                old_codes = np.searchsorted(all_known, self._names[output])[self._targets[output].codes]
                codes = np.concatenate([old_codes, codes])
            all_names.append(all_known)
            targets.append(
                Classes(codes, len(all_known), _class_weight(class_weights[output], all_known, codes, copies))
            )
        self._names: list[NDArray] = all_names
        self._targets, self.outputs_2d_ = targets, n_outputs > 1
        self.classes_: Any = all_names if self.outputs_2d_ else all_names[0]

    def _class_weights(self, n_outputs: int) -> list[Any]:
        return [None] * n_outputs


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

    def _set_targets(self, y: NDArray, copies: NDArray, classes: Any, adding: bool) -> None:
        if adding:
            stored = self._targets[0]
            if y.size != len(y) * stored.n_columns:
                raise InputError(f"y has {y.size // len(y)} columns, but had {stored.n_columns} in fit.")
            y = np.concatenate([stored.values.reshape(stored.shape), y.reshape(stored.shape)])
        self._targets: list[Values] = [Values(y)]


def per_output(name: str, setting: Any, n_outputs: int, *, shared: bool) -> list[Any]:
    """An entry for each column of y, from a setting that they share or that already lists one each."""
    if shared:
        return [setting] * n_outputs
    if len(setting) != n_outputs:
        raise InputError(f"{name} needs an entry for each of the {n_outputs} columns of y.")
    return list(setting)


def _union(names: NDArray, *others: ArrayLike | None) -> NDArray:
    """The sorted classes of all the lists. NumPy would silently turn numbers into text to join them."""
    for other in (np.asarray(other) for other in others if other is not None):
        if len(other) and isinstance(other[0], str) != isinstance(names[0], str):
            raise InputError(f"Classes such as {names[0]} and {other[0]} mix text and numbers. Use one kind.")
        names = np.union1d(names, other)
    return names


def _class_weight(setting: Any, names: NDArray, codes: NDArray, copies: NDArray) -> NDArray | None:
    if setting is None:
        return None
    if isinstance(setting, dict):
        return _looked_up(setting, names.tolist())
    if setting != "balanced":
        raise InputError(f'class_weight must be "balanced" or a dictionary from class to weight, not {setting!r}.')
    return balanced_class_weight(codes, len(names), copies)


def _looked_up(class_weight: dict[Any, Any], names: list[Any]) -> NDArray:
    """Each class's weight, or 1. scikit-learn's helper would look for the class "1" under the number 1."""
    unknown, unweighted = class_weight.keys() - set(names), set(names) - class_weight.keys()
    if unknown and unweighted:
        raise InputError(
            f"class_weight names {unknown.pop()!r}, which is not in y, and omits {unweighted.pop()!r}. "
            "Correct the name, or give every class a weight."
        )
    weights = np.array([class_weight.get(name, 1) for name in names])
    if weights.dtype.kind not in "fiub":
        raise InputError(f"class_weight must give each class a number, not {class_weight!r}.")
    return weights
