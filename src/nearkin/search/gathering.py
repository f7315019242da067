"""Searches with no fixed number of answers, built from searches for the k nearest.

A query whose answer fills all k places may have more, so it is asked again with a larger k.
"""

from collections.abc import Callable

import numpy as np

from nearkin.errors import InputError
from nearkin.kernels.measuring import NO_ROW, copy_lists
from nearkin.search.engine import Answers
from nearkin.search.ragged import Ragged
from nearkin.threads import slices

MOST_ANSWERS = 1_000_000_000  # 16 GB of distances and rows
_PLACES_AT_ONCE = 1 << 22
_PILOT_QUERIES = 64

Nearest = Callable[[np.ndarray, int, np.ndarray], Answers]  # (which queries, k, their radii)


def check_size(answers: float) -> None:
    if answers > MOST_ANSWERS:
        raise InputError(
            f"This search would return about {answers:,.0f} neighbours, and the limit is {MOST_ANSWERS:,}. "
            "Ask for fewer, or search in batches."
        )


class Gathering:
    """Collects the queries' lists in any order."""

    def __init__(self, nearest: Nearest, query_count: int, row_count: int) -> None:
        self._nearest, self._row_count = nearest, row_count
        self._lengths = np.zeros(query_count, np.int64)
        self._pieces: list[tuple[np.ndarray, ...]] = []
        self._total = 0

    def keep(self, lines: np.ndarray, answers: Answers, lengths: np.ndarray) -> None:
        """Take the first `lengths` places as these queries' lists. A query given none can be given some later."""
        self._lengths[lines] = lengths
        self._total += lengths.sum()
        check_size(self._total)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        piece = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
        starts = np.arange(len(lines)) * answers.rows.shape[1]
        copy_lists(answers.distances.ravel(), answers.rows.ravel(), starts, lengths, offsets, *piece)
        self._pieces.append((lines, lengths, offsets, *piece))

    def search(self, lines: np.ndarray, radii: np.ndarray, k: int = 64) -> None:
        """Take every row within these queries' radii. k is a first guess at how many that is."""
        if len(lines) > 8 * _PILOT_QUERIES:
            in_pilot = np.arange(len(lines)) % (len(lines) // _PILOT_QUERIES) == 0
            self._widen(lines[in_pilot], radii[in_pilot], k)
            lengths = self._lengths[lines[in_pilot]]
            check_size(lengths.mean() * len(lines))
            k = int(np.quantile(lengths, 0.9) * 1.25) + 4
            lines, radii = lines[~in_pilot], radii[~in_pilot]
        self._widen(lines, radii, k)

    def _widen(self, lines: np.ndarray, radii: np.ndarray, k: int) -> None:
        while len(lines):
            k = min(k, self._row_count + 1)
            full = np.empty(len(lines), bool)
            for batch in slices(len(lines), max(1, _PLACES_AT_ONCE // k)):
                answers = self._nearest(lines[batch], k, radii[batch])
                lengths = np.count_nonzero(answers.rows != NO_ROW, axis=1)
                full[batch] = lengths == k
                self.keep(lines[batch], answers, lengths % k)
            lines, radii, k = lines[full], radii[full], 4 * k

    def lists(self) -> tuple[Ragged, Ragged]:
        offsets = np.concatenate([[0], np.cumsum(self._lengths)])
        distances, rows = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
        while self._pieces:
            lines, lengths, starts, *piece = self._pieces.pop()
            copy_lists(*piece, starts, lengths, offsets[lines], distances, rows)
        return Ragged(distances, offsets), Ragged(rows, offsets)
