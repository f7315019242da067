"""Finding identical rows, and handing an answer about the first of each to the others."""

import numpy as np

from nearkin.kernels.compiling import kernel
from nearkin.kernels.measuring import NO_ROW
from nearkin.kernels.selection import offer, sort_heap


@kernel(variant="any")
def link_twins(
    words: np.ndarray, factors: np.ndarray, table: np.ndarray, following: np.ndarray, firsts: np.ndarray
) -> int:
    """Point each row at the next identical one, or at -1. It lists the first of each set, and returns their number.

    `table` is all zeros, with a power of two of lines. A line holds one more than a set's first row, and its latest.
    Where it grows too full, the result is -1.
    """
    mask, sets = np.uint64(len(table) - 1), 0
    for row in range(np.uint64(len(words))):
        code, own = np.uint64(0), words[row]
        for column in range(len(own)):
            code += np.uint64(own[column] ^ own[column] >> 15) * np.uint64(factors[column])
        place = ((code ^ code >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
        while table[place, 0]:
            other, differing = words[np.uint64(table[place, 0] - 1)], words.dtype.type(0)
            for column in range(len(own)):
                differing = words.dtype.type(differing | own[column] ^ other[column])
            if not differing:
                break
            place = (place + np.uint64(1)) & mask
        if table[place, 0]:
            following[np.uint32(table[place, 1])] = row
        elif 5 * sets > 4 * len(table):
            return -1
        else:
            table[place, 0], firsts[sets], sets = row + np.uint64(1), row, sets + 1
        table[place, 1], following[row] = row, -1
    return sets


@kernel(variant="any")
def expand_twins(
    first_distances: np.ndarray,
    firsts: np.ndarray,
    following: np.ndarray,
    allowed: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
) -> None:
    """From answers that name the first of each set of twins, write answers over all the allowed rows."""
    k = rows.shape[1]
    for line in range(len(rows)):
        kept, kept_rows, size, at = distances[line], rows[line], 0, 0
        while size < k and at < firsts.shape[1] and firsts[line, at] != NO_ROW:
            distance, tied = first_distances[line, at], 0
            alone = at + 1 == firsts.shape[1] or first_distances[line, at + 1] != distance
            room, room_rows = kept[size:], kept_rows[size:]
            while at < firsts.shape[1] and first_distances[line, at] == distance and firsts[line, at] != NO_ROW:
                row = firsts[line, at]
                while row >= 0 and (tied < len(room) or (not alone and row < room_rows[0])):
                    if len(allowed) == 0 or allowed[row]:
                        if alone:  # one set of twins is in order already
                            room[tied], room_rows[tied], tied = distance, row, tied + 1
                        else:
                            tied = offer(room, room_rows, tied, distance, row)
                    row = following[row]
                at += 1
            if not alone:
                sort_heap(room, room_rows, tied)
            size += tied
        for place in range(size, k):
            kept[place], kept_rows[place] = np.inf, NO_ROW
