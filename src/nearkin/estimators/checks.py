"""Checks in the words and the types that scikit-learn's callers expect."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import exceptions

from nearkin import errors
from nearkin.checks import checked_count
from nearkin.errors import InputError
from nearkin.reading.cells import Cells

NO_TARGET = "no_validation"


class NotFittedError(errors.NotFittedError, exceptions.NotFittedError):
    """Caught under either name."""


def check_fitted(estimator: Any) -> None:
    if not estimator.__sklearn_is_fitted__():
        raise NotFittedError(f"This {type(estimator).__name__} instance is not fitted yet. Call fit first.")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the caller's own line. Python shows a message once per line, so one of ours would hide the repeats."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("nearkin."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_column_vector(y: np.ndarray) -> None:
    if y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warn(message, exceptions.DataConversionWarning)


def check_answered(y: Any) -> None:
    """scikit-learn finds NaN among numbers, but fails obscurely on a gap among labels."""
    if type(y) is np.ndarray and y.dtype != object:
        return
    with as_input_errors():
        labels = np.asarray(y)
    if labels.dtype == object and labels.ndim:
        for place in np.flatnonzero(Cells("y", labels.ravel()).distinct[0] < 0)[:1]:
            row = np.unravel_index(place, labels.shape)[0]
            raise InputError(f"Input y contains NaN or None at row {row}. Leave out the rows without an answer.")


def check_k(k: Any) -> None:
    if isinstance(k, int) and k < 1:
        raise InputError(f"n_neighbors must be at least 1. Expected n_neighbors > 0. Got {k}.")
    checked_count("n_neighbors", k)


@contextmanager
def as_input_errors() -> Iterator[None]:
    """scikit-learn refuses data with a plain ValueError."""
    try:
        yield
    except ValueError as error:
        raw = "could not convert string" in str(error) or "Input X contains NaN" in str(error)
        hint = "\nnearkin's TableClassifier, TableRegressor and TableImputer take text and gaps as they are."
        raise InputError(f"{error}{hint if raw else ''}") from None


def plain_numbers(estimator: Any, X: Any) -> Any:
    """The numbers of a list, array or frame that needs only the index's checks: scikit-learn's outlast a search."""
    names = estimator.__dict__.get("feature_names_in_")
    if names is not None:
        X = X.to_numpy() if hasattr(X, "to_numpy") and list(getattr(X, "columns", ())) == list(names) else None
    elif type(X) is list:
        with as_input_errors():
            X = np.asarray(X)
    return X if is_plain(X) and X.shape[1] == estimator.n_features_in_ else None


def is_plain(X: Any) -> bool:
    """Whether these are rows of numbers that scikit-learn would pass on as they are, if they are finite."""
    is_matrix = type(X) in (np.ndarray, sparse.csr_matrix, sparse.csr_array) and X.ndim == 2
    return is_matrix and 0 not in X.shape and X.dtype.kind in "fiub"


def are_plain_answers(y: Any, rows: Any) -> bool:
    if type(y) is not np.ndarray or y.shape != rows.shape[:1]:
        return y is NO_TARGET
    return y.dtype.kind in "iubU" or (y.dtype.kind == "f" and bool(np.isfinite(y).all()))
