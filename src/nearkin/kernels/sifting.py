"""The direct search's second kernel: from a line of lower bounds to the exact answer.

It measures about k rows with the lowest bounds. Their k-th distance then rules out most of the others, and it goes on
until no row is left whose bound is within that distance. The keys are float32, and not negative, so their bits sort.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.bounding import row_at, rows_at, scale_and_length
from nearkin.kernels.compiling import helper, kernel, viewed
from nearkin.kernels.emitting import I32, Memory, Value, emitted, list_bits, loop, repeat
from nearkin.kernels.measuring import admitter, bench_needed, blank, measurer, tray_needed, tray_size
from nearkin.kernels.shortlist import TINY_KEY, bound_on_rank

_RUN = 64  # keys whose comparisons make one word
TAKEN = 2**31 - 256  # above every float, with room for arithmetic
_ANY = TAKEN - 1
_CEILING, _WAITING = 5, 6  # from the end of a line, just before what `end_line` writes
_FACTOR, _FLOOR, _EXPONENT, _SCALE, _BLUR, _ERROR, _ERROR_PER_LENGTH, _POWER, _GRAIN = range(9)


def sifting_rule(
    span: tuple[float, ...], error: float, error_per_length: float, power: float, grain: float
) -> np.ndarray:
    """What turns a distance into the highest bound that its row can have. `search/geometry.py` explains the parts."""
    factor, floor, *rest = span
    return np.array([factor, floor + 1e-300, *rest, error, error_per_length, power, grain])


def line_length(rows: int) -> int:
    """Whole runs, and a cache line more, which keeps the lines from evicting each other."""
    return -(-rows // _RUN) * _RUN + 16


def desk_needed(k: int, stride: int, trays: int = 0) -> int:
    """Three lines as long as those of the keys, a bench, and with blocks a tray for each query of a batch."""
    return 3 * stride // 2 + bench_needed(k) + (trays and trays + 1) * tray_needed(k)


@emitted(types.int64)
def _coarsen(line: Memory, count: Value, coarse: Memory) -> Value:
    """Pad the line to whole runs, and return its new size. Each run's least keys, lane by lane, go in `coarse`."""
    size, taken = (count + (_RUN - 1)) & -_RUN, count.constant(TAKEN, I32, _RUN)
    lanes, last = count.constant(list(range(_RUN)), I32, _RUN), size - _RUN
    # Choosing between the old key and a new one would become a masked store, which is slow on AMD's CPUs.
    line.store(last, line.load(last, _RUN).max((lanes < count - last).choose(taken.like(0), taken)).min(taken))

    def fold(at: Value) -> list[Value]:
        coarse.store(at >> 3, line.load(at, _RUN).fold(Value.min, down_to=8))
        return []

    loop(0, size, _RUN, [], fold)
    coarse.store(size >> 3, taken.take(range(8)))
    return size


@emitted(types.int64)
def _group_minima(keys: Memory, size: Value, wanted: Value, minima: Memory) -> Value:
    """Deal the keys into about `wanted` groups, write each group's least, and return how many there are."""
    groups = (((wanted + 15) & -16) | 16).min((size + 15) & -16)

    def fold(first: Value) -> list[Value]:
        least = keys.load(first, 16)
        minima.store(first, *loop(first + groups, size, groups, [least], lambda at, low: [low.min(keys.load(at, 16))]))
        return []

    loop(0, groups, 16, [], fold)
    return groups


@emitted(types.int64)
def _positions_within(
    line: Memory,
    coarse: Memory,
    size: Value,
    top: Value,
    most: Value,
    members: Memory,
    first: Value,
    last_row: Value,
    later_top: Value,
    runs: Memory,
    positions: Memory,
) -> Value:
    """Write the positions of the keys that are at most `top`, and return their number. It stops once past `most`.

    Rows after `last_row` lose a tie, and so need only be looked at up to `later_top`.
    """

    def note(at: Value, noted: Value) -> list[Value]:
        runs.store(noted, at.to(I32))
        return [noted + (coarse.load(at >> 3, 8) <= top).any().to(noted.element)]

    def unpack(at: Value, count: Value) -> list[Value]:
        start = runs.load(at)
        [row] = rows_at(members, [first + start])
        mask = (line.load(start, _RUN) <= (row > last_row).choose(later_top, top)).bits()
        return [at + 1, list_bits(mask, start, positions, count)]

    zero = size.like(0)
    [noted] = loop(0, size, _RUN, [zero], note)
    return repeat([zero, zero], lambda at, count: (at < noted) & (count <= most), unpack)[1]


@helper(inline=True)
def _highest_key(distance: float, scale: float, length: float, rule: np.ndarray) -> int:
    """The highest bound that a row at this distance can have, from a query of this length."""
    span, power = distance * rule[_FACTOR] + rule[_FLOOR], rule[_POWER]
    span = (span if rule[_EXPONENT] == 1 else math.sqrt(span)) * rule[_SCALE] + rule[_BLUR]
    farthest = span * scale * (1 + rule[_ERROR]) + length * rule[_ERROR_PER_LENGTH]
    key = farthest * farthest if power == 2 else farthest if power == 1 else farthest**power
    return np.float32(key * (1 + 2.0**-22) + TINY_KEY).view(np.int32) if key < 2.0**100 else _ANY


