"""Turns scikit-learn's ways of naming a distance into the index's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import mahalanobis
from sklearn.metrics import DistanceMetric

from nearkin.errors import SettingTypeError
from nearkin.estimators.checks import warn

_NAMED_POWERS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


@dataclass(frozen=True)
class _PairDistance:
    """A DistanceMetric as a function of two rows. Its settings are hidden, so it cannot be rebuilt by name."""

    metric: DistanceMetric

    def __call__(self, left: np.ndarray, right: np.ndarray) -> float:
        return self.metric.pairwise([left], [right])[0, 0]


def effective_metric(metric: Any, p: float | None, metric_params: dict[str, Any] | None) -> tuple[Any, dict[str, Any]]:
    """The metric and its settings as scikit-learn reports them."""
    if not isinstance(metric_params, Mapping | None):
        raise SettingTypeError(f"metric_params must be a dictionary, not {metric_params!r}.")
    params = dict(metric_params or {})
    if "p" in params and p is not None:
        warn("Parameter p is found in metric_params, so the p argument is ignored.", SyntaxWarning)
    if metric not in ("minkowski", "p"):
        return metric, params
    power, weights = params.pop("p", 2 if p is None else p), params.pop("w", None)
    if weights is None and isinstance(power, int | float | np.number) and power in _NAMED_POWERS:
        return _NAMED_POWERS[float(power)], params
    return metric, {**params, "p": power, "w": weights}


def index_arguments(metric: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Index` for an effective metric."""
    params = dict(params)
    if isinstance(metric, DistanceMetric):
        name = type(metric).__name__.partition("Distance")[0].lower()
        metric = name if name in _NAMED_POWERS.values() else _PairDistance(metric)
    elif metric == "pyfunc":
        metric = params.pop("func", metric)
    elif metric == "sokalmichener":  # SciPy dropped this name for the same formula
        metric = "rogerstanimoto"
    elif metric == "mahalanobis" and _is_indefinite(params.get("VI")):
        warn("VI is not positive semi-definite, so every pair is measured on its own, slowly.")
        metric = mahalanobis
    return {"metric": metric, "metric_params": params}


def _is_indefinite(given: Any) -> bool:
    """The index refuses such a matrix. scikit-learn takes it, and its answers stand until a square is negative."""
    matrix = np.asarray(given, float)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix).all():
        return False
    stretches = np.linalg.eigvalsh(matrix + matrix.T)
    return stretches[0] < -1e-8 * abs(stretches[-1])
