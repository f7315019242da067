"""The engine for sparse rows: an inverted index proposes, and the metric's formula decides.

`kernels/sparse_search.py` explains the screen and derives its margin. Here rows and queries are put into its units.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from nearkin.errors import InputError
from nearkin.kernels import sparse_search
from nearkin.kernels.sparse import as_lists, new_lanes
from nearkin.kernels.sparse_search import ANGLES, LANES, MISMATCHES, POWERS, SETS, SQUARES, WIDEST
from nearkin.search.engine import Answers
from nearkin.search.foreign import ForeignEngine
from nearkin.search.metrics import CallersOwn, Metric
from nearkin.threads import run, slices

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
_LARGEST_SIZE, _SMALLEST_SET, _SMALLEST_SQUARE, _LARGEST_P = 2.0**100, 2.0**-60, 1e-280, 1e4
_ROWS_PER_TASK = 1 << 22
_QUERIES_AT_ONCE = 1 << 15


class SparseEngine:
    """Takes canonical CSR: columns sorted, none repeated, and no stored zero."""

    def __init__(self, data: Any, metric: Metric, threads: int | None) -> None:
        if metric.formula not in _SCREENS and not isinstance(metric, CallersOwn):
            raise InputError(
                f"This metric is not valid for sparse input. Use one of {', '.join(_SCREENS)}, or call .toarray()."
            )
        self._data, self._metric, self._threads = data, metric, threads

    @cached_property
    def _index(self) -> "_InvertedIndex":
        return _InvertedIndex(self._data, self._metric)

    def nearest(self, queries: Any, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        if isinstance(self._metric, CallersOwn):
            engine = _by_function(queries, self._data, self._metric)
            return engine.nearest(np.arange(len(radii))[:, None], k, radii, allowed)
        answers = Answers.unwritten(len(radii), k)
        mask = np.full(self._data.shape[0], -1, np.int32) if allowed is None else -allowed.astype(np.int32)
        for batch in slices(len(radii), _QUERIES_AT_ONCE):
            part = queries if len(radii) <= _QUERIES_AT_ONCE else queries[batch]
            self._search(part, radii[batch], mask, Answers(answers.distances[batch], answers.rows[batch]))
        return answers

    def _search(self, queries: Any, radii: np.ndarray, mask: np.ndarray, answers: Answers) -> None:
        index, metric, n_rows, k = self._index, self._metric, len(mask), answers.rows.shape[1]
        side, probes = index.probe(queries)
        search = sparse_search.sparse_nearest(metric.formula)
        width = LANES * (index.longest + int(np.diff(queries.indptr).max()) + 1)

        def search_some(part: slice) -> None:
            search(
                index.screen, metric.weights[0], metric.number, side, probes, part.start, radii,
                index.rows, index.inverted, mask, index.every_row,
                np.empty((2, n_rows), np.float32), new_lanes(k), np.zeros((3, width)), np.empty(LANES, np.int64),
                np.empty(max(n_rows, k), np.int64), answers.distances[part], answers.rows[part],
            )  # fmt: skip

        run(search_some, slices(len(radii), min(256, max(1, _ROWS_PER_TASK // n_rows))), self._threads, "Searching")


class _InvertedIndex:
    def __init__(self, data: Any, metric: Metric) -> None:
        self._kind, p = _SCREENS[metric.formula]
        self._p = metric.number if p is None else p
        self._weights = metric.weights[0]
        self._total_weight = metric.number if self._kind in (SETS, MISMATCHES) else 1.0
        self._scale = self._scale_for(data) if self._kind in (SQUARES, POWERS) else 1.0
        reach_power = self._p if metric.formula in ("euclidean", "minkowski") else 1.0
        reach_scale = self._scale**2 if metric.formula == "sqeuclidean" else self._scale
        self.screen = self._kind, self._p, reach_scale, reach_power
        self.longest, self.every_row = int(np.diff(data.indptr).max()), np.arange(data.shape[0], dtype=np.uint32)

        # Hashed features come with far more columns than entries, so then only those in use get a list.
        self._columns = np.unique(data.indices) if data.shape[1] > data.nnz else None
        self.rows, values = self._side(data)
        postings = self._by_list(data, values).tocsc()
        dot_products = self._kind in (SQUARES, ANGLES, SETS)
        is_common = np.diff(postings.indptr) >= (_COMMON_SHARE * data.shape[0] if dot_products else np.inf)
        self._common_places = np.where(is_common, np.cumsum(is_common) - 1, -1)
        list_weights = (self._weights if self._columns is None else self._weights[self._columns]) / self._total_weight
        with np.errstate(over="ignore"):
            in_full = postings[:, is_common].astype(np.float32).T.toarray(order="C")
            self.inverted = as_lists(postings), np.empty(0) if dot_products else postings.data, list_weights, in_full

    def probe(self, queries: Any) -> tuple[sparse_search.Side, sparse_search.Probes]:
        side, values = self._side(queries)
        listed = self._by_list(queries, 2 * values if self._kind == SQUARES else values)
        places, n_lists = self._common_places[listed.indices], listed.shape[1]
        rare = _renumbered(listed, listed.data, listed.indices, places < 0, n_lists)
        common = _renumbered(listed, listed.data, places, places >= 0, n_lists)
        with np.errstate(over="ignore"):
            return side, (as_lists(listed), listed.data, as_lists(rare), as_lists(common))

    def _scale_for(self, data: Any) -> float:
        """A power of two that brings a typical entry to about 1, in the middle of float32's range."""
        step = data.nnz // 1000 + 1
        with np.errstate(over="ignore"):
            sample = np.abs(data.data[::step]) * self._weights[data.indices[::step]] ** (1 / self._p)
        typical = np.median(sample[sample > 0]) if (sample > 0).any() else 1.0
        return 2.0 ** -int(np.clip(np.frexp(typical)[1], -500, 500))

    def _side(self, matrix: Any) -> tuple[sparse_search.Side, np.ndarray]:
        """Rows or queries as the kernel takes them, and the values for their overlaps."""
        kind, exact, weights = self._kind, np.append(matrix.data, [0.0]), self._weights[matrix.indices]
        with np.errstate(all="ignore"):  # what overflows here gets a size of NaN, and is never screened out
            values = exact[:-1] * self._scale
            sizes = _per_row(np.add, matrix, weights * np.abs(values) ** self._p) / self._total_weight
            trusted = (sizes <= _LARGEST_SIZE) & (self._p <= _LARGEST_P)
            largest = _per_row(np.maximum, matrix, weights * np.abs(values) if kind == WIDEST else weights)
            if kind == SQUARES:
                values *= np.sqrt(weights)
            elif kind == ANGLES:
                trusted = (largest == 0) | ((sizes > _SMALLEST_SQUARE) & (sizes < np.inf))
                values *= np.sqrt(weights) / np.repeat(np.sqrt(np.where(sizes > 0, sizes, 1)), np.diff(matrix.indptr))
                sizes = np.full(len(sizes), 0.5)
            elif kind == SETS:
                trusted, values = (largest == 0) | (sizes > _SMALLEST_SET), np.sqrt(weights / self._total_weight)
            sizes = np.where(trusted, sizes, np.nan).astype(np.float32)
            offsets, columns, _ = as_lists(matrix, matrix.dtype.type)
        return ((offsets, columns, exact), largest, sizes), values

    def _by_list(self, matrix: Any, values: np.ndarray) -> csr_array:
        """These values in the matrix's places, with a column for each posting list."""
        if self._columns is None:
            return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)
        lists = np.searchsorted(self._columns, matrix.indices)
        return _renumbered(
            matrix, values, lists, np.append(self._columns, -1)[lists] == matrix.indices, len(self._columns)
        )


def _by_function(queries: Any, data: Any, metric: CallersOwn) -> ForeignEngine:
    """An engine over row numbers, which hands the caller's function the sparse rows that they stand for."""
    asked, stored, numbers = list(csr_matrix(queries)), list(csr_matrix(data)), np.arange(data.shape[0])[:, None]
    function: Any = metric.function

    def measure(query: np.ndarray, row: np.ndarray) -> float:
        return function(asked[int(query[0])], stored[int(row[0])], **metric.parameters)

    return ForeignEngine(numbers, CallersOwn(numbers, None, measure), threads=1)


def _renumbered(matrix: Any, values: np.ndarray, columns: np.ndarray, kept: np.ndarray, n_columns: int) -> csr_array:
    """The matrix's entries under new values and columns, where they are `kept`."""
    offsets = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr]
    return csr_array((values[kept], columns[kept], offsets), shape=(matrix.shape[0], n_columns))


def _per_row(combine: np.ufunc, matrix: Any, terms: np.ndarray) -> np.ndarray:
    """Combine each row's terms. An empty row gives 0."""
    combined, filled = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    combined[filled] = combine.reduceat(terms, matrix.indptr[:-1][filled])
    return combined
