"""What the drop-in classifiers share: classes in one column of y or several, and their weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from nearkin.checks import check_choice
from nearkin.errors import InputError
from nearkin.estimators.checks import as_input_errors, warn_of_column_vector
from nearkin.estimators.predicting import Predictor
from nearkin.search.inputs import from_tensor
from nearkin.sharing import reads
from nearkin.voting import Classes, Votes

_FEW_ROWS = 20  # among more, scikit-learn warns if most have a class of their own


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Predictor):
    """Votes for a class in each column of y. `class_weight` is "balanced", a dictionary, or a list of those."""

    class_weight: Any = None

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
        warn_of_column_vector(y)
        if y.dtype.kind not in "iubU" or len(y) > _FEW_ROWS:  # the check is slow, and others always pass
            with as_input_errors():
                check_classification_targets(y)
        return y.reshape(len(y), -1)

    def _set_targets(self, y: NDArray, classes: Any) -> None:
        declared = _declared(classes, y.shape[1])
        found = [np.unique(column, return_inverse=True) for column in y.T]
        names = [_union(own, more) for (own, _), more in zip(found, declared, strict=True)]
        codes = [known.searchsorted(own)[codes] for known, (own, codes) in zip(names, found, strict=True)]
        self._targets = self._weighted(names, codes, self._electorate.copies)
        self._name_classes(names)

    def _plan_targets(self, y: NDArray, copies: NDArray, classes: Any) -> Callable[[], list[Any]]:
        if y.shape[1] != len(self._targets):
            raise InputError(f"y has {y.shape[1]} columns, but had {len(self._targets)} in fit.")
        outputs = zip(y.T, _declared(classes, y.shape[1]), self._names, strict=True)
        names = [_union(column, *others) for column, *others in outputs]
        codes = [known.searchsorted(column) for known, column in zip(names, y.T, strict=True)]
        if list(map(len, names)) == list(map(len, self._names)):
            return lambda: [target.extended(own, copies) for target, own in zip(self._targets, codes, strict=True)]
        earlier = (
            new.searchsorted(old)[t.codes] for new, old, t in zip(names, self._names, self._targets, strict=True)
        )
        all_codes = [np.append(*pair) for pair in zip(earlier, codes, strict=True)]
        targets = self._weighted(names, all_codes, np.append(self._electorate.copies, copies))

        def with_new_classes() -> list[Classes]:
            self._name_classes(names)
            return targets

        return with_new_classes

    def _name_classes(self, names: list[NDArray]) -> None:
        self._names, self.outputs_2d_ = names, len(names) > 1
        self.classes_: Any = names if self.outputs_2d_ else names[0]

    def _weighted(self, names: list[NDArray], codes: list[NDArray], copies: NDArray) -> list[Classes]:
        given = self.class_weight
        settings = per_output("class_weight", given, len(names), shared=not isinstance(given, list))
        return [_classes(*output, copies) for output in zip(settings, names, codes, strict=True)]


def per_output(name: str, setting: Any, n_outputs: int, *, shared: bool) -> list[Any]:
    """An entry for each column of y, from a setting that they share or that already lists one each."""
    if shared:
        return [setting] * n_outputs
    if len(setting) != n_outputs:
        raise InputError(f"{name} needs an entry for each of the {n_outputs} columns of y.")
    return list(setting)


def _declared(classes: Any, n_outputs: int) -> list[Any]:
    return per_output("classes", classes, n_outputs, shared=n_outputs == 1 or classes is None)


def _union(names: NDArray, *others: ArrayLike | None) -> NDArray:
    """The classes of all the lists, sorted. NumPy would silently turn numbers into text to join them."""
    for other in (np.asarray(other) for other in others if other is not None):
        if len(other) and isinstance(other[0], str) != isinstance(names[0], str):
            raise InputError(f"Classes such as {names[0]} and {other[0]} mix text and numbers. Use one kind.")
        names = np.union1d(names, other)
    return names


def _classes(class_weight: Any, names: NDArray, codes: NDArray, copies: NDArray) -> Classes:
    if class_weight is None:
        return Classes(codes, len(names))
    if hasattr(class_weight, "items"):
        return Classes(codes, len(names), _looked_up(dict(class_weight.items()), names.tolist()))
    check_choice("class_weight", str(class_weight), ("balanced",), " or a weight by class")
    return Classes.balanced(codes, len(names), copies)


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
