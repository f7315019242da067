"""Searches each set of identical rows once. Otherwise every copy of a near row would have to be measured."""

from collections.abc import Callable

import numpy as np

from nearkin.kernels.measuring import NO_ROW
from nearkin.kernels.twins import expand_twins, link_twins
from nearkin.search.engine import Answers, Engine, as_mask
from nearkin.threads import run, slices

_PLACES_PER_TASK = 1 << 18


def typical_copies(data: np.ndarray) -> float:
    """How many copies a typical row has, judged by the repeats in a sample."""
    rows = np.unique(np.random.default_rng(0).integers(len(data), size=int(4 * len(data) ** 0.5)))
    sample = data[rows]
    _, counts = np.unique(sample.view(np.dtype((np.void, sample.strides[0]))), return_counts=True)
    return (counts * (counts - 1)).sum() / len(rows) ** 2 * len(data) if len(rows) >= 64 else 0.0


class Twins:
    def __init__(self, data: np.ndarray, threads: int | None, engine_over: Callable[[np.ndarray], Engine]) -> None:
        self._following, is_first = np.empty(len(data), np.int32), np.ones(len(data), bool)
        table = np.full(1 << (2 * len(data)).bit_length(), -1, np.int32)
        link_twins(data.view(np.uint8 if data.itemsize == 1 else np.uint32), table, self._following, is_first)
        firsts = np.flatnonzero(is_first).astype(np.int32)
        self._engine, self._threads, self._copies = engine_over(firsts), threads, len(data) / len(firsts)

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        sets = min(k, int(2 * k / self._copies) + 2)
        answers, pending = self._through(sets, queries, k, radii, allowed)
        while len(pending):
            sets *= 4
            found, unsure = self._through(sets, queries[pending], k, radii[pending], allowed)
            answers.put(pending, found)
            pending = pending[unsure]
        return answers

    def _through(
        self, sets: int, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None
    ) -> tuple[Answers, np.ndarray]:
        """Answers from this many nearest sets of twins, and the queries for which a later set could still count."""
        answers, firsts = Answers.unwritten(len(queries), k), self._engine.nearest(queries, sets, radii, None)

        def expand(batch: slice) -> None:
            found, into = (tuple(array[batch] for array in each) for each in (firsts, answers))
            expand_twins(*found, self._following, as_mask(allowed), *into)

        run(expand, slices(len(queries), _PLACES_PER_TASK // k + 1), self._threads)
        last, last_row, kth, kth_row = (array[:, -1] for array in (*firsts, *answers))
        return answers, np.flatnonzero((last_row != NO_ROW) & ((last < kth) | ((last == kth) & (last_row < kth_row))))
