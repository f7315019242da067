"""The engine for distances that someone else computes: SciPy, the caller's function, or the caller beforehand."""

import numpy as np

from nearkin.errors import InputError
from nearkin.search.engine import Answers, merged
from nearkin.search.metrics import Foreign
from nearkin.threads import checkpoint, run, slices

_CELLS_PER_BLOCK = 1 << 22
_CALLS_PER_BLOCK = 1 << 14
_ROWS_PER_BLOCK = 1 << 14
_ON_SETS = ("dice", "matching", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


class ForeignEngine:
    def __init__(self, data: np.ndarray, metric: Foreign, threads: int | None) -> None:
        self._data, self._metric = data, metric
        self._threads = 1 if callable(metric.function) else threads  # the function may not be thread-safe

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        rows = np.arange(len(self._data)) if allowed is None else np.flatnonzero(allowed)
        answers = Answers.blank(len(queries), k)
        pairs = (
            _CALLS_PER_BLOCK if callable(self._metric.function) else _CELLS_PER_BLOCK // min(64, queries.shape[1] + 8)
        )
        blocks = [rows[block] for block in slices(len(rows), _ROWS_PER_BLOCK)]

        def search_batch(batch: slice) -> None:
            best = Answers(answers.distances[batch], answers.rows[batch])
            for block in blocks:
                checkpoint()
                merged([best, _nearest_in(self._measure(queries, batch, block), block, k, radii[batch])])

        if blocks:
            run(search_batch, slices(len(queries), max(1, pairs // len(blocks[0]))), self._threads, "Searching")
        return answers

    def _measure(self, queries: np.ndarray, batch: slice, rows: np.ndarray) -> np.ndarray:
        metric = self._metric
        if metric.function == "precomputed":
            return queries[batch][:, rows].astype(float)
        from scipy.spatial.distance import cdist

        options = metric.parameters | ({"w": metric.weights[0]} if metric.weighted else {})
        kind = bool if metric.function in _ON_SETS else float
        distances = cdist(queries[batch].astype(kind), self._data[rows].astype(kind), metric.function, **options)
        for query, row in np.argwhere(np.isnan(distances)):
            if callable(metric.function) or (queries[batch][query] != self._data[rows[row]]).any():
                raise InputError(
                    f"The distance from row {batch.start + query} of the queries to row {rows[row]} is NaN. "
                    "Drop one of them, or use another metric."
                )
            distances[query, row] = 0  # 0/0 between two rows of zeros
        return distances


def _nearest_in(distances: np.ndarray, rows: np.ndarray, k: int, radii: np.ndarray) -> Answers:
    if k < len(rows):
        radii = np.minimum(radii, np.partition(distances, k - 1, axis=1)[:, k - 1])
    lines, places = np.nonzero(distances <= radii[:, None])
    order = np.lexsort((distances[lines, places], lines))
    lines, places = lines[order], places[order]
    ranks = np.arange(len(lines)) - np.searchsorted(lines, lines)
    lines, places, ranks = lines[ranks < k], places[ranks < k], ranks[ranks < k]
    answers = Answers.blank(len(distances), min(k, len(rows)))
    answers.distances[lines, ranks], answers.rows[lines, ranks] = distances[lines, places], rows[places]
    return answers
