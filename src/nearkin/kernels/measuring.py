"""Kernels that turn rows or candidates into answers: exact distances, in order of (distance, row).

An answer is a line of `distances` and of `rows`. Places that no row fills hold infinity and NO_ROW, which sort last.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.compiling import helper, kernel
from nearkin.kernels.distances import formula_named
from nearkin.kernels.emitting import Memory, Value, emitted, loop, prefetch_row
from nearkin.kernels.selection import offer, precedes, sort_heap

NO_ROW = np.iinfo(np.int64).max
SMALL_SORT = 16
_ROWS_AHEAD = 12
_CROWDED_BUCKET = 24


@cache
def exhaustive(name: str) -> Any:
    """The kernel that measures every allowed row from `first` to `last`."""
    formula = formula_named(name)

    @kernel(variant=name)
    def measure_all(
        data: np.ndarray,
        first: int,
        last: int,
        allowed: np.ndarray,
        queries: np.ndarray,
        radii: np.ndarray,
        weights: np.ndarray,
        number: float,
        distances: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        k = rows.shape[1]
        for query in range(len(queries)):
            kept, kept_rows, size, worst = distances[query], rows[query], 0, radii[query]
            for row in range(first, last):
                if len(allowed) == 0 or allowed[row]:
                    distance = formula(queries[query], data[row], weights, number)
                    if distance < worst or (distance == worst and size < k):
                        size = offer(kept, kept_rows, size, distance, row)
                        if size == k:
                            worst = kept[0]
            sort_heap(kept, kept_rows, size)
            for place in range(size, k):
                kept[place], kept_rows[place] = np.inf, NO_ROW

    return measure_all


@emitted(types.void)
def _sort_few(keys: Memory, rows: Memory, size: Value) -> None:
    """As `_sort`, for at most SMALL_SORT pairs: each one's place is the number that precede it."""
    all_keys, all_rows, present = keys.load(0, SMALL_SORT), rows.load(0, SMALL_SORT), (size.like(1) << size) - 1

    def place(at: Value) -> list[Value]:
        key, row = keys.load(at), rows.load(at)
        before = ((all_keys < key) | (all_keys.equals(key) & (all_rows < row))).bits() & present
        keys.store(keys.size + before.apply("ctpop"), key)
        rows.store(rows.size + before.apply("ctpop"), row)
        return []

    loop(0, size, 1, [], place)


@helper
def _sort(keys: np.ndarray, rows: np.ndarray, size: int, low: float, high: float, ends: np.ndarray) -> None:
    """Sort line 0 of (keys, rows) into line 1. Buckets do most of it, with no branch to mispredict."""
    stretch = size / (high - low) if 1e-300 < high - low < np.inf else 0.0
    for bucket in range(size + 2):
        ends[bucket] = 0
    for at in range(size):
        rows[2, at] = int((keys[0, at] - low) * stretch) if stretch else 0
        ends[np.uint64(rows[2, at] + 1)] += 1
    fullest = 0
    for bucket in range(size + 1):
        fullest = max(fullest, ends[bucket + 1])
        ends[bucket + 1] += ends[bucket]
    for at in range(size):
        home = np.uint64(rows[2, at])
        place = np.uint64(ends[home])
        keys[1, place], rows[1, place] = keys[0, at], rows[0, at]
        ends[home] += 1
    for bucket in range(size + 1 if fullest > _CROWDED_BUCKET else 0):
        start, stop = ends[bucket - 1] if bucket else 0, ends[bucket]
        if stop - start > _CROWDED_BUCKET:
            for at in range(start, stop):
                offer(keys[1, start:stop], rows[1, start:stop], at - start, keys[1, at], rows[1, at])
            sort_heap(keys[1, start:stop], rows[1, start:stop], stop - start)
    one = np.uint64(1)
    for at in range(1, size):
        key, row, place = keys[1, at], rows[1, at], np.uint64(at)
        while place and precedes(key, row, keys[1, place - one], rows[1, place - one]):
            keys[1, place], rows[1, place] = keys[1, place - one], rows[1, place - one]
            place -= one
        keys[1, place], rows[1, place] = key, row


