"""Sums over an inverted index, and the largest of those sums. Sparse search and the recommender both build on these.

A `Lists` is a compressed sparse matrix: list i holds members[offsets[i]:offsets[i + 1]], each with its value. A query
is one list of another `Lists`, and each of its members names a list of the inverted index, the `postings`.
Offsets (uint64) and members (uint32) are unsigned, which spares Numba a test for negative indices on each access.
"""

from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.compiling import helper
from nearkin.kernels.emitting import Memory, Value, emitted
from nearkin.kernels.selection import offer

Lists = tuple[np.ndarray, np.ndarray, np.ndarray]

_MEMBERS_PER_LINE = 16
_CROWDED = 8
_BISECTIONS = 14  # 8 for the exponent, and the rest come within 2% of the k-th lane
INFINITY_BITS = 0x7F800000


def as_lists(matrix: Any, dtype: type = np.float32) -> Lists:
    """The rows of a CSR matrix, or the columns of a CSC one, as the kernels take them."""
    members = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.uint64), members, matrix.data.astype(dtype, copy=False)


def new_lanes(k: int) -> np.ndarray:
    """Scratch space for choosing the k largest scores."""
    return np.empty(max(256, -(-k // 16) * 64), np.int32)


@emitted(types.void)
def _prefetch(array: Memory, at: Value) -> None:
    """Ask for array[at] ahead of its use. An address past the end is harmless."""
    array.prefetch(at)


@helper(inline=True)
def _prefetch_list(array: np.ndarray, start: int) -> None:
    for line in range(7):
        _prefetch(array, start + np.uint64(line * _MEMBERS_PER_LINE))


@helper
def add_products(queries: Lists, query: int, postings: Lists, totals: np.ndarray) -> None:
    """Add the query's dot product with every row to `totals`."""
    offsets, members, values = postings
    stop = queries[0][query + 1]
    for at in range(queries[0][query], stop):
        ahead = offsets[queries[1][min(at + np.uint64(1), stop - np.uint64(1))]]
        _prefetch_list(members, ahead)
        _prefetch_list(values, ahead)
        column, weight = queries[1][at], queries[2][at]
        for posting in range(offsets[column], offsets[column + 1]):
            totals[members[posting]] += weight * values[posting]


@helper
def add_overlaps(queries: Lists, query: int, postings: Lists, totals: np.ndarray) -> None:
    """Add to `totals` how many members each row shares with the query. Values are not read."""
    offsets, members, _ = postings
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    stop, unit = queries[0][query + 1], np.float32(1)
    for at in range(queries[0][query], stop):
        # The lists are short and scattered, so waiting for each would cost more than counting it.
        _prefetch(offsets, np.uint64(queries[1][min(at + four + four, stop - one)]))
        _prefetch_list(members, offsets[queries[1][min(at + two, stop - one)]])
        column = queries[1][at]
        posting, end = offsets[column], offsets[column + 1]
        while posting + four <= end:  # a list's members differ, so four can be loaded before any is stored
            a, b, c, d = members[posting], members[posting + one], members[posting + two], members[posting + three]
            w, x, y, z = totals[a], totals[b], totals[c], totals[d]
            totals[a], totals[b], totals[c], totals[d] = w + unit, x + unit, y + unit, z + unit
            posting += four
        for rest in range(posting, end):
            totals[members[rest]] += unit


@helper
def is_crowded(queries: Lists, query: int, postings: Lists, n_rows: int) -> bool:
    """Whether the query reaches so many rows that a pass over all of them beats walking its lists again."""
    offsets, reached = postings[0], 0
    for at in range(queries[0][query], queries[0][query + 1]):
        column = queries[1][at]
        reached += np.int64(offsets[column + 1] - offsets[column])
        if reached * _CROWDED > n_rows:
            return True
    return False


@helper
def drain(queries: Lists, query: int, postings: Lists, totals: np.ndarray, found: np.ndarray, rows: np.ndarray) -> int:
    """Move the non-zero totals of an uncrowded query to the front of `found`, with their rows. Returns how many."""
    offsets, members, _ = postings
    count = np.uint64(0)
    for at in range(queries[0][query], queries[0][query + 1]):
        column = queries[1][at]
        for posting in range(offsets[column], offsets[column + 1]):
            row = members[posting]
            total = totals[row]
            found[count], rows[count], totals[row] = total, row, 0
            count += np.uint64(total != 0)
    return np.int64(count)


@helper(inline=True)
def zero(values: np.ndarray, count: int) -> None:
    for at in range(np.uint64(count)):
        values[at] = 0


@helper
def clear(queries: Lists, query: int, postings: Lists, totals: np.ndarray) -> None:
    """Undo a query's additions to `totals`."""
    if is_crowded(queries, query, postings, len(totals)):
        zero(totals, len(totals))
        return
    for at in range(queries[0][query], queries[0][query + 1]):
        column = queries[1][at]
        for posting in range(postings[0][column], postings[0][column + 1]):
            totals[postings[1][posting]] = 0


@helper
def _fill_lanes(scores: np.ndarray, count: int, lanes: np.ndarray) -> None:
    """Deal the scores out to the lanes in turn, and keep each lane's largest, or 0."""
    width = np.uint64(len(lanes))
    zero(lanes, width)
    for start in range(np.uint64(0), np.uint64(count), width):
        for lane in range(min(width, np.uint64(count) - start)):
            lanes[lane] = max(lanes[lane], bits_of(scores[start + lane]))


@helper
def _exceeded_by(lanes: np.ndarray, k: int) -> int:
    """A high value that at least k lanes exceed, or 0."""
    low, high = np.int32(0), np.int32(INFINITY_BITS)
    for _ in range(_BISECTIONS):
        middle, above = np.int32(low + (high - low) // 2), np.int32(0)
        for lane in range(np.uint64(len(lanes))):
            above = np.int32(above + np.int32(lanes[lane] > middle))
        low, high = (middle, high) if above >= k else (low, middle)
    return low


@helper(inline=True)
def bits_of(score: float) -> int:
    """Positive floats sort like their bits, and the greatest of whole numbers vectorises where that of floats won't."""
    return np.float32(score).view(np.int32)


@helper
def keep_largest(
    scores: np.ndarray, rows: np.ndarray, count: int, lanes: np.ndarray, keys: np.ndarray, kept: np.ndarray
) -> int:
    """Fill the heap (keys, kept) with the largest positive scores, negated, and their rows. Returns its size.

    The lanes give a bound on the k-th score first, so that little more than k scores ever reach the heap.
    """
    _fill_lanes(scores, count, lanes)
    bound, size = _exceeded_by(lanes, len(keys)), np.int64(0)
    for lane in range(len(lanes)):
        if lanes[lane] > bound:
            for at in range(np.uint64(lane), np.uint64(count), np.uint64(len(lanes))):
                if bits_of(scores[at]) > bound:
                    size = offer(keys, kept, size, -np.float64(scores[at]), np.int64(rows[at]))
    return size
