"""The tree's kernels.

Points are stored column by column, in an order made by splitting at exact ranks, so the shape is implicit: leaf j is
points 32j to 32j + 31, and a node's children are the eight nodes from 8j on the level below. A node stores its
children's bounding boxes side by side, and one pass of vector instructions measures all eight. The boxes are computed
from the points, so a search is right whatever the order; the order only makes it fast.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.compiling import helper, kernel
from nearkin.kernels.emitting import F32, I32, I64, Memory, Value, emitted, loop, lowest_bit
from nearkin.kernels.norms import NORMS
from nearkin.kernels.shortlist import Shortlists, set_limit, tighten

LEAF, FAN = 32, 8
STACK = 128  # seven waiting children on each level of any tree that fits in memory
_WHOLE_LEAF = 2**LEAF - 1
_BOUNDS = types.UniTuple(types.float32, 2)


class Nodes(NamedTuple):
    points: np.ndarray  # (columns, places)
    rows: np.ndarray  # -1 where a place holds no row
    boxes: np.ndarray  # (nodes, columns, low and high, FAN), the root first; NaN where there is no child
    children: np.ndarray  # each node's first child: a node's number, or the number of nodes plus a leaf's


@emitted(_BOUNDS)
def _extent(values: Memory, start: Value, stop: Value, step: Value) -> tuple[Value, Value]:
    """The least and greatest among the eight values at each step."""
    first = values.load(start, 8)
    low, high = loop(
        start,
        stop,
        step,
        [first, first],
        lambda at, low, high: [values.load(at, 8).min(low), values.load(at, 8).max(high)],
    )
    return low.fold(Value.min), high.fold(Value.max)


@emitted(types.Tuple([types.int64, types.float32, types.float32]))
def _count_up_to(values: Memory, start: Value, stop: Value, cut: Value) -> tuple[Value, ...]:
    """How many values are at most `cut`, the greatest of those, and the least of the others."""

    def count(at: Value, counts: Value, below: Value, above: Value) -> list[Value]:
        some = values.load(at, 16)
        low = some <= cut
        return [
            counts + low.to(I32),
            low.choose(some, -np.inf).max(below),
            low.choose(some.like(np.inf), some).min(above),
        ]

    empty = [cut.constant(0, I32, 16), cut.constant(-np.inf, F32, 16), cut.constant(np.inf, F32, 16)]
    counts, below, above = loop(start, stop, 16, empty, count)
    return counts.fold().to(I64), below.fold(Value.max), above.fold(Value.min)


@helper
def _value_of_rank(values: np.ndarray, start: int, stop: int, rank: int) -> float:
    """A value with at most `rank` values below it, and at least that many at or below it."""
    low, high = _extent(values, start, stop, 8)
    under, over, stalls = 0, stop - start, 0  # how many lie below `low`, and up to `high`
    while low < high:
        share = (rank - under) / (over - under)
        if stalls > 1:  # a heavy tail defeats interpolation, so take a value from the data
            at = start + (stalls * 7919) % (stop - start)
            while not low <= values[at] < high:
                at = at + 1 if at + 1 < stop else start
            cut = values[at]
        else:
            cut = np.float32(low + (high - np.float64(low)) * share)
        count, below, above = _count_up_to(values, start, stop, cut if cut < high else low)
        before = over - under
        if count == rank:
            return np.float32(below + (above - below) / 2)
        if count < rank:
            low, under = above, count
        else:
            high, over = below, count
        stalls = stalls + 1 if 4 * (over - under) > 3 * before and before > 16 else 0
    return low


@helper
def _split(points: np.ndarray, rows: np.ndarray, start: int, middle: int, stop: int, strayed: np.ndarray) -> None:
    """Move the points that are lowest in the widest column before `middle`."""
    widest, most = 0, -1.0
    for column in range(len(points)):
        low, high = _extent(points[column], start, stop, max(8, (stop - start) // 128 * 8))
        if high - low > most:
            widest, most = column, high - low
    values = points[widest]
    cut = _value_of_rank(values, start, stop, middle - start)
    left, right = np.uint64(start), np.uint64(middle)
    for at in range(np.uint64(start), np.uint64(middle)):
        strayed[left] = at
        left += np.uint64(values[at] > cut)
    for at in range(np.uint64(middle), np.uint64(stop)):
        strayed[right] = at
        right += np.uint64(values[at] < cut)
    too_high, too_low = np.int64(left) - start, np.int64(right) - middle
    swaps = max(too_high, too_low)
    tie, found = (start, start + too_high) if too_high < too_low else (middle, middle + too_low)
    for _ in range(abs(too_high - too_low)):  # points at the cut make up the difference
        while values[tie] != cut:
            tie += 1
        strayed[found] = tie
        tie, found = tie + 1, found + 1
    lefts, rights = strayed[start:], strayed[middle:]
    for column in range(len(points)):
        values = points[column]
        for swap in range(swaps):
            values[lefts[swap]], values[rights[swap]] = values[rights[swap]], values[lefts[swap]]
    for swap in range(swaps):
        rows[lefts[swap]], rows[rights[swap]] = rows[rights[swap]], rows[lefts[swap]]


@kernel(variant="any")
def arrange(
    nodes: Nodes,
    start: int,
    stop: int,
    whole: bool,
    finest: int,
    strayed: np.ndarray,
    stack: np.ndarray,
    leaves: np.ndarray,
) -> int:
    """Split the leaves from `start` to `stop` once and return where, or split them wholly and record their boxes.

    Runs of at most `finest` leaves stay in the order that they have.
    """
    waiting = 0
    while True:
        if stop - start == 1:
            for column in range(len(nodes.points)):
                low, high = _extent(nodes.points[column], start * LEAF, stop * LEAF, 8)
                leaves[start // FAN, column, 0, start % FAN], leaves[start // FAN, column, 1, start % FAN] = low, high
            if not waiting:
                return stop
            waiting -= 1
            start, stop = stop, stack[waiting]
            continue
        child = 1
        while child * FAN < stop - start:
            child *= FAN
        middle = start + (stop - start + child) // (2 * child) * child
        if stop - start > finest:
            _split(nodes.points, nodes.rows, start * LEAF, middle * LEAF, stop * LEAF, strayed)
        if not whole:
            return middle
        stack[waiting], waiting, stop = stop, waiting + 1, middle


@emitted(types.boolean)
def _list_leaf(
    rows: Memory, leaf: Value, keys: Memory, lower: Memory, guesses: Memory, listed: Memory, at: Value
) -> Value:
    """List a whole leaf at once, as a query does with its first. It counts only if every place holds a row."""
    own = rows.load(leaf * LEAF, LEAF)
    lower.store(at, keys.load(0, LEAF))
    guesses.store(at, keys.load(0, LEAF))
    listed.store(at, own)
    return (own < 0).any() ^ 1


@cache
def searcher(norm: str) -> Any:
    add = NORMS[norm]

    @emitted(types.UniTuple(types.int64, 2))
    def measure_boxes(boxes: Memory, node: Value, query: Memory, power: Value, limit: Value, keys: Memory) -> Any:
        """A bit for each child within the limit, and the nearest child."""
        first = node * query.size * (2 * FAN)

        def add_column(column: Value, total: Value) -> list[Value]:
            low, high = (boxes.load(first + column * (2 * FAN) + side * FAN, FAN) for side in (0, 1))
            own = low.like(query.load(column))
            return [add(total, (low - own).max(own - high).max(0), power.to(F32))]

        [total] = loop(0, query.size, 1, [node.constant(0.0, F32, FAN)], add_column)
        present = boxes.load(first, FAN).equals(boxes.load(first, FAN))
        total = present.choose(total, np.inf)
        keys.store(0, total)
        nearest = total.equals(total.fold(Value.min)).bits()
        return (present & (total <= limit)).bits(), nearest.trailing_zeros()

    @emitted(types.int64)
    def measure_leaf(points: Memory, leaf: Value, query: Memory, power: Value, limit: Value, keys: Memory) -> Value:
        def add_column(column: Value, total: Value) -> list[Value]:
            return [
                add(total, points.load(column * points.size + leaf * LEAF, LEAF) - query.load(column), power.to(F32))
            ]

        [total] = loop(0, query.size, 1, [leaf.constant(0.0, F32, LEAF)], add_column)
        keys.store(0, total)
        return (total <= limit).bits()

    @kernel(variant=norm)
    def search(
        nodes: Nodes,
        queries: np.ndarray,
        allowed: np.ndarray,
        lists: Shortlists,
        homes: np.ndarray,
        keys: np.ndarray,
        waiting: np.ndarray,
        waiting_keys: np.ndarray,
    ) -> int:
        """Fill the lists, one after another, and return the number of nodes visited.

        Given room in `homes`, it only notes the first leaf that each query reaches.
        """
        node_count, power, filled, visits = len(nodes.children), lists.power, 0, 0
        for query in range(len(queries)):
            point, node = queries[query], 0
            if len(homes):
                while node < node_count:
                    node = nodes.children[node] + measure_boxes(nodes.boxes, node, point, power, power, keys)[1]
                homes[query] = node - node_count
                continue
            state = lists.states[query]
            state.start = filled
            set_limit(state, power, lists.error)
            limit, top, settled = np.float32(state.limit), np.uint64(0), 0
            while node >= 0:
                visits += 1
                if node < node_count:
                    near, nearest = measure_boxes(nodes.boxes, node, point, power, limit, keys)
                    first = nodes.children[np.uint64(node)]
                    node = first + nearest if near else -1
                    near &= ~(1 << nearest)
                    while near:
                        child = lowest_bit(near)
                        near &= near - 1
                        waiting[top], waiting_keys[top] = first + child, keys[np.uint64(child)]
                        top += np.uint64(1)
                else:
                    leaf, node = node - node_count, -1
                    near = measure_leaf(nodes.points, leaf, point, power, limit, keys)
                    at = np.uint64(filled + state.size)
                    if (
                        near == _WHOLE_LEAF
                        and len(allowed) == 0
                        and _list_leaf(nodes.rows, leaf, keys, lists.lower, lists.guesses, lists.rows, at)
                    ):
                        near, at = 0, at + np.uint64(LEAF)
                    while near:
                        lane = lowest_bit(near)
                        near &= near - 1
                        row, key = nodes.rows[np.uint64(leaf * LEAF + lane)], keys[np.uint64(lane)]
                        lists.lower[at], lists.guesses[at], lists.rows[at] = key, np.float32(key).view(np.int32), row
                        at += np.uint64(row >= 0 and (len(allowed) == 0 or allowed[row]))
                    state.size = np.int64(at) - filled
                    if state.size >= state.trigger:
                        tighten(lists, query, lists.rank, 2 + lists.rank // 8)
                        limit, settled = np.float32(state.limit), state.size
                while node < 0 and top:
                    top -= np.uint64(1)
                    if waiting_keys[top] <= limit:
                        node = waiting[top]
            if state.size > settled:
                tighten(lists, query, lists.rank, 2 + lists.rank // 8)
            filled += state.size
        return visits

    return search
