"""The engine that measures every row. It needs no preparation, so it serves small jobs and awkward queries."""

import numpy as np

from nearkin.kernels.measuring import exhaustive
from nearkin.search.engine import Answers, as_mask, merged
from nearkin.search.metrics import Metric
from nearkin.threads import run, slices

_CELLS_PER_TASK = 1 << 21


class Plain:
    def __init__(
        self, data: np.ndarray, metric: Metric, threads: int | None, members: np.ndarray | None = None
    ) -> None:
        self._data, self._metric, self._threads, self._members = data, metric, threads, members

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        data, metric = self._data, self._metric
        if self._members is not None:
            members = self._members
            if 0 < len(members) * 16 < len(data):
                among = Plain(data[members], metric, self._threads)
                return among.nearest(queries, k, radii, None if allowed is None else allowed[members]).renumbered(
                    members.astype(np.int64)
                )
            mask = np.zeros(len(data), bool)
            mask[members] = True if allowed is None else allowed[members]
            allowed = mask
        measure_all = exhaustive(metric.formula)
        row_cost = data.shape[1] + 16
        blocks = slices(len(data), max(64 * k, _CELLS_PER_TASK // row_cost))

        def search_batch(batch: slice) -> Answers:
            exact = metric.exact(queries[batch], data)

            def search_block(block: slice) -> Answers:
                part = Answers.unwritten(len(exact), k)
                rows = block.start, block.stop, as_mask(allowed)
                measure_all(data, *rows, exact, radii[batch], metric.weights, metric.number, *part)
                return part

            return merged(run(search_block, blocks, self._threads))

        # Several queries share each block while it is in the cache.
        batches = slices(len(queries), max(8, _CELLS_PER_TASK // (len(data) * row_cost)))
        if len(batches) == 1:
            return search_batch(batches[0])
        answers = Answers.unwritten(len(queries), k)
        run(lambda batch: answers.put(batch, search_batch(batch)), batches, self._threads, "Searching")
        return answers
