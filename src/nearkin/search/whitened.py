"""Mahalanobis search for many answers: a Euclidean search among whitened rows.

The formula takes the square of the columns for each pair. For all but the nearest pairs, it gives the same bits as
Euclidean distance between whitened rows, and whitening takes that long only once for each row.
"""

from collections.abc import Callable

import numpy as np

from nearkin.kernels.measuring import bench_needed, shortlisted
from nearkin.kernels.whitening import find_least_apart
from nearkin.search.engine import NO_ROWS, Answers, Engine, merged
from nearkin.search.inputs import LARGEST
from nearkin.search.mahalanobis import Mahalanobis
from nearkin.threads import slices

_CELLS_AT_ONCE = 1 << 21
_MOST_PASSES = 2


class Whitened:
    def __init__(
        self,
        data: np.ndarray,
        metric: Mahalanobis,
        threads: int | None,
        euclidean_engine: Callable[[np.ndarray], Engine],
        fallback: Engine,
    ) -> None:
        self._data, self._metric, self._threads = data, metric, threads
        self._euclidean_engine, self._fallback = euclidean_engine, fallback
        self._passes = 0.0  # over the rows, that the fallback could have saved by keeping what it has whitened
        self._is_too_far_out = False  # from the origin, for most answers to count as far apart

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        self._passes = min(self._passes, _MOST_PASSES) + 1 - min(1, 6 * len(queries) * k / len(self._data))
        if self._passes > _MOST_PASSES or self._is_too_far_out:
            return self._fallback.nearest(queries, k, radii, allowed)
        exact, near = self._metric.exact(queries, self._data), np.empty(len(queries))
        find_least_apart(exact, self._metric.weights, near)
        answers = self._among_whitened(exact, k, radii, allowed) if near.min() < np.inf else None
        if answers is None:
            return self._fallback.nearest(queries, k, radii, allowed)
        is_unsure = np.minimum(answers.distances[:, -1], radii) <= near
        self._is_too_far_out = k > 1 and bool(is_unsure.mean() > 0.9)
        if len(lines := np.flatnonzero((answers.distances[:, 0] <= near) & ~is_unsure)):
            self._measure_again(exact, lines, near, answers)
        if is_unsure.any():
            answers.put(is_unsure, self._fallback.nearest(queries[is_unsure], k, radii[is_unsure], allowed))
        return answers

    def _among_whitened(
        self, exact: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None
    ) -> Answers | None:
        """None where a whitened row is too large to square."""
        origin, best = np.zeros(exact.shape[1]), None
        probes, too_large = self._metric.whitened(exact, origin, LARGEST, self._threads)
        for block in slices(len(self._data), max(8 * k, _CELLS_AT_ONCE // len(origin))):
            rows, more = self._metric.whitened(self._data[block], origin, LARGEST, self._threads)
            if too_large or more:
                return None
            found = self._euclidean_engine(rows).nearest(probes, k, radii, None if allowed is None else allowed[block])
            best = found if best is None else merged([best, found.renumbered(block.start)])
            radii = np.minimum(radii, best.distances[:, -1])
        return best

    def _measure_again(self, exact: np.ndarray, lines: np.ndarray, near: np.ndarray, answers: Answers) -> None:
        """Put right the rows that open these lines, and are too near to be measured so."""
        is_near = answers.distances[lines] <= near[lines, None]
        counts, (owners, places) = is_near.sum(axis=1), is_near.nonzero()
        candidates, found = (
            answers.rows[lines[owners], places].astype(np.int32),
            Answers.unwritten(len(lines), counts.max()),
        )
        spans, bench = (
            np.column_stack([counts.cumsum() - counts, counts]),
            np.empty(bench_needed(counts.max()), np.int64),
        )
        shortlisted(self._metric.formula, self._metric.reads_weights)(
            self._data, candidates, spans, NO_ROWS, exact[lines], np.arange(len(lines)), self._metric.weights,
            self._metric.number, bench, np.full(len(lines), np.inf), *found,
        )  # fmt: skip
        for whole, part in zip(answers, found, strict=True):
            whole[lines[owners], places] = part[owners, places]
