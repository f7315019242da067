"""Kernels that turn rows or candidates into answers: exact distances, in order of (distance, row).

An answer is a line of `distances` and of `rows`. Places that no row fills hold infinity and NO_ROW, which sort last.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.compiling import helper, kernel, viewed
from nearkin.kernels.distances import Pairs, about_query, formula_named
from nearkin.kernels.emitting import I64, Memory, Value, emitted, joined, loop, prefetch_row, repeat, where_needed
from nearkin.kernels.selection import precedes
from nearkin.kernels.sorting import SORT_LANES, sort_pairs

NO_ROW = np.iinfo(np.int64).max
_ROWS_AT_ONCE, _ROWS_AHEAD = 4, 12


def tray_needed(k: int) -> int:
    """Room for measured candidates to wait in: a line of distances and one of rows."""
    return 2 * ((2 * k + 32 | SORT_LANES - 1) + 1 + 2 * SORT_LANES)


def bench_needed(k: int) -> int:
    """A tray, and three more lines to sort it on. Each line is used under its own type."""
    return tray_needed(k) // 2 * 5


tray_size = helper(tray_needed, inline=True)


@helper(inline=True)
def blank(distances: np.ndarray, rows: np.ndarray) -> None:
    for place in range(len(rows)):
        distances[place], rows[place] = np.inf, NO_ROW


@helper
def merge_line(distances: np.ndarray, rows: np.ndarray, others: np.ndarray, other_rows: np.ndarray, count: int) -> None:
    """Keep, in the first answer, the nearest of its own and of the first `count` others."""
    one = np.uint64(1)
    last, most, taken = np.uint64(len(rows) - 1), np.uint64(min(len(rows), count)), np.uint64(0)
    if rows[0] == NO_ROW:
        for place in range(most):
            distances[place], rows[place] = others[place], other_rows[place]
        return
    while taken < most and precedes(others[taken], other_rows[taken], distances[last - taken], rows[last - taken]):
        taken += one
    own = last + one - taken
    while taken:  # from the back, so that nothing is overwritten before it is read
        distance, row = others[taken - one], other_rows[taken - one]
        while own and (distance < distances[own - one] or (distance == distances[own - one] and row < rows[own - one])):
            own -= one
            distances[own + taken], rows[own + taken] = distances[own], rows[own]
        taken -= one
        distances[own + taken], rows[own + taken] = distance, row


@cache
def measurer(name: str, weighted: bool) -> Any:
    """A formula, at work on a list of dense rows."""
    formula = formula_named(name)

    @emitted(types.UniTuple(types.int64, 2))
    def measure(
        data: Memory,
        candidates: Memory,
        start: Value,
        queries: Memory,
        query: Value,
        weights: Memory,
        number: Value,
        worst: Value,
        worst_row: Value,
        size: Value,
        room: Value,
        keys: Memory,
        found: Memory,
    ) -> list[Value]:
        """List those from `start` on that precede the worst, until the room is full. Returns where, and its size."""
        count, lanes = candidates.size, range(_ROWS_AT_ONCE)
        alone = Pairs(queries.line(query), [queries.line(query)], weights, weighted)
        pairs = alone._replace(of_query=about_query(name, alone, number))

        def measure_some(at: Value, size: Value) -> list[Value]:
            rows = [candidates.load((at + lane).min(count - 1)).to(I64) for lane in lanes]
            for lane in lanes:
                data.line(candidates.load((at + (lane + _ROWS_AHEAD)).min(count - 1))).prefetch_start()
            distances = formula(pairs._replace(rows=list(map(data.line, rows))), number)
            near = (distances < worst) | (distances.equals(worst) & (joined(rows) < worst_row))
            kept = near.bits() & (count.like(1) << (count - at).min(_ROWS_AT_ONCE)) - 1

            def keep() -> list[Value]:
                place = size
                for lane in lanes:
                    keys.store(place, distances.lane(lane))
                    found.store(place, rows[lane])
                    place += kept >> lane & 1
                return [place]

            return [at + _ROWS_AT_ONCE, *where_needed(kept.differs(0), [size], keep)]

        def prefetch(at: Value) -> list[Value]:
            data.line(candidates.load(at)).prefetch_start()
            return []

        loop(start, count.min(_ROWS_AHEAD), 1, [], prefetch)
        return repeat([start, size], lambda at, size: (at < count) & (size < room), measure_some)

    return measure


@cache
def admitter(measure: Any) -> Any:
    """The helper that measures candidates against one query, and adds to its answer those that belong there."""

    @helper(inline=True)
    def admit(
        data: Any,
        candidates: np.ndarray,
        queries: Any,
        query: int,
        radius: float,
        weights: np.ndarray,
        number: float,
        tray: np.ndarray,
        size: int,
        closing: bool,
        bench: np.ndarray,
        distances: np.ndarray,
        rows: np.ndarray,
    ) -> int:
        """`size` of them wait in the tray. Unless it is `closing`, more may join them, and it returns how many wait."""
        at, line = 0, tray_size(len(rows)) // 2
        keys, found, room = viewed(tray, np.float64), tray[line:], line - 2 * SORT_LANES
        while at < len(candidates) or (closing and size):
            worst, worst_row = (distances[-1], rows[-1]) if distances[-1] <= radius else (radius, NO_ROW)
            at, size = measure(
                data, candidates, at, queries, query, weights, number, worst, worst_row, size, room, keys, found
            )
            if size >= room or (closing and size):
                in_order, rows_in_order = viewed(bench, np.float64)[2 * line :], bench[3 * line :]
                sort_pairs(keys, found, size, viewed(bench[4 * line :], np.int32), in_order, rows_in_order)
                merge_line(distances, rows, in_order, rows_in_order, size)
                size = 0
        return size

    return admit


@cache
def shortlisted(name: str, weighted: bool) -> Any:
    """The kernel that measures each query's candidates and the `common` rows, and writes the answer on its line."""
    admit = admitter(measurer(name, weighted))

    @kernel(variant=f"{name}_{weighted}")
    def measure_candidates(
        data: np.ndarray,
        candidates: np.ndarray,
        spans: np.ndarray,
        common: np.ndarray,
        queries: np.ndarray,
        lines: np.ndarray,
        weights: np.ndarray,
        number: float,
        bench: np.ndarray,
        radii: np.ndarray,
        distances: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        """`spans` gives each query's start and count among the candidates. `radii` shrink to the k-th distance."""
        for query in range(len(queries)):
            start, count, line = spans[query, 0], spans[query, 1], np.uint64(lines[query])
            soon = min(query + 3, len(queries) - 1)  # with few columns, a query takes less time than a load from memory
            prefetch_row(distances, lines[soon])
            prefetch_row(rows, lines[soon])
            for at in range(np.uint64(spans[soon, 0]), np.uint64(spans[soon, 0] + min(spans[soon, 1], _ROWS_AHEAD))):
                prefetch_row(data, candidates[at])
            blank(distances[line], rows[line])
            some = candidates[start : start + count]
            for _ in range(1 + (len(common) > 0)):
                answer = distances[line], rows[line]
                admit(
                    data, some, queries, query, radii[query], weights, number, bench, np.int64(0), True, bench, *answer
                )
                some = common
            radii[query] = min(radii[query], distances[line, -1])

    return measure_candidates


@kernel(variant="any")
def merge_answers(distances: np.ndarray, rows: np.ndarray, other_distances: np.ndarray, other_rows: np.ndarray) -> None:
    """Keep, in the first pair of arrays, the nearest of both. The other answers may be shorter."""
    for line in range(len(rows)):
        merge_line(distances[line], rows[line], other_distances[line], other_rows[line], other_rows.shape[1])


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