@cache
def shortlisted(name: str) -> Any:
    """The kernel that measures each query's candidates and the `common` rows, and writes the answer on its line."""
    formula = formula_named(name)

    @kernel(variant=name)
    def measure_candidates(
        data: np.ndarray,
        candidates: np.ndarray,
        spans: np.ndarray,
        common: np.ndarray,
        queries: np.ndarray,
        lines: np.ndarray,
        weights: np.ndarray,
        number: float,
        keys: np.ndarray,
        scratch: np.ndarray,
        radii: np.ndarray,
        distances: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        """`spans` gives each query's start and count among the candidates. `radii` shrink to the k-th distance."""
        k = rows.shape[1]
        for query in range(len(queries)):
            start, count, line = spans[query, 0], spans[query, 1], np.uint64(lines[query])
            following = np.uint64(lines[min(query + 1, len(queries) - 1)])
            prefetch_row(distances, following)
            prefetch_row(rows, following)
            for at in range(min(count, _ROWS_AHEAD)):
                prefetch_row(data, candidates[start + at])
            size, low, high, radius, point = np.uint64(0), np.inf, 0.0, radii[query], queries[query]
            for at in range(count + len(common)):
                if at + _ROWS_AHEAD < count:
                    prefetch_row(data, candidates[np.uint64(start + at + _ROWS_AHEAD)])
                row = candidates[np.uint64(start + at)] if at < count else common[at - count]
                distance = formula(point, data[np.uint64(row)], weights, number)
                keys[0, size], scratch[0, size] = distance, row
                if distance <= radius:
                    size += np.uint64(1)
                low, high = min(low, distance), max(high, distance)
            found = np.int64(size)
            if found <= SMALL_SORT:
                _sort_few(keys, scratch, found)
            else:
                _sort(keys, scratch, found, low, min(high, radius), scratch[3])
            for place in range(min(k, found)):
                distances[line, place], rows[line, place] = keys[1, place], scratch[1, place]
            for place in range(found, k):
                distances[line, place], rows[line, place] = np.inf, NO_ROW
            if found >= k:
                radii[query] = keys[1, k - 1]

    return measure_candidates


@kernel
def merge_answers(distances: np.ndarray, rows: np.ndarray, other_distances: np.ndarray, other_rows: np.ndarray) -> None:
    """Keep, in the first pair of arrays, the nearest of both. The other answers may be shorter."""
    k, other_k = rows.shape[1], other_rows.shape[1]
    for line in range(len(rows)):
        taken = 0
        while taken < min(k, other_k) and precedes(
            other_distances[line, taken],
            other_rows[line, taken],
            distances[line, k - 1 - taken],
            rows[line, k - 1 - taken],
        ):
            taken += 1
        own = k - taken
        while taken:  # from the back, so that nothing is overwritten before it is read
            distance, row = other_distances[line, taken - 1], other_rows[line, taken - 1]
            place = own + taken - 1
            if own and precedes(distance, row, distances[line, own - 1], rows[line, own - 1]):
                own -= 1
                distance, row = distances[line, own], rows[line, own]
            else:
                taken -= 1
            distances[line, place], rows[line, place] = distance, row


@kernel
def drop_own_rows(
    distances: np.ndarray, rows: np.ndarray, own: np.ndarray, kept: np.ndarray, kept_rows: np.ndarray
) -> None:
    """Copy each answer without its own row, or without its last one where enough copies came first."""
    for line in range(len(rows)):
        skipped = 0
        for place in range(kept.shape[1]):
            skipped |= rows[line, place] == own[line]
            kept[line, place], kept_rows[line, place] = distances[line, place + skipped], rows[line, place + skipped]


@kernel
def copy_lists(
    distances: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    new_starts: np.ndarray,
    new_distances: np.ndarray,
    new_rows: np.ndarray,
) -> None:
    """Copy lists of answers from one pair of flat arrays to another."""
    for line in range(len(lengths)):
        source, target = np.uint64(starts[line]), np.uint64(new_starts[line])
        for place in range(np.uint64(lengths[line])):
            new_distances[target + place], new_rows[target + place] = distances[source + place], rows[source + place]
