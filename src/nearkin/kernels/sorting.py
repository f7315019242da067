"""Sorting (distance, row) pairs with almost no branch that depends on them.

Each pair becomes one 32-bit word: its distance, coarsely, above its position. A bitonic network sorts the words in
vector registers. Pairs that the coarse distance could not tell apart are then put right one by one.
"""

import numpy as np
from numba import types

from nearkin.kernels.compiling import helper
from nearkin.kernels.emitting import F32, I32, Memory, Value, emitted, loop, repeat
from nearkin.kernels.selection import offer, precedes, sort_heap

SORT_LANES = 16
_LAST = 2**31 - 1
_LANES = list(range(SORT_LANES))


def _exchanged(words: Value, *flips: int) -> Value:
    """For each flip, put every lane in order with the lane whose number differs in those bits."""
    for flip in flips:
        others = words.take([lane ^ flip for lane in _LANES])
        words = words.min(others).mix(words.max(others), [lane + SORT_LANES * (lane > lane ^ flip) for lane in _LANES])
    return words


def _sorted_lanes(words: Value) -> Value:
    return _exchanged(words, 1, 3, 1, 7, 2, 1, 15, 4, 2, 1)


def _make_words(keys: Memory, size: Value, words: Memory) -> Value:
    """Write the words, sorted within each vector. Returns the mask of their positions' bits."""
    lanes = size.constant(_LANES, I32, SORT_LANES)

    def extend(at: Value, low: Value, high: Value) -> list[Value]:
        bits = (lanes < size - at).choose(keys.load(at, SORT_LANES).to(F32).view(I32), 0)
        words.store(at, bits)
        return [((bits - 1) & _LAST).min(low), bits.max(high)]  # a zero must not stretch the range over every octave

    low, high = loop(0, size, SORT_LANES, [lanes.like(_LAST), lanes.like(0)], extend)
    low, high, places = low.fold(Value.min), high.fold(Value.max), (size.to(I32) - 1).bit_length()
    excess = ((high - low).max(0).bit_length() + places - 30).max(0)

    def combine(at: Value) -> list[Value]:
        coarse = ((words.load(at, SORT_LANES) - low - 1).shift_signed(excess) + 1).max(0)  # 0 only for a zero
        combined = (lanes < size - at).choose(coarse << places | lanes + at, _LAST)
        words.store(at, _sorted_lanes(combined))
        return []

    loop(0, size, SORT_LANES, [], combine)
    return (places.like(1) << places) - 1


def _merge_vectors(words: Memory, size: Value) -> None:
    """Finish sorting words that are in order within each vector."""
    end = (size + (SORT_LANES - 1)) & -SORT_LANES
    words.store(end, size.constant(_LAST, I32, SORT_LANES))  # stands for every vector after the last

    def exchange_vectors(half: Value, mirrored: bool) -> None:
        order = _LANES[::-1] if mirrored else _LANES

        def exchange(at: Value) -> list[Value]:
            other = (at ^ (half + half - SORT_LANES if mirrored else half)).min(end)
            first, second = words.load(at, SORT_LANES), words.load(other, SORT_LANES).take(order)
            words.store(at, first.min(second))
            words.store(other, first.max(second).take(order))
            return [((at | half) + SORT_LANES) & (half ^ -1)]

        repeat([size.like(0)], lambda at: at < end, exchange)

    def halve(half: Value) -> list[Value]:
        exchange_vectors(half, False)
        return [half >> 1]

    def finish(at: Value) -> list[Value]:
        words.store(at, _exchanged(words.load(at, SORT_LANES), 8, 4, 2, 1))
        return []

    def join_runs(run: Value) -> list[Value]:
        exchange_vectors(run, True)
        repeat([run >> 1], lambda half: half >= SORT_LANES, halve)
        loop(0, end, SORT_LANES, [], finish)
        return [run + run]

    repeat([size.like(SORT_LANES)], lambda run: run < end, join_runs)


@emitted(types.int32)
def _sort_coarsely(keys: Memory, size: Value, words: Memory) -> Value:
    mask = _make_words(keys, size, words)
    _merge_vectors(words, size)
    return mask


@emitted(types.void)
def sort_words(words: Memory, size: Value) -> None:
    """Sort the first `size` of some int32 values. There is room for two vectors more."""

    def sort_vector(at: Value) -> list[Value]:
        words.store(at, _sorted_lanes(words.load(at, SORT_LANES)))
        return []

    words.store(size, size.constant(_LAST, I32, SORT_LANES))
    loop(0, size, SORT_LANES, [], sort_vector)
    _merge_vectors(words, size)


@helper
def sort_pairs(
    keys: np.ndarray, rows: np.ndarray, size: int, words: np.ndarray, sorted_keys: np.ndarray, sorted_rows: np.ndarray
) -> None:
    """The keys are not negative. `keys` and `words` have room for a vector more than `size` needs."""
    mask, one, patience = _sort_coarsely(keys, size, words), np.uint64(1), 24 * size
    for at in range(np.uint64(size)):
        source, place = np.uint64(words[at] & mask), at
        key, row = keys[source], rows[source]
        while place and precedes(key, row, sorted_keys[place - one], sorted_rows[place - one]):
            sorted_keys[place], sorted_rows[place] = sorted_keys[place - one], sorted_rows[place - one]
            place, patience = place - one, patience - 1
        sorted_keys[place], sorted_rows[place] = key, row
        if patience < 0:
            break
    if patience < 0:
        for filled in range(size):
            offer(sorted_keys[:size], sorted_rows, filled, keys[filled], rows[filled])
        sort_heap(sorted_keys, sorted_rows, size)
