"""Searches each set of identical rows once. Otherwise every copy of a near row would have to be measured."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from nearkin.kernels.measuring import NO_ROW
from nearkin.kernels.sorting import SORT_LANES
from nearkin.kernels.twins import ROWS_AHEAD, expand_twins, follow_leaders, link_twins
from nearkin.search.engine import Answers, Engine, as_mask
from nearkin.threads import run, slices

_PLACES_PER_TASK = 1 << 18


@lru_cache(maxsize=8)
def _random_words(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**32, size=count, dtype=np.uint32)


def _linked(data: np.ndarray, copies: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """For each row the next identical one, and the first rows. A table that is no larger than needed stays cached."""
    following, firsts = np.empty(len(data), np.int32), np.empty(len(data), np.int32)
    sets, lines, codes = -1, int(8 * len(data) / copies) + 16, np.empty(ROWS_AHEAD, np.uint32)
    while sets < 0:
        lines = min(lines, 2 * len(data) + 16)
        sets = link_twins(data.view(np.uint8), np.zeros((lines, 2), np.uint32), codes, following, firsts)
        lines *= max(4, len(data) // max(1, -sets))
    return following, firsts[:sets].copy()


def leaders_of(data: np.ndarray) -> np.ndarray:
    """For each row, the first that is identical to it."""
    leaders = np.arange(len(data))
    follow_leaders(_linked(data)[0], leaders)
    return leaders


def typical_copies(data: np.ndarray) -> float:
    """How many copies a typical row has, judged by the repeats in a sample."""
    drawn = np.sort(_random_words(int(4 * len(data) ** 0.5) + 16) % len(data))
    rows = drawn[np.concatenate([[True], drawn[1:] != drawn[:-1]])]
    following, firsts = _linked(data.take(rows, axis=0))
    if 4 * len(firsts) < len(rows):  # the sample has then met most sets
        return len(data) / len(firsts)
    pairs, later = 0, following
    while len(later := later[later >= 0]) and pairs < 64 * len(rows):
        pairs, later = pairs + len(later), following[later]
    return 1 + 2 * pairs / (len(rows) + 1) ** 2 * len(data)


class Twins:
    def __init__(
        self, data: np.ndarray, copies: float, threads: int | None, engine_over: Callable[[np.ndarray], Engine]
    ) -> None:
        self._following, firsts = _linked(data, copies)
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
            expand_twins(*found, self._following, as_mask(allowed), np.empty(3 * k + 2 * SORT_LANES, np.int32), *into)

        run(expand, slices(len(queries), _PLACES_PER_TASK // k + 1), self._threads)
        last, last_row, kth, kth_row = (array[:, -1] for array in (*firsts, *answers))
        return answers, np.flatnonzero((last_row != NO_ROW) & ((last < kth) | ((last == kth) & (last_row < kth_row))))
