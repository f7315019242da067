"""Distances by their definitions, in float64, one query at a time. Nothing here comes from nearkin."""

import numpy as np

# The error allowed for summing in another order: (relative, absolute).
TOLERANCES = {
    "cosine": (0, 1e-14),
    "correlation": (0, 1e-11),
    "mahalanobis": (1e-9, 0),
    "haversine": (1e-12, 1e-7),  # near the antipode, the arcsine magnifies a rounding error to its square root
    "sqeuclidean": (1e-12, 1e-300),
}


def _norm(gaps, weights, p):
    gaps = np.abs(gaps) * weights ** (1 / p)
    widest = gaps.max(axis=1)
    return widest * ((gaps / np.where(widest > 0, widest, 1)[:, None]) ** p).sum(axis=1) ** (1 / p)


def _angle(query, data, weights):
    lengths = np.sqrt((weights * data**2).sum(axis=1)) * np.sqrt((weights * query**2).sum())
    return 1 - np.where(lengths > 0, (weights * data * query).sum(axis=1) / lengths, 0)


def _from_query(query, data, metric, p, weights, parameters):
    gaps = data - query
    match metric:
        case "euclidean":
            return _norm(gaps, weights, 2)
        case "sqeuclidean":
            return (weights * gaps**2).sum(axis=1)
        case "seuclidean":
            return _norm(gaps, weights / parameters["V"], 2)
        case "manhattan":
            return (weights * np.abs(gaps)).sum(axis=1)
        case "chebyshev":
            return (weights * np.abs(gaps)).max(axis=1)
        case "minkowski":
            return _norm(gaps, weights, p)
        case "mahalanobis":
            return np.sqrt((gaps @ parameters["VI"] * gaps).sum(axis=1))
        case "cosine":
            return _angle(query, data, weights)
        case "correlation":
            means = np.average(data, axis=1, weights=weights)
            return _angle(query - np.average(query, weights=weights), data - means[:, None], weights)
        case "haversine":
            north, east = np.sin(gaps.T / 2) ** 2
            return 2 * np.arcsin(np.sqrt((north + np.cos(query[0]) * np.cos(data[:, 0]) * east).clip(0, 1)))
        case "hamming":
            return (weights * (data != query)).sum(axis=1) / weights.sum()
        case "jaccard":
            either = (weights * ((data != 0) | (query != 0))).sum(axis=1)
            return np.where(either > 0, (weights * ((data != 0) ^ (query != 0))).sum(axis=1) / either, 0)
        case "nan_euclidean":
            shared = (weights * ~np.isnan(gaps)).sum(axis=1)
            return np.where(
                shared > 0, _norm(np.nan_to_num(gaps), weights, 2) * np.sqrt(weights.sum() / shared), np.inf
            )
    raise ValueError(metric)


def all_distances(queries, data, metric="euclidean", p=None, feature_weights=None, metric_params=None):
    queries, data = np.asarray(queries, float), np.asarray(data, float)
    weights = np.ones(data.shape[1]) if feature_weights is None else np.asarray(feature_weights, float)
    with np.errstate(all="ignore"):
        return np.array([_from_query(query, data, metric, p, weights, metric_params) for query in queries])


def assert_nearest(found, truth, metric="euclidean"):
    """The answers are right for this matrix of true distances, up to swaps among rows that rounding cannot part."""
    distances, rows = found
    relative, absolute = TOLERANCES.get(metric, (1e-12, 0))
    assert (distances.dtype, rows.dtype) == (np.float64, np.int64)
    np.testing.assert_allclose(distances, np.take_along_axis(truth, rows, axis=1), relative, absolute)
    np.testing.assert_allclose(distances, np.sort(truth, axis=1)[:, : rows.shape[1]], relative, absolute)
    farther, tied = distances[:, 1:] > distances[:, :-1], distances[:, 1:] == distances[:, :-1]
    assert (farther | (tied & (rows[:, 1:] > rows[:, :-1]))).all(), "not in order of (distance, row)"


def assert_same_bits(found, expected):
    for one, other in zip(found, expected, strict=True):
        if hasattr(one, "offsets"):
            np.testing.assert_array_equal(one.offsets, other.offsets)
            one, other = one.values, other.values
        np.testing.assert_array_equal(one, other, strict=True)
