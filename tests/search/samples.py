"""Kinds of data that have misled nearest-neighbour searches, and the settings of every metric."""

import numpy as np


def _with_cells(values, random, count, value):
    values.flat[random.integers(values.size, size=count)] = value
    return values


def _copies(random, shape, originals):
    return random.normal(size=(originals, shape[1]))[random.integers(originals, size=shape[0])]


KINDS = {
    "gaussian": lambda random, shape: random.normal(size=shape),
    "small integers": lambda random, shape: random.integers(-2, 3, shape).astype(float),
    "bits": lambda random, shape: (random.random(shape) < 0.3).astype(float),
    "huge offset": lambda random, shape: 1.7e9 + random.normal(size=shape),
    "tiny": lambda random, shape: 1e-21 * random.normal(size=shape),
    "huge": lambda random, shape: 3e18 * random.normal(size=shape),
    "tiniest": lambda random, shape: 1e-130 * random.normal(size=shape),
    "hugest": lambda random, shape: 1e140 * random.normal(size=shape),
    "outliers": lambda random, shape: _with_cells(random.normal(size=shape), random, 1 + shape[0] // 40, 1e25),
    "heavy tails": lambda random, shape: random.standard_cauchy(shape) ** 3,
    "near twins": lambda random, shape: _copies(random, shape, 9) * (1 + 1e-9 * random.normal(size=shape)),
    "duplicates": lambda random, shape: _copies(random, shape, 1 + shape[0] // 20),
    "some duplicates": lambda random, shape: _copies(random, shape, 1 + shape[0] // 2),
    "column scales": lambda random, shape: 10.0 ** random.integers(-12, 13, shape[1]) * random.normal(size=shape),
    "row scales": lambda random, shape: 10.0 ** random.integers(-30, 31, (shape[0], 1)) * random.normal(size=shape),
    "tight clusters": lambda random, shape: 1e4 * _copies(random, shape, 2) + random.normal(size=shape),
    "drift": lambda random, shape: np.linspace(50, 0, shape[0])[:, None] + random.normal(size=shape),
    "flat": lambda random, shape: random.normal(size=(shape[0], 3)) @ random.normal(size=(3, shape[1])),
}

EUCLIDEAN_METRICS = ("euclidean", "sqeuclidean", "seuclidean", "mahalanobis", "cosine", "correlation", "haversine")
METRICS = (
    *EUCLIDEAN_METRICS,
    *("manhattan", "chebyshev", "minkowski 3", "minkowski 1.5", "minkowski 0.5"),
    *("hamming", "jaccard", "nan_euclidean"),
)


def problem(name, kind, rows, columns, queries=24, *, weighted=False, seed=0):
    """Data, queries (a third of them copies of rows) and the arguments of an index, all valid for this metric."""
    random = np.random.default_rng(seed)
    metric, _, p = name.partition(" ")
    columns = {"haversine": 2, "correlation": max(3, columns)}.get(metric, columns)
    values = KINDS[kind](random, (rows + queries, columns))
    options = {"metric": metric, "p": float(p) if p else None}
    if weighted and metric not in ("mahalanobis", "haversine"):
        options["feature_weights"] = 10 ** random.uniform(-2, 2, columns)
        options["feature_weights"][3::4] = 0
    match metric:
        case "haversine":
            values = np.fmod(values, [np.pi / 2, np.pi])
        case "correlation":
            values[np.ptp(values[:, :3], axis=1) == 0, 0] -= np.abs(values).max()
        case "nan_euclidean":
            values[random.random(values.shape) < 0.25] = np.nan
        case "seuclidean":
            options["metric_params"] = {"V": 10 ** random.uniform(-2, 2, columns)}
        case "mahalanobis":
            mixing = random.normal(size=(columns, columns))
            options["metric_params"] = {"VI": mixing @ mixing.T / columns + np.eye(columns)}
    data, asked = values[:rows], values[rows:]
    asked[::3] = data[random.integers(rows, size=len(asked[::3]))]
    return data, asked, options
