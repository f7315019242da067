"""Finding identical rows, and handing an answer about the first of each to the others."""

import numpy as np

from nearkin.kernels.compiling import kernel
from nearkin.kernels.measuring import NO_ROW
from nearkin.kernels.selection import offer, sort_heap


@kernel
def link_twins(words: np.ndarray, table: np.ndarray, following: np.ndarray, is_first: np.ndarray) -> None:
    """Point each row at the next identical one, or at -1. `table` is all -1, and its length a power of two."""
    mask = np.uint64(len(table) - 1)
    for row in range(len(words) - 1, -1, -1):
        code = np.uint64(0)
        for column in range(words.shape[1]):
            code = (code ^ (code >> np.uint64(29)) ^ np.uint64(words[row, column])) * np.uint64(0x9E3779B97F4A7C15)
        place = (code >> np.uint64(32)) & mask
        while table[place] >= 0:
            other, differing = table[place], 0
            for column in range(words.shape[1]):
                differing += words[row, column] != words[other, column]
            if not differing:
                is_first[other] = False
                break
            place = (place + np.uint64(1)) & mask
        following[row], table[place] = table[place], row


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
