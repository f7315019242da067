"""The direct search's second kernel: from a line of lower bounds to the exact answer.

It measures about k rows with the lowest bounds. Their k-th distance then rules out most of the others, and it goes on
until no row is left whose bound is within that distance. The keys are float32, and not negative, so their bits sort.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.bounding import SCRATCH_LINES, row_at, rows_at, scale_and_length
from nearkin.kernels.compiling import helper, kernel
from nearkin.kernels.emitting import I32, Memory, Value, emitted, loop, repeat
from nearkin.kernels.measuring import admitter, blank, measurer
from nearkin.kernels.shortlist import TINY_KEY, bound_on_rank

_RUN = 64  # keys whose comparisons make one word
TAKEN = 2**31 - 256  # above every float, with room for arithmetic
_ANY = TAKEN - 1
_FACTOR, _FLOOR, _EXPONENT, _ERROR, _ERROR_PER_LENGTH, _POWER, _GRAIN = range(7)


def sifting_rule(
    span: tuple[float, float, float], error: float, error_per_length: float, power: float, grain: float
) -> np.ndarray:
    """What turns a distance into the highest bound that its row can have. `search/geometry.py` explains the parts."""
    factor, floor, exponent = span
    return np.array([factor, floor + 1e-300, exponent, error, error_per_length, power, grain])


def line_length(rows: int) -> int:
    """Whole runs, and a cache line more, which keeps the lines from evicting each other."""
    return -(-rows // _RUN) * _RUN + 16


@emitted(types.int64)
def _coarsen(line: Memory, count: Value, coarse: Memory) -> Value:
    """Pad the line to whole runs, and return its new size. Each run's least keys, lane by lane, go in `coarse`."""
    size, taken = (count + (_RUN - 1)) & -_RUN, count.constant(TAKEN, I32, _RUN)
    lanes, last = count.constant(list(range(_RUN)), I32, _RUN), size - _RUN
    line.store(last, (lanes < count - last).choose(line.load(last, _RUN), taken))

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

        def write_four(mask: Value, place: Value) -> list[Value]:
            for ahead in range(4):  # writing a few too many is cheaper than a branch on each
                positions.store(place + ahead, start + mask.trailing_zeros())
                mask &= mask - 1
            return [mask, place + 4]

        repeat([mask, count], lambda mask, _: mask.differs(0), write_four)
        return [at + 1, count + mask.apply("ctpop")]

    zero = size.like(0)
    [noted] = loop(0, size, _RUN, [zero], note)
    return repeat([zero, zero], lambda at, count: (at < noted) & (count <= most), unpack)[1]


@helper(inline=True)
def _highest_key(distance: float, scale: float, length: float, rule: np.ndarray) -> int:
    """The highest bound that a row at this distance can have, from a query of this length."""
    span, power = distance * rule[_FACTOR] + rule[_FLOOR], rule[_POWER]
    span = span if rule[_EXPONENT] == 1 else math.sqrt(span)
    farthest = span * scale * (1 + rule[_ERROR]) + length * rule[_ERROR_PER_LENGTH]
    key = farthest * farthest if power == 2 else farthest if power == 1 else farthest**power
    return np.float32(key * (1 + 2.0**-22) + TINY_KEY).view(np.int32) if key < 2.0**100 else _ANY


@cache
def sifter(name: str, weighted: bool) -> Any:
    return sifter_with(measurer(name, weighted), f"{name}_{weighted}")


def sifter_with(measure: Any, variant: str) -> Any:
    admit = admitter(measure)

    @kernel(variant=variant)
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
        bench: np.ndarray,
        distances: np.ndarray,
        rows: np.ndarray,
    ) -> int:
        """Add the members from `first` to `last` to the answers from `start` to `stop`, which may be `fresh`.

        The queries' lines of keys follow the scratch lines. With no `rule` there are none, and it measures every row.
        It returns how many pairs it measured.
        """
        k, count, measured = rows.shape[1], last - first, 0
        found, coarse, spare = keys, keys[stride:], keys[2 * stride :]
        for at in range(0 if len(rule) else count):
            found[at] = row_at(members, first + at)
        for query in range(start, stop):
            line, kept, kept_rows = keys[(query - start + SCRATCH_LINES) * stride :], distances[query], rows[query]
            radius, rank, done, size, passed = radii[query], k + 1 + k // 32, -1, 0, count
            if fresh:
                blank(kept, kept_rows)
            elif kept[-1] == 0 and kept_rows[-1] < first:  # a later row loses a tie
                continue
            if len(rule):
                size = _coarsen(line, count, coarse)
            while done < _ANY:
                top, most = _ANY, count
                if len(rule):
                    scale, length = scale_and_length(line, stride)
                    top = later_top = _highest_key(min(radius, kept[-1]), scale, length, rule)
                    if top <= done:
                        break
                    if rule[_GRAIN] or kept[-1] == 0:
                        nearer = kept[-1] - 0.9 * rule[_GRAIN]
                        later_top = _highest_key(nearer, scale, length, rule) if nearer > 0 else -1
                    most = rank + rank // 4 + 8
                    crowded, narrowed = top == _ANY and count > most, False
                    while True:
                        if crowded:
                            source, extent = (coarse, size // 8) if size >= 32 * rank and done < 0 else (line, size)
                            groups = _group_minima(source, extent, 3 * rank, spare)
                            top = min(top, bound_on_rank(spare, 0, groups, rank, 1 + rank // 16))
                            most, narrowed = 2 * rank + 16, True  # more are ties, which the earliest rows will win
                        ties = members, first, kept_rows[-1], min(top, later_top)
                        passed = _positions_within(line, coarse, size, top, most, *ties, spare, found)
                        crowded = passed > most and not narrowed
                        if not crowded:
                            break
                    for at in range(passed):
                        line[np.uint32(found[at])], found[at] = TAKEN, row_at(members, first + found[at])
                if passed:
                    admit(data, found[:passed], queries, query, radius, weights, number, bench, kept, kept_rows)
                done, rank, measured = top if passed <= most else done, 2 * rank, measured + passed
        return measured

    return sift
