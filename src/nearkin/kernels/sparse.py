"""Sums over an inverted index, and the largest of those sums. Sparse search and the recommender both build on these.

A `Lists` is a compressed sparse matrix: list i holds members[offsets[i]:offsets[i + 1]], each with its value. A query
is one list of another `Lists`, and each of its members names a list of the inverted index, the `postings`.
Offsets (uint64) and members (uint32) are unsigned, which spares Numba a test for negative indices on each access.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nearkin.kernels.compiling import helper
from nearkin.kernels.selection import offer

Lists = tuple[np.ndarray, np.ndarray, np.ndarray]

_LISTS_AHEAD = 4
_MEMBERS_PER_LINE = 16
_CROWDED = 8
_BISECTIONS = 12


def as_lists(matrix: Any, dtype: type = np.float32) -> Lists:
    """The rows of a CSR matrix, or the columns of a CSC one, as the kernels take them."""
    members = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.uint64), members, matrix.data.astype(dtype, copy=False)


def new_lanes(k: int) -> np.ndarray:
    """Scratch space for choosing the k largest scores."""
    return np.empty(max(256, -(-k // 16) * 64), np.float32)


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for array[index] ahead of its use. An address past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(prefetch, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, to keep, as data
        return context.get_dummy_value()

    return types.void(array, types.uint64), generate


@helper(inline=True)
def _prefetch_list(array: np.ndarray, start: int) -> None:
    for line in range(4):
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
    stop = queries[0][query + 1]
    for at in range(queries[0][query], stop):
        # The lists are short and scattered, so waiting for each would cost more than counting it.
        _prefetch_list(members, offsets[queries[1][min(at + np.uint64(_LISTS_AHEAD), stop - np.uint64(1))]])
        column = queries[1][at]
        for posting in range(offsets[column], offsets[column + 1]):
            totals[members[posting]] += np.float32(1)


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
def fill_lanes(scores: np.ndarray, count: int, lanes: np.ndarray, floor: float) -> None:
    """Deal the scores out to the lanes in turn, and keep each lane's largest, or `floor`. This vectorises."""
    width = np.uint64(len(lanes))
    for lane in range(width):
        lanes[lane] = floor
    for start in range(np.uint64(0), np.uint64(count), width):
        for lane in range(min(width, np.uint64(count) - start)):
            score, best = scores[start + lane], lanes[lane]
            lanes[lane] = score if score > best else best


@helper
def _reached_by(lanes: np.ndarray, k: int) -> float:
    """A high score that at least k lanes exceed, or 0."""
    low, high = np.float32(0), np.float32(0)
    bits, most = lanes.view(np.int32), np.int32(0)
    for lane in range(np.uint64(len(lanes))):
        most = max(most, bits[lane])  # floats that are not negative sort like their bits, and this vectorises
    high = np.int32(most).view(np.float32)
    for _ in range(_BISECTIONS):
        middle, above = (low + high) * np.float32(0.5), np.int32(0)
        for lane in range(np.uint64(len(lanes))):
            above = np.int32(above + np.int32(lanes[lane] > middle))
        low, high = (middle, high) if above >= k else (low, middle)
    return low


@helper
def keep_largest(
    scores: np.ndarray, rows: np.ndarray, count: int, lanes: np.ndarray, keys: np.ndarray, kept: np.ndarray
) -> int:
    """Fill the heap (keys, kept) with the largest positive scores, negated, and their rows. Returns its size.

    The lanes give a bound on the k-th score first, so that little more than k scores ever reach the heap.
    """
    fill_lanes(scores, count, lanes, np.float32(0))
    bound, size = _reached_by(lanes, len(keys)), np.int64(0)
    for lane in range(len(lanes)):
        if lanes[lane] > bound:
            for at in range(np.uint64(lane), np.uint64(count), np.uint64(len(lanes))):
                if scores[at] > bound:
                    size = offer(keys, kept, size, -np.float64(scores[at]), np.int64(rows[at]))
    return size
