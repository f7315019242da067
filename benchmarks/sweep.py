"""Build plus search on a seeded random draw of shapes, types, metrics and kinds of data, beside the fastest peer."""

import argparse
from collections.abc import Callable

import numpy as np
from harness import print_header, print_row
from race import racing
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


def draw(seed: int, case: int, most_work: float) -> tuple[str, Workload]:
    """Shapes whose brute-force work exceeds `most_work` multiplications are drawn again."""
    rng = np.random.default_rng([seed, case])
    kind, dtype = rng.choice(list(KINDS)), rng.choice(["float32", "float64", "uint8", "bool"], p=[0.45, 0.3, 0.15, 0.1])
    metric = rng.choice(["euclidean", "cosine", "manhattan", "chebyshev"], p=[0.55, 0.2, 0.15, 0.1])
    while True:
        rows, columns = _log_uniform(rng, 100, 5_000_000), _log_uniform(rng, 1, 4096)
        queries, k = _log_uniform(rng, 1, rows), min(rows, _log_uniform(rng, 1, 1000))
        visited = min(rows, 30 * k * 2.0 ** min(columns, 30)) * (1 if metric in ("euclidean", "cosine") else 8)
        if rows * columns <= 4e7 and queries * k <= 1e7 and queries * visited * (columns + 30) <= most_work:
            break
    points = KINDS[kind](rng, rows + queries, columns)
    if dtype == "uint8":
        points = (points - points.mean()) / points.std() * 40 + 128
        points = points.clip(1, 255)
    if dtype == "bool":
        points, metric = points > np.median(points[:1000], axis=0), "hamming"
    metric = "euclidean" if metric == "cosine" and columns == 1 else str(metric)
    points = points.astype(dtype)
    label = f"{rows:,} x {columns:,} {dtype}, {kind}, {metric}, {queries:,} queries, k={k}"
    return label, Workload(points[:rows], points[rows:], k, metric)


def summary(ratios: np.ndarray) -> str:
    return f"geometric mean {np.exp(np.log(ratios).mean()):.2f}, {sum(ratios < 2)} under 2x, {sum(ratios < 1)} under 1x"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--most-work", type=float, default=5e10)
    arguments = parser.parse_args()
    print_header("Case", "Work", "nearkin, ms", "Fastest peer", "Its time, ms", "Ratio")
    outcomes = []
    with racing(patience=0.2) as race:
        for case in range(arguments.cases):
            label, work = draw(arguments.seed, case, arguments.most_work)
            outcomes.append(outcome := race.run(work))
            print_row([case, label, 1000 * outcome.seconds, outcome.peer, 1000 * outcome.peer_seconds, outcome.ratio])
    ratios = np.array([outcome.ratio for outcome in outcomes])
    long = ratios[[outcome.peer_seconds > 0.05 for outcome in outcomes]]
    print(f"\nAll {len(ratios)} cases: {summary(ratios)}")
    print(f"The {len(long)} where the peer takes over 50 ms: {summary(long)}")
