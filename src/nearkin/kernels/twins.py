"""Finding identical rows, and handing an answer about the first of each to the others."""

import numpy as np

from nearkin.kernels.compiling import kernel
from nearkin.kernels.measuring import NO_ROW
from nearkin.kernels.sorting import sort_words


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
