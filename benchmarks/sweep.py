"""Build plus search on a seeded random draw of shapes, types, metrics and kinds of data, beside the fastest peer."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import print_header, print_row
from race import racing
from scipy.sparse import csr_matrix
from workloads import Workload

Rng = np.random.Generator


def _clustered(rng: Rng, rows: int, columns: int) -> np.ndarray:
    centres = rng.standard_normal((_log_uniform(rng, 2, 300), columns))
    return centres[rng.integers(len(centres), size=rows)] + 10 ** rng.uniform(-3, -1) * rng.standard_normal(
        (rows, columns)
    )


def _flat(rng: Rng, rows: int, columns: int) -> np.ndarray:
    inner = int(rng.integers(2, 9))
    return rng.standard_normal((rows, inner)) @ rng.standard_normal((inner, columns))


def _repeated(rng: Rng, rows: int, columns: int) -> np.ndarray:
    distinct = rng.standard_normal((max(2, rows // _log_uniform(rng, 4, 1000)), columns))
    return distinct[rng.integers(len(distinct), size=rows)]


KINDS: dict[str, Callable[[Rng, int, int], np.ndarray]] = {
    "uniform": lambda rng, rows, columns: rng.random((rows, columns)),
    "clustered": _clustered,
    "low-dimensional": _flat,
    "drifting": lambda rng, rows, columns: rng.standard_normal((rows, columns)) + np.linspace(0, 10, rows)[:, None],
    "heavy-tailed": lambda rng, rows, columns: rng.standard_t(2, (rows, columns)),
    "duplicates": _repeated,
}


def _log_uniform(rng: Rng, low: int, high: int) -> int:
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


_OF_NUMBERS = ("cosine", "manhattan", "chebyshev", "minkowski", "correlation", "seuclidean", "mahalanobis")
# The first metric of each type is the usual one, and has a third of its cases to itself.
METRICS = {
    "float32": ("euclidean", *_OF_NUMBERS, "haversine", "nan_euclidean"),
    "float64": ("euclidean", *_OF_NUMBERS, "haversine", "nan_euclidean"),
    "uint8": ("euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "hamming"),
    "bool": ("hamming", "hamming", "jaccard"),
    "sparse": ("cosine", "euclidean", "manhattan"),
}
_SHARES = 0.35, 0.3, 0.15, 0.1, 0.1
_SLOWNESS = {"manhattan": 8, "chebyshev": 8, "hamming": 8, "jaccard": 40, "nan_euclidean": 40, "minkowski": 200}


def _shape(rng: Rng, dtype: str, metric: str, least_work: float, most_work: float) -> tuple[int, int, int, int]:
    """Shapes whose brute-force work, in multiplications, is out of range are drawn again."""
    least_columns = 32 if dtype == "sparse" else {"cosine": 2, "correlation": 3}.get(metric, 1)
    while True:
        rows = _log_uniform(rng, 100, 5_000_000)
        columns = 2 if metric == "haversine" else _log_uniform(rng, least_columns, 4096)
        queries, k = _log_uniform(rng, 1, rows), min(rows, _log_uniform(rng, 1, 1000))
        has_tree = metric not in ("hamming", "jaccard", "nan_euclidean")
        visited = min(rows, 30 * k * 2.0 ** min(columns, 30)) if has_tree else rows
        work = queries * visited * (columns + 30) * _SLOWNESS.get(metric, 1)
        has_covariance = metric != "mahalanobis" or (rows > 4 * columns and rows * columns**2 <= most_work)
        if rows * columns <= 4e7 and queries * k <= 1e7 and least_work <= work <= most_work and has_covariance:
            return rows, columns, queries, k


def _suited(rng: Rng, points: np.ndarray, dtype: str, metric: str) -> Any:
    """The points as this type, and changed as far as the metric needs."""
    if dtype == "uint8":
        points = ((points - points.mean()) / points.std() * 40 + 128).clip(1, 255)
        return (points // 32 if metric == "hamming" else points).astype(np.uint8)
    if dtype == "bool":
        return points > np.median(points[:1000], axis=0)
    if dtype == "sparse":
        kept = max(2, int(points.shape[1] * 10 ** rng.uniform(-2.5, -1)))
        least = np.partition(np.abs(points), -kept, axis=1)[:, -kept, None]
        return csr_matrix(np.where(np.abs(points) >= least, points, 0))
    if metric == "haversine":
        points = np.arctan(points / points.std()) * [1, 2]
    if metric == "mahalanobis":  # whose covariance needs an inverse
        points = points + 0.01 * rng.standard_normal(points.shape)
    if metric == "nan_euclidean":
        points[:, 1:][rng.random(points[:, 1:].shape) < 0.1] = np.nan
    return points.astype(dtype)


def draw(seed: int, case: int, most_work: float, least_work: float = 0) -> tuple[str, Workload]:
    rng = np.random.default_rng([seed, case])
    kind, dtype = str(rng.choice(list(KINDS))), str(rng.choice(list(METRICS), p=_SHARES))
    metric = METRICS[dtype][0] if rng.random() < 1 / 3 else str(rng.choice(METRICS[dtype][1:]))
    rows, columns, queries, k = _shape(rng, dtype, metric, least_work, most_work)
    points = _suited(rng, KINDS[kind](rng, rows + queries, columns), dtype, metric)
    label = f"{rows:,} x {columns:,} {dtype}, {kind}, {metric}, {queries:,} queries, k={k}"
    return label, Workload(points[:rows], points[rows:], k, metric)


def summary(ratios: np.ndarray) -> str:
    return f"geometric mean {np.exp(np.log(ratios).mean()):.2f}, {sum(ratios < 2)} under 2x, {sum(ratios < 1)} under 1x"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--least-work", type=float, default=0)
    parser.add_argument("--most-work", type=float, default=5e10)
    parser.add_argument("--estimators", action="store_true", help="time NearestNeighbors, beside the peers' estimators")
    arguments = parser.parse_args()
    print_header("Case", "Work", "nearkin, ms", "Fastest peer", "Its time, ms", "Ratio")
    outcomes = []
    with racing(patience=0.6, estimators=arguments.estimators) as race:
        for case in range(arguments.cases):
            label, work = draw(arguments.seed, case, arguments.most_work, arguments.least_work)
            outcomes.append(outcome := race.run(work))
            print_row([case, label, 1000 * outcome.seconds, outcome.peer, 1000 * outcome.peer_seconds, outcome.ratio])
    ratios = np.array([outcome.ratio for outcome in outcomes])
    long = ratios[[outcome.peer_seconds > 0.05 for outcome in outcomes]]
    print(f"\nAll {len(ratios)} cases: {summary(ratios)}")
    print(f"The {len(long)} where the peer takes over 50 ms: {summary(long)}")