@helper
def _key_of_rank(keys: np.ndarray, size: int, rank: int, spare: np.ndarray) -> int:
    """A key with at least `rank` keys at or below it, and not many more."""
    return bound_on_rank(spare, 0, _group_minima(keys, size, 3 * rank, spare), rank, 1 + rank // 16)


@helper(inline=True)
def _nearest_keys(
    line: np.ndarray, coarse: np.ndarray, size: int, top: int, rank: int, is_untouched: bool, members: np.ndarray,
    first: int, last_row: int, later_top: int, spare: np.ndarray, positions: np.ndarray,
) -> tuple[int, int, bool]:  # fmt: skip
    """List the keys up to `top`, which it lowers if they are many more than `rank`.

    Returns that top, their number, and whether they are all there. The rest are ties, which the earliest rows win.
    """
    most, has_coarse, is_exact = rank + rank // 4 + 8, is_untouched and size >= 32 * rank, False
    is_crowded = top == _ANY and size >= most + _RUN
    while True:
        if is_crowded:
            # The coarse keys are quicker, but say little where near rows lie side by side.
            source, extent = (coarse, size // 8) if has_coarse else (line, size)
            top, most = min(top, _key_of_rank(source, extent, rank, spare)), 2 * rank + 16
            has_coarse, is_exact = False, not has_coarse
        count = _positions_within(
            line, coarse, size, top, most, members, first, last_row, min(top, later_top), spare, positions
        )
        is_crowded = count > most
        if is_exact or not is_crowded:
            return top, count, not is_crowded


@cache
def sifter(name: str, weighted: bool) -> Any:
    return kernel(sifter_with(measurer(name, weighted)), variant=f"{name}_{weighted}", inner=True)


def sifter_with(measure: Any) -> Any:
    """Not yet compiled, because its cache would not watch the file that `measure` is in."""
    admit = admitter(measure)

    def sift(
        data: Any,
        members: np.ndarray,
        first: int,
        last: int,
        fresh: bool,
        queries: Any,
        start: int,
        stop: int,
        radii: np.ndarray,
        weights: np.ndarray,
        number: float,
        rule: np.ndarray,
        keys: np.ndarray,
        stride: int,
        block: int,
        desk: np.ndarray,
        distances: np.ndarray,
        rows: np.ndarray,
    ) -> int:
        """Add the members from `first` to `last` to the answers from `start` to `stop`, which may be `fresh`.

        With no `rule` there are no keys, and it measures every row. With a `block`, the queries first measure their
        likely rows in turn, among so many at a time, which stay cached. It returns how many pairs it measured.
        """
        k, measured, found, bench = rows.shape[1], 0, viewed(desk, np.int32), desk[3 * stride // 2 :]
        coarse, spare, first_rank = found[stride:], found[2 * stride :], k + 1 + k // 32
        for at in range(0 if len(rule) else last - first):
            found[at] = row_at(members, first + at)
        blocks = -((first - last) // block) if block and last - first > 2 * first_rank else 0
        for query in range(stop - start if blocks else 0):
            line = keys[query * stride :]
            line[stride - _CEILING] = _key_of_rank(line, _coarsen(line, last - first, coarse), first_rank, spare)
            line[stride - _WAITING] = 0
        for turn in range(blocks + 1):
            is_early = turn < blocks
            begin = first + turn * block if is_early else first
            count = min(block, last - begin) if is_early else last - first
            for query in range(start, stop):
                end, kept, kept_rows = (query - start + 1) * stride, distances[query], rows[query]
                line, radius, rank, done, size = keys[end - stride + begin - first :], radii[query], first_rank, -1, 0
                tray = bench[(query - start + 3) * tray_size(k) :] if blocks else bench
                waiting = np.int64(keys[end - _WAITING] if blocks else 0)
                if fresh and not turn:
                    blank(kept, kept_rows)
                if not count or (kept[-1] == 0 and kept_rows[-1] < begin and not waiting):  # a later row loses a tie
                    continue
                if len(rule):
                    size = _coarsen(line, count, coarse)
                while done < _ANY:
                    top, passed, is_whole = _ANY, count, True
                    if len(rule):
                        scale, length = scale_and_length(keys, end)
                        top = later_top = _highest_key(min(radius, kept[-1]), scale, length, rule)
                        top = min(top, keys[end - _CEILING]) if is_early else top
                        if top <= done:
                            break
                        if rule[_GRAIN] or kept[-1] == 0:
                            nearer = kept[-1] - 0.9 * rule[_GRAIN]
                            later_top = _highest_key(nearer, scale, length, rule) if nearer > 0 else -1
                        ties = members, begin, kept_rows[-1], later_top
                        top, passed, is_whole = _nearest_keys(
                            line, coarse, size, top, rank, done < 0, *ties, spare, found
                        )
                        for at in range(passed):
                            line[np.uint32(found[at])], found[at] = TAKEN, row_at(members, begin + found[at])
                    waiting = admit(
                        data, found[:passed], queries, query, radius, weights, number,
                        tray, waiting, turn >= blocks - 1, bench, kept, kept_rows,
                    )  # fmt: skip
                    done, rank, measured = top if is_whole else done, 2 * rank, measured + passed
                if is_early:
                    keys[end - _WAITING] = waiting
        return measured

    return sift
