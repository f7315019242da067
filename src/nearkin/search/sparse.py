"""The engine for sparse rows: an inverted index proposes, and the metric's formula decides.

`kernels/sparse_search.py` explains the screen and derives its margin. Here rows and queries are put into its units.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from nearkin.errors import InputError
from nearkin.kernels import sparse_search
from nearkin.kernels.inverting import count_members, describe, invert, select
from nearkin.kernels.sifting import desk_needed, line_length, sifting_rule
from nearkin.kernels.sparse import Lists, as_lists
from nearkin.kernels.sparse_search import ANGLES, LANES, LINES, MISMATCHES, POWERS, SETS, SQUARES, WIDEST
from nearkin.search.crew import crew_for, seats_in
from nearkin.search.engine import Answers, aligned
from nearkin.search.foreign import ForeignEngine
from nearkin.search.geometry import Span
from nearkin.search.metrics import CallersOwn, Metric
from nearkin.threads import even_size, run, slices, thread_count

# For each formula: its kind of screen, and the power of a difference that it sums (None for the metric's own p).
_SCREENS = {
    "euclidean": (SQUARES, 2.0),
    "sqeuclidean": (SQUARES, 2.0),
    "cosine": (ANGLES, 2.0),
    "jaccard": (SETS, 0.0),
    "manhattan": (POWERS, 1.0),
    "minkowski": (POWERS, None),
    "hamming": (MISMATCHES, 0.0),
    "chebyshev": (WIDEST, 1.0),
}
_COMMON_SHARE = 1 / 8  # a column in this share of the rows is also kept in full, at no more than 32 bytes an entry
_MOST_COLUMNS_IN_FULL = 1 << 13
_QUERIES_WORTH_COMMON = 8
_CYCLES_PER_TASK = 1 << 25
_QUERIES_AT_ONCE = 1 << 15


class SparseEngine:
    """Takes canonical CSR: columns sorted, none repeated, and no stored zero."""

    def __init__(self, data: Any, metric: Metric, threads: int | None) -> None:
        if metric.formula not in _SCREENS and not isinstance(metric, CallersOwn):
            raise InputError(
                f"This metric is not valid for sparse input. Use one of {', '.join(_SCREENS)}, or call .toarray()."
            )
        self._data, self._metric, self._threads = data, metric, threads
        self._asked = 0
        self._index: _InvertedIndex | None = None

    def nearest(self, queries: Any, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        if isinstance(self._metric, CallersOwn):
            engine = _by_function(queries, self._data, self._metric)
            return engine.nearest(np.arange(len(radii))[:, None], k, radii, allowed)
        answers = Answers.unwritten(len(radii), k)
        barred = np.zeros(self._data.shape[0], bool) if allowed is None else ~allowed
        for batch in slices(len(radii), _QUERIES_AT_ONCE):
            part = queries if len(radii) <= _QUERIES_AT_ONCE else queries[batch]
            self._search(part, radii[batch], barred, Answers(answers.distances[batch], answers.rows[batch]))
        return answers

    def _search(self, queries: Any, radii: np.ndarray, barred: np.ndarray, answers: Answers) -> None:
        self._asked, index = self._asked + len(radii), self._index
        if index is None or index.keeps_common < (self._asked > _QUERIES_WORTH_COMMON):
            index = self._index = _InvertedIndex(self._data, self._metric, self._asked > _QUERIES_WORTH_COMMON)
        metric, n_rows, k = self._metric, len(barred), answers.rows.shape[1]
        side, probes, longest = index.probe(queries)
        entries, columns = 2 * len(self._data.data) // n_rows + 6, metric.columns
        in_full = columns <= _MOST_COLUMNS_IN_FULL
        search = sparse_search.sparse_nearest(metric.formula, metric.weighted or not in_full, in_full)
        width, stride = (
            (columns + 15 & -16) + LANES if in_full else LANES * (index.longest + longest + 1),
            line_length(n_rows),
        )
        cycles = n_rows + (k + 2) * entries * (5 if in_full else 15)  # of a query

        def search_some(part: slice) -> None:
            crew = crew_for(cycles * (part.stop - part.start - 1), self._threads)
            seats = seats_in(crew)
            lines, shared = (
                aligned((seats, LINES if in_full else 3, width), float),
                np.empty((seats, n_rows), np.float32),
            )
            lines[:] = 0
            scratch = lines, np.full((seats, 32), -1), shared
            keys, desks = np.empty((seats, stride), np.int32), np.empty((seats, desk_needed(k, stride)), np.int64)
            search(
                index.units, metric.weights, metric.number, index.rule, side, probes, part.start, part.stop, radii,
                index.rows, index.inverted, barred, scratch, keys, desks, *answers, crew,
            )  # fmt: skip

        size = _CYCLES_PER_TASK // cycles + 1
        size = size if size >= len(radii) else even_size(len(radii), size // 4 + 1, thread_count(self._threads))
        run(search_some, slices(len(radii), size), self._threads, "Searching")


class _InvertedIndex:
    def __init__(self, data: Any, metric: Metric, keeps_common: bool) -> None:
        self._kind, p = _SCREENS[metric.formula]
        self._p = metric.number if p is None else p
        self._weights, self._has_dot_products = metric.weights[0], self._kind in (SQUARES, ANGLES, SETS)
        self.keeps_common = keeps_common or not self._has_dot_products  # the other kinds need none
        self._total_weight = metric.number if self._kind in (SETS, MISMATCHES) else 1.0
        self._scale = self._scale_for(data) if self._kind in (SQUARES, POWERS) else 1.0
        reach_power = self._p if metric.formula in ("euclidean", "minkowski") else 1.0
        reach_scale = self._scale**2 if metric.formula == "sqeuclidean" else self._scale
        self.units = self._kind, self._p, reach_scale, reach_power
        self.rule = sifting_rule(Span(), 0.0, 0.0, reach_power, 0.0)

        # Hashed features come with far more columns than entries, so then only those in use get a list.
        self._columns = np.unique(data.indices) if data.shape[1] > 4 * len(data.data) + (1 << 14) else None
        self.rows, listed, self.longest = self._described(data)
        weights = self._weights if self._columns is None else self._weights[self._columns]
        lengths, entries = np.zeros(len(weights), np.int64), len(listed[1])
        count_members(listed[1], lengths)
        dot_products = self._has_dot_products
        least_common = math.ceil(_COMMON_SHARE * data.shape[0]) if dot_products and keeps_common else entries + 1
        [common] = (lengths >= least_common).nonzero()
        self._common_places, offsets = np.full(len(weights), -1, np.int32), np.zeros(len(weights) + 1, np.int64)
        self._common_places[common] = np.arange(len(common))
        lengths[:-1].cumsum(out=offsets[2:])
        self.inverted = (
            (offsets.view(np.uint64), np.empty(entries, np.uint32), np.empty(entries, np.float32)),
            np.empty(0 if dot_products else entries),
            weights / self._total_weight,
            np.zeros((len(common), data.shape[0]), np.float32),
        )
        invert(listed, self._common_places, self.inverted)

    def probe(self, queries: Any) -> tuple[sparse_search.Side, sparse_search.Probes, int]:
        side, listed, longest = self._described(queries)
        places, factor = self._common_places[listed[1]], 2.0 if self._kind == SQUARES else 1.0
        rare = _selected(listed, places < 0, listed[1], factor, np.float32)
        common = _selected(listed, places >= 0, places, factor, np.float32)
        return side, (listed, rare, common), longest

    def _scale_for(self, data: Any) -> float:
        """A power of two that brings a typical entry to about 1, in the middle of float32's range."""
        step = len(data.data) // 100 + 1
        weights = self._weights[data.indices[::step]]
        exponents = np.sort((np.frexp(data.data[::step])[1] + np.frexp(weights)[1] / self._p)[weights > 0])
        return 2.0 ** -int(min(max(exponents[len(exponents) // 2], -500), 500)) if len(exponents) else 1.0

    def _described(self, matrix: Any) -> tuple[sparse_search.Side, Lists, int]:
        """Rows or queries as the kernel takes them, the values for their overlaps by list, and the longest's length."""
        (offsets, columns, exact), count = as_lists(matrix, np.float64), matrix.shape[0]
        values = np.empty(len(exact), np.float32 if self._has_dot_products else float)
        side = (offsets, columns, exact), np.empty(count), np.empty(count, np.float32)
        longest = describe(self._kind, self._p, self._scale, self._weights, self._total_weight, side, values)
        listed = offsets, columns, values
        if self._columns is not None:
            lists = np.searchsorted(self._columns, matrix.indices).astype(np.int32)
            listed = _selected(
                listed, np.append(self._columns, -1)[lists] == matrix.indices, lists, 1.0, values.dtype.type
            )
        return side, listed, longest


def _selected(lists: Lists, kept: np.ndarray, members: np.ndarray, factor: float, dtype: type) -> Lists:
    into: Lists = np.empty_like(lists[0]), np.empty(len(kept), np.uint32), np.empty(len(kept), dtype)
    select(lists, kept, members.view(np.uint32), factor, into)
    return into[0], into[1][: into[0][-1]], into[2][: into[0][-1]]


def _by_function(queries: Any, data: Any, metric: CallersOwn) -> ForeignEngine:
    """An engine over row numbers, which hands the caller's function the sparse rows that they stand for."""
    asked, stored, numbers = list(csr_matrix(queries)), list(csr_matrix(data)), np.arange(data.shape[0])[:, None]
    function: Any = metric.function

    def measure(query: np.ndarray, row: np.ndarray) -> float:
        return function(asked[int(query[0])], stored[int(row[0])], **metric.parameters)

    return ForeignEngine(numbers, CallersOwn(numbers, None, measure), threads=1)
