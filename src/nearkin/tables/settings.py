"""What a user may set by hand. docs/reference.md describes each setting."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from nearkin.checks import check_choice, checked_k
from nearkin.errors import InputError
from nearkin.reading.words import as_text, listed
from nearkin.threads import thread_count
from nearkin.voting import KERNELS, TIE_RULES, WEIGHTINGS
from nearkin.voting.copies import check_not_row_weights

METRICS = ("learned", "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming", "gower")
SCALINGS = ("standard", "minmax", "robust", "none")

_CHOICES = {
    "task": (None, "classification", "regression"),
    "metric": (None, *METRICS),
    "scaling": (None, *SCALINGS),
    "weights": ("auto", *WEIGHTINGS),
    "aggregate": ("mean", "median"),
    "ties": (None, *TIE_RULES),
}
_COLUMN_LISTS = ("ignore", "categorical", "id_columns", "keep")
_OF_THIS_MACHINE = ("threads", "device")


@dataclass(frozen=True)
class Settings:
    """Checked on creation, when the choices that follow from others (metric, scaling, weights, ties) are filled in."""

    task: str | None = None
    n_neighbors: int | str = "auto"
    metric: str | None = None
    p: float | None = None
    scaling: str | None = None
    feature_weights: Any = None
    weights: str = "auto"
    bandwidth: float | None = None
    aggregate: str = "mean"
    ties: str | None = None
    textbook: bool = False
    ignore: Any = ()
    categorical: Any = ()
    id_columns: Any = ()
    keep: Any = ()
    class_weight: Any = None
    positive: Any = None
    threshold: float | None = None
    group: Any = None
    time: Any = None
    weight_column: Any = None
    threads: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        self._check()
        for name, value in (self._tidied() | self._implied()).items():
            object.__setattr__(self, name, value)

    @property
    def k(self) -> int | None:
        """The k that was set by hand."""
        return None if isinstance(self.n_neighbors, str) else self.n_neighbors

    def to_json(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name not in _OF_THIS_MACHINE}

    def _check(self) -> None:
        check_not_row_weights(self.weights)
        for name in ("group", "time"):
            if getattr(self, name) is True or np.ndim(getattr(self, name)):
                raise InputError(f"{name} must be the name of one column. Put its values in the table, and name it.")
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        checked_k(self.n_neighbors)
        check_threshold(self.threshold)
        thread_count(self.threads)
        if self.p is not None and (self.metric not in (None, "minkowski") or not _within(self.p, 1, 100)):
            raise InputError(f"p is the power of the minkowski distance, from 1 to 100. It cannot be {self.p!r} here.")
        if self.bandwidth is not None and self.weights not in KERNELS:
            raise InputError(f"A bandwidth needs {' or '.join(KERNELS)} weights.")
        if self.metric == "learned" and (self.scaling or self.feature_weights is not None or self.textbook):
            raise InputError("A learned distance sets its own scaling and column weights. Choose another metric.")

    def _tidied(self) -> dict[str, Any]:
        tidied: dict[str, Any] = {name: tuple(map(str, listed(getattr(self, name)))) for name in _COLUMN_LISTS}
        if self.feature_weights is not None:
            weights = _checked_weights("feature_weights", self.feature_weights)
            tidied["feature_weights"] = weights if hasattr(self.feature_weights, "items") else list(weights.values())
        if hasattr(self.class_weight, "items"):
            tidied["class_weight"] = _checked_weights("class_weight", self.class_weight)
        elif self.class_weight is not None:
            check_choice("class_weight", str(self.class_weight), ("balanced",), " or a weight by class")
        return tidied | {"positive": None if self.positive is None else as_text(self.positive)}

    def _implied(self) -> dict[str, Any]:
        by_hand = self.textbook or self.scaling or self.feature_weights is not None
        metric = self.metric or ("minkowski" if self.p else "euclidean" if by_hand else "learned")
        usual = {"learned": None, "gower": "minmax", "hamming": "none"}
        equal_votes = self.weights == "auto" and (self.textbook or (self.k and metric != "learned"))
        return {
            "metric": metric,
            "scaling": self.scaling or usual.get(metric, "none" if self.textbook else "standard"),
            "weights": "uniform" if equal_votes else self.weights,
            "ties": self.ties or ("textbook" if self.textbook else "fair"),
        }


def check_threshold(threshold: Any) -> None:
    if threshold is not None and not _within(threshold, 0, 1):
        raise InputError(f"The threshold is a probability, from 0 to 1, not {threshold!r}.")


def _within(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high


def _checked_weights(setting: str, given: Any) -> dict[str, float]:
    """Weights by name. A list gives them by position."""
    if not np.iterable(given) or isinstance(given, str):
        raise InputError(f"{setting} must give a weight by name, such as {{'age': 2}}, not {given!r}.")
    pairs = list(given.items() if hasattr(given, "items") else enumerate(given))
    for name, weight in pairs:
        if not _within(weight, 0, 1e100):
            raise InputError(f"{setting} gives {name!r} the weight {weight!r}. Use a finite number, 0 or more.")
    return {as_text(name): float(weight) for name, weight in pairs}
