"""The engine that measures every row. It needs no preparation, so it serves small jobs and awkward queries."""

import numpy as np

from nearkin.kernels.measuring import SMALL_SORT, exhaustive, shortlisted
from nearkin.search.engine import Answers, as_mask, merged
from nearkin.search.metrics import Metric
from nearkin.threads import run, slices

NO_ROWS = np.zeros(0, np.int32)
_CELLS_PER_TASK = 1 << 20
_ROWS_PER_ANSWER_TO_SORT = 12  # with fewer, sorting them all beats keeping a heap


class Plain:
    def __init__(
        self, data: np.ndarray, metric: Metric, threads: int | None, members: np.ndarray | None = None
    ) -> None:
        """It searches these `members` of the data, or all of it."""
        self._data, self._metric, self._threads, self._members = data, metric, threads, members

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        data, members = self._data, self._members
        count, row_cost = len(data if members is None else members), data.shape[1] + 32
        blocks = slices(count, max(64 * k, _CELLS_PER_TASK // row_cost)) or [slice(0, 0)]

        def search_batch(batch: slice) -> Answers:
            exact = self._metric.exact(queries[batch], data)
            return merged(
                run(lambda block: self._search(block, exact, k, radii[batch], allowed), blocks, self._threads)
            )

        # Several queries share each block while it is in the cache.
        batches = slices(len(queries), max(8, _CELLS_PER_TASK // (1 + count * row_cost)))
        if len(batches) == 1:
            return search_batch(batches[0])
        answers = Answers.unwritten(len(queries), k)
        run(lambda batch: answers.put(batch, search_batch(batch)), batches, self._threads, "Searching")
        return answers

    def _search(
        self, block: slice, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None
    ) -> Answers:
        data, metric, answers = self._data, self._metric, Answers.unwritten(len(queries), k)
        if self._members is None and block.stop - block.start > _ROWS_PER_ANSWER_TO_SORT * k:
            rows = block.start, block.stop, as_mask(allowed)
            exhaustive(metric.formula_for(queries))(
                data, *rows, queries, radii, metric.weights, metric.number, *answers
            )
            return answers
        own = np.arange(block.start, block.stop, dtype=np.int32) if self._members is None else self._members[block]
        own = own if allowed is None else own[allowed[own]]
        spans = np.zeros((len(queries), 2), np.int64)
        measure(data, metric, NO_ROWS, spans, own, queries, np.arange(len(queries)), radii.copy(), answers)
        return answers


def measure(
    data: np.ndarray,
    metric: Metric,
    candidates: np.ndarray,
    spans: np.ndarray,
    common: np.ndarray,
    queries: np.ndarray,
    lines: np.ndarray,
    radii: np.ndarray,
    answers: Answers,
) -> None:
    """Measure each query's span of `candidates`, and the rows `common` to all queries.

    It writes the nearest on the query's line of `answers`, and shrinks the query's radius to the k-th distance.
    """
    room = int(spans[:, 1].max()) + len(common) + SMALL_SORT
    scratch = np.empty((2, room)), np.empty((4, room), np.int64)
    shortlisted(metric.formula_for(queries))(
        data, candidates, spans, common, queries, lines, metric.weights, metric.number, *scratch, radii, *answers
    )
