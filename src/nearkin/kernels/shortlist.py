"""Each query's list of candidates, which the tree and the scan both fill.

A list makes one promise: it holds every row within `reach` of its query. A row joins when the lower bound on its key is
at most `limit`, the key of that reach plus the rounding margins. As rows arrive, the reach shrinks to a guess at the
k-th distance. The guess needs no proof, because the caller checks the promise against the exact k-th distance, and
searches again if it fell short. A list that overflows gives up, with a negative reach.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.compiling import helper
from nearkin.kernels.emitting import I32, Memory, Value, emitted, loop, repeat, where_needed

SPARE_PLACES = 80  # a block may arrive whole before a full list is tightened, which reads a vector past the end
TINY_KEY = 2.0**-100  # covers every term that underflows in float32
_STEPS = 16

STATE = np.dtype(
    [
        ("start", np.int64),
        ("size", np.int64),
        ("trigger", np.int64),  # the size at which to tighten next
        ("reach", np.float64),
        ("margin", np.float64),  # absolute, in the distance
        ("limit", np.float64),
    ]
)


class Shortlists(NamedTuple):
    states: np.ndarray
    lower: np.ndarray  # float32 bounds on the keys, in one flat array for all the lists
    guesses: np.ndarray  # float32 keys that are unlikely to be too small, as their bits, which sort the same way
    rows: np.ndarray
    capacity: int
    rank: int  # which guess sets the reach; usually k
    power: float
    error: float  # relative, in the distance
    unseen: float  # added to a guess, for what the keys leave out


@emitted(types.int32)
def bound_on_rank(guesses: Memory, start: Value, size: Value, rank: Value, spare: Value) -> Value:
    """A value with at least `rank` guesses at or below it, and, ties apart, at most `spare` more.

    Each round counts against sixteen thresholds at once, so no branch depends on the data.
    """
    zero, stop = size.constant(0, I32), start + size

    steps = zero.constant(list(range(1, _STEPS + 1)), I32, _STEPS)

    def extent(least: Value, most: Value) -> list[Value]:
        """Of the guesses between these two, of which there is one at least."""

        def extend(at: Value, low: Value, high: Value) -> list[Value]:
            some = guesses.load(at, _STEPS)
            counts = (steps <= stop - at) & (some >= least) & (some <= most)
            return [counts.choose(low.min(some), low), counts.choose(high.max(some), high)]

        low, high = loop(start, stop, _STEPS, [steps.like(most), steps.like(least)], extend)
        return [low.fold(Value.min), high.fold(Value.max)]

    def narrow(low: Value, high: Value) -> list[Value]:
        # One guess of zero, as when a stored row is the query, must not spread the thresholds over 127 octaves.
        floor = low.max(high - (1 << 27))
        width = ((high - floor) >> 4) + 1
        thresholds = (steps * width + (floor - 1)).min(high)

        def count(at: Value, counts: Value, others: Value) -> list[Value]:  # they take turns, and so overlap
            return [others, counts + (thresholds >= guesses.load(at)).to(I32)]

        counts = Value.__add__(*loop(start, stop, 1, [steps.like(0)] * 2, count))
        enough = counts >= rank
        short = (counts < rank).bits().apply("ctpop").to(I32)
        high = (floor - 1 + (short + 1) * width).min(high)
        low = (short > 0).choose(floor + short * width, low)
        is_close = (enough & (counts <= rank + spare)).any()
        return where_needed(is_close ^ 1, [high, high], lambda: extent(low, high))  # which ends a tie at once

    return repeat(extent(zero, zero.like(2**31 - 1)), Value.__lt__, narrow)[1]


@helper
def set_limit(state: Any, power: float, error: float) -> None:
    farthest = state.reach * (1 + error) + state.margin
    key = farthest * farthest if power == 2 else farthest if power == 1 else farthest**power
    state.limit = key * (1 + 2.0**-22) + TINY_KEY if state.reach >= 0 else math.nan


@helper
def tighten(lists: Shortlists, query: int, rank: int, spare: int) -> None:
    """Shrink a query's reach to the guess of this rank, or up to `spare` after it, and drop the candidates beyond."""
    state, power = lists.states[query], lists.power
    start, size = state.start, state.size
    if size >= rank and state.reach >= 0:
        key = np.int32(bound_on_rank(lists.guesses, start, size, rank, spare)).view(np.float32)
        key += lists.unseen + TINY_KEY
        distance = math.sqrt(key) if power == 2 else key if power == 1 else key ** (1 / power)
        state.reach = min(state.reach, distance * (1 + lists.error) + state.margin)
        set_limit(state, power, lists.error)
        lower, guesses, rows = lists.lower, lists.guesses, lists.rows
        kept, limit = np.uint64(start), np.float32(state.limit)
        for at in range(np.uint64(start), np.uint64(start + size)):
            bound = lower[at]
            lower[kept], guesses[kept], rows[kept] = bound, guesses[at], rows[at]
            kept += np.uint64(bound <= limit)
        size = np.int64(kept) - start
    state.size, state.trigger = size, min(size + max(size // 2, rank, 16), lists.capacity)
    if 8 * size > 7 * lists.capacity:
        state.reach, state.limit, state.size = -1.0, math.nan, min(size, 2 * rank)
