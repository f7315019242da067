"""Finds, from a sample, the few axes along which the rows vary, and how many of them a search should screen by.

All here is an estimate, which decides only the speed. Any orthonormal axes give the right answers.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.blas import one_blas_thread
from nearkin.search.sampling import sample_of, sample_rows
from nearkin.search.stock import Stock

FEW_AXES = 12
_SAMPLE_PER_AXIS = 8
_MOST_SAMPLED_CELLS = 1 << 22
_NEAR_RANK, _PROBES = 2, 16

Cost = Callable[[int, float], float]  # of a search, from the number of axes and the rows that pass for each query


@dataclass(frozen=True)
class Axes:
    directions: np.ndarray  # orthonormal columns, in the embedded space
    middle: np.ndarray  # through which they run
    seen: float  # of a neighbour's squared distance, the part along them
    unseen: float  # and the rest
    passing: float  # rows that they cannot tell from a query's neighbours
    typical_length: float  # of an embedded row, as the sum of its magnitudes
    more_may_help: bool  # near rows differ along these far more than along just any

    @property
    def count(self) -> int:
        return self.directions.shape[1]


def most_to_find(columns: int) -> int:
    """As many as a sample of limited size can show."""
    most = _MOST_SAMPLED_CELLS // (_SAMPLE_PER_AXIS * columns)
    return min(most, 256) if most >= FEW_AXES else 0


def fitting_cost(columns: int, most: int) -> float:
    return 2e6 + columns * most * (150 + most * (_SAMPLE_PER_AXIS / 2 + 2))


def likely_axes(stock: Stock, queries: np.ndarray, k: int, most: int, budget: float, cost: Cost) -> Axes | None:
    """Each step looks further only if the last was promising. Plainly flat rows may cost more than the budget."""
    columns, affordable = stock.geometry.columns, min(FEW_AXES, most)
    with one_blas_thread():
        rough_count, is_flat = _glance_at(stock.data)
    while affordable < most and fitting_cost(columns, min(2 * affordable, most)) < budget:
        affordable = min(2 * affordable, most)
    if rough_count > 0.8 * affordable or not (is_flat or fitting_cost(columns, affordable) < budget):
        return None
    first = min(affordable, FEW_AXES if is_flat else max(FEW_AXES, int(1.5 * rough_count)))
    axes = best_axes(stock, queries, k, first, cost)
    looks_further = axes.more_may_help and axes.passing > 2 * k and affordable > 1.3 * first
    return best_axes(stock, queries, k, affordable, cost) if looks_further else axes


def _glance_at(data: np.ndarray) -> tuple[float, bool]:
    """How many equal axes would make the gaps between rows as alike as they are, and whether a few hold nearly all."""
    sample = sample_of(data, 4 * FEW_AXES).astype(float)
    count = len(sample) // 2
    gaps = sample[:count] - sample[len(sample) - count :]
    products = gaps @ gaps.T
    lengths = np.sqrt(products.diagonal()) + 1e-150
    cosines = products / lengths / lengths[:, None]
    likeness = (np.square(cosines).sum() - count) / max(1, count * (count - 1))
    return 1 / max(likeness, 1e-9), bool(np.linalg.eigvalsh(cosines)[: 1 - FEW_AXES].sum() < 0.01 * count)


@one_blas_thread()
def best_axes(stock: Stock, queries: np.ndarray, k: int, most: int, cost: Cost) -> Axes:
    """As many, up to `most`, as cost least."""
    sample, lengths = stock.embed(sample_rows(len(stock), _SAMPLE_PER_AXIS * max(most, FEW_AXES)))
    sample -= (middle := sample.mean(axis=0))
    others = stock.embed(sample_rows(len(stock), _PROBES + 1)[len(queries) + 1 :])[0]  # a few queries say little
    directions, probes = _principal(sample, most), np.vstack([stock.embedding.of_queries(queries), others]) - middle
    squares = _squared_distances(probes, sample)
    ranked = np.argsort(squares, axis=1).take([_NEAR_RANK - 1, 4 * _NEAR_RANK - 1], axis=1, mode="clip")
    near, farther = np.take_along_axis(squares, ranked, axis=1).T + 1e-100
    # Among all the rows, the k-th is nearer than in the sample. How much nearer follows from how the ranks grow.
    growth = float(np.clip(np.log(farther / near).mean() / np.log(4), 0.01, 1))
    shrink = (k * len(sample) / len(stock) / _NEAR_RANK) ** growth

    # The last dimension of each of these is the number of axes.
    asked, stored = probes @ directions, sample @ directions
    seen = np.square(asked - stored[ranked[:, 0]]).cumsum(axis=1)
    unseen = np.maximum(near[:, None] - seen, 0)
    reaches = seen * shrink + unseen
    within = (np.square(own - stored).cumsum(axis=1) <= reach for own, reach in zip(asked, reaches, strict=True))
    counted = np.mean([each.mean(axis=0) for each in within], axis=0) * len(stock)
    # Where few more than k pass, the sample is too small to count them, and the growth says more.
    grown = k * (reaches / (seen * shrink + 1e-100)).mean(axis=0).clip(1, 4) ** min(1 / growth, 4)
    passing = np.where(grown < 2 * k, grown, np.maximum(grown, counted))

    last = min(range(len(passing)), key=lambda at: cost(at + 1, passing[at]))
    return Axes(
        directions[:, : last + 1].copy(),
        middle,
        float(np.median(seen[:, last]) * shrink),
        float(np.sort(unseen[:, last])[len(probes) * 7 // 8]),
        float(passing[last]),
        float(np.sort(np.where(lengths < np.inf, lengths, 0))[len(lengths) * 9 // 10]),
        bool(np.median(seen[:, -1] / near) > 0.12 + 2 * most / len(middle)),
    )


def _principal(sample: np.ndarray, count: int) -> np.ndarray:
    """Nearly the principal axes, the longest first."""
    rough = np.linalg.qr(sample.T @ (sample @ sample_of(sample, count).T))[0]
    along = sample @ rough
    return rough @ np.linalg.eigh(along.T @ along)[1][:, ::-1]


def _squared_distances(probes: np.ndarray, sample: np.ndarray) -> np.ndarray:
    own, theirs = (np.einsum("ij,ij->i", each, each) for each in (probes, sample))
    return np.maximum(own[:, None] + theirs - 2 * probes @ sample.T, 0)
