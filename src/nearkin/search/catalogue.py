"""The metrics by name: from what a caller passes to a `Metric`, and back."""

from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.search import metrics
from nearkin.search.inputs import LARGEST
from nearkin.search.mahalanobis import Mahalanobis
from nearkin.search.metrics import CallersOwn, Foreign, Metric, Precomputed, as_parameter

_BY_NAME: dict[str, type[Metric]] = {
    "euclidean": metrics.Euclidean,
    "sqeuclidean": metrics.SquaredEuclidean,
    "manhattan": metrics.Manhattan,
    "chebyshev": metrics.Chebyshev,
    "minkowski": metrics.Minkowski,
    "seuclidean": metrics.StandardisedEuclidean,
    "mahalanobis": Mahalanobis,
    "cosine": metrics.Cosine,
    "correlation": metrics.Correlation,
    "haversine": metrics.Haversine,
    "hamming": metrics.Hamming,
    "jaccard": metrics.Jaccard,
    "nan_euclidean": metrics.NanEuclidean,
    "gower": metrics.Gower,
}
_NEED_NOTHING = {name for name, kind in _BY_NAME.items() if not kind.parameter_names}
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev", "p": "minkowski"}
_MINKOWSKI_CASES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
SCIPY_METRICS = (
    *("braycurtis", "canberra", "dice", "jensenshannon", "matching"),
    *("rogerstanimoto", "russellrao", "sokalsneath", "yule"),
)


def make_metric(
    name: Any,
    data: Any,
    p: float | None,
    feature_weights: Any,
    parameters: dict[str, Any] | None,
    threads: int | None = None,
) -> Metric:
    """The metric that these settings name. What it must estimate, it estimates from `data`."""
    is_plain = feature_weights is None and not parameters and isinstance(name, str) and data.shape[1] < 10_000
    if is_plain and (name in _NEED_NOTHING if p is None else name == "minkowski" and type(p) in (int, float)):
        return _plain_metric(name, data.shape[1], p)
    return _new_metric(name, data, p, feature_weights, dict(parameters or {}), threads)


def _new_metric(
    name: Any, data: Any, p: float | None, feature_weights: Any, parameters: dict[str, Any], threads: int | None
) -> Metric:
    if callable(name):
        return CallersOwn(data, _as_weights(feature_weights, data, CallersOwn, "A function"), name, **parameters)
    name = _ALIASES.get(str(name).lower(), str(name).lower())
    p, feature_weights = parameters.pop("p", p), parameters.pop("w", feature_weights)
    if name == "minkowski":
        p = 2 if p is None else p
        if not isinstance(p, Real) or not float(p) > 0:
            raise InputError(f"p must be a number above 0, not {p!r}.")
        name = _MINKOWSKI_CASES.get(float(p), name)
        parameters |= {"p": float(p)} if name == "minkowski" else {}
    elif p is not None and _MINKOWSKI_CASES.get(p) != name:
        raise InputError(f'p={p} goes with metric="minkowski", not with {name!r}.')
    if name == "precomputed" or name in SCIPY_METRICS:
        foreign = Precomputed if name == "precomputed" else Foreign
        return foreign(data, _as_weights(feature_weights, data, foreign, name), name, **parameters)
    if name not in _BY_NAME:
        raise InputError(
            f"There is no metric {name!r}. Choose from {', '.join([*_BY_NAME, *SCIPY_METRICS])}, precomputed."
        )
    kind = _BY_NAME[name]
    for unknown in parameters.keys() - kind.parameter_names:
        raise InputError(f"The metric {name} takes no parameter {unknown!r}. Remove it from metric_params.")
    if kind.estimates:
        parameters["threads"] = threads
    return kind(data, _as_weights(feature_weights, data, kind, name), **parameters)


@lru_cache(maxsize=32)
def _plain_metric(name: str, columns: int, p: float | None) -> Metric:
    """Shared between indexes, because making a metric and its geometry takes as long as a small search."""
    return _new_metric(name, np.empty((0, columns)), p, None, {}, None)


def name_of(metric: Metric) -> str:
    """The name that makes this metric again, from its parameters and weights."""
    if isinstance(metric, Foreign):
        return str(metric.function)
    return next(name for name, kind in _BY_NAME.items() if type(metric) is kind)


def _as_weights(given: Any, data: Any, kind: type[Metric], name: str) -> np.ndarray | None:
    if given is None:
        return None
    if not kind.takes_weights:
        raise InputError(f"{name} takes no column weights. Leave them out, or use another metric.")
    weights = as_parameter(given, "feature_weights", (data.shape[1],))
    if weights.min() < 0 or not 0 < weights.max() <= LARGEST:
        raise InputError(f"feature_weights must lie between 0 and {LARGEST:g}, and at least one must be above 0.")
    return weights
