"""Finding identical rows, and handing an answer about the first of each to the others."""

from collections.abc import Callable

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.emitting import I32, Memory, Value, emitted, loop, prefetch_row
from nearkin.kernels.measuring import NO_ROW
from nearkin.kernels.sorting import sort_words

ROWS_AHEAD = 32  # whose places in the table are on their way from memory
_FACTORS = [0x1E3779B1, 0x5BD1E995, 0x27D4EB2F, 0x165667B1, 0x7FEB352D, 0x2C1B3C6D, 0x297A2D39, 0x45D9F3B5]


def _over_bytes(rows: list[Memory], combine: Callable[..., Value]) -> Value:
    """total = combine(total, *words), for each 32 bytes of the rows, which are padded with zeros."""
    size = rows[0].size
    last = (size - 1) & -32
    [total] = loop(
        0,
        last,
        32,
        [size.constant(0, I32, 8)],
        lambda at, total: [combine(total, *(row.load(at, 8, I32) for row in rows))],
    )
    return combine(total, *(row.load_bytes(last, 32).view(I32) for row in rows))


@emitted(types.uint32)
def _hash(data: Memory, row: Value) -> Value:
    def stir(total: Value, words: Value) -> Value:
        mixed = total + words
        return (mixed ^ mixed >> 15) * total.constant(_FACTORS, I32, 8)

    total = _over_bytes([data.line(row)], stir)
    total = stir(total, total.like(0)).fold()
    return (total ^ total >> 16) * _FACTORS[0]


@emitted(types.int64)
def _differences(data: Memory, row: Value, other: Value) -> Value:
    return _over_bytes([data.line(row), data.line(other)], lambda total, a, b: total | a ^ b).differs(0).bits()


@kernel(variant="any")
def link_twins(
    data: np.ndarray, table: np.ndarray, codes: np.ndarray, following: np.ndarray, firsts: np.ndarray
) -> int:
    """Point each row of bytes at the next identical one, or at -1. It lists the first of each set, and counts them.

    `table` is all zeros. A line holds a set's hash, and one more than its latest row. Where it grows too full, the
    result is minus the number of rows that it took.
    """
    lines, sets, one, half = np.uint64(len(table)), 0, np.uint64(1), np.uint64(32)
    for start in range(np.uint64(0), np.uint64(len(data)), np.uint64(ROWS_AHEAD)):
        count = min(np.uint64(ROWS_AHEAD), np.uint64(len(data)) - start)
        for at in range(count):
            codes[at] = _hash(data, start + at)
            prefetch_row(table, codes[at] * lines >> half)
        for at in range(count):
            row, place = start + at, codes[at] * lines >> half
            while table[place, 1] and (table[place, 0] != codes[at] or _differences(data, row, table[place, 1] - one)):
                place = place + one if place + one < lines else np.uint64(0)
            if table[place, 1]:
                following[table[place, 1] - one] = row
            elif 2 * sets > len(table):
                return -np.int64(row)
            else:
                table[place, 0], firsts[sets], sets = codes[at], row, sets + 1
            table[place, 1], following[row] = row + one, -1
    return sets


@kernel(variant="any")
def follow_leaders(following: np.ndarray, leaders: np.ndarray) -> None:
    """Each row starts as its own leader."""
    for row in range(len(following)):
        if following[row] >= 0:
            leaders[following[row]] = leaders[row]


@kernel(variant="any")
def expand_twins(
    first_distances: np.ndarray,
    firsts: np.ndarray,
    following: np.ndarray,
    allowed: np.ndarray,
    tied: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
) -> None:
    """From answers that name the first of each set of twins, write answers over all the allowed rows.

    `tied` has room for 3k rows and two vectors. It collects the earliest rows of the sets at one distance.
    """
    k, sets = rows.shape[1], firsts.shape[1]
    for line in range(len(rows)):
        kept, kept_rows, size, at = distances[line], rows[line], 0, 0
        while size < k and at < sets and firsts[line, at] != NO_ROW:
            distance, room, count, latest, first_set, going = first_distances[line, at], k - size, 0, NO_ROW, at, True
            while going:
                row, most = firsts[line, at], count + room
                while 0 <= row < latest and count < most:
                    tied[np.uint64(count)] = row
                    count, row = count + (len(allowed) == 0 or allowed[row]), following[np.uint64(row)]
                at += 1
                going = at < sets and first_distances[line, at] == distance and firsts[line, at] < latest
                if count > 2 * room or (at > first_set + 1 and not going):  # one set is in order already
                    sort_words(tied, count)
                    count, latest = (room, np.int64(tied[room - 1])) if count >= room else (count, latest)
            for place in range(np.uint64(count)):
                kept[np.uint64(size) + place], kept_rows[np.uint64(size) + place] = distance, tied[place]
            size += count
        for place in range(size, k):
            kept[place], kept_rows[place] = np.inf, NO_ROW
