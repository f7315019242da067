"""Exact search among sparse rows: a float32 screen through the inverted index, then the metric's own formula.

Each metric but Jaccard and Chebyshev rises with D = A + B - O. A and B, the sizes, sum a term over the query's and the
row's own entries. O, the overlap, sums over the columns that they share, so the inverted index can find it.

The margin. With m entries in the query and u = 2^-24, O is a sum of at most m terms, each within 3u of its true value,
whose magnitudes total at most A + B. Rounding A, B and the steps that combine them adds 6u(A + B). So with
e = (m + 16) 2u, which leaves a factor of two for second-order terms, (1 - e)(A + B) - O <= D. Jaccard's ratio is at
most 1, and its denominator at least half of A + B, so it errs by less than 2e. A floor covers underflow. A size of NaN,
given wherever a term might overflow, sends a row or a query straight to the formula.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.bounding import end_line
from nearkin.kernels.compiling import helper, kernel
from nearkin.kernels.distances import Pairs, formula_named, of_one_pair
from nearkin.kernels.emitting import Memory, Value, emitted, list_bits, loop
from nearkin.kernels.selection import precedes
from nearkin.kernels.sifting import TAKEN, sifter_with
from nearkin.kernels.sparse import Lists, add_overlaps, add_products, bits_of, zero
from nearkin.kernels.teams import claimed, disband, muster, seat_of

SQUARES, ANGLES, SETS, POWERS, MISMATCHES, WIDEST = range(6)

# The kind and p; and a factor and a power that turn a distance into D.
Units = tuple[int, float, float, float]
# Rows or queries: their entries in float64, their largest weighted entries, and their sizes.
Side = tuple[Lists, np.ndarray, np.ndarray]
# For the rows: the postings, their values in float64 and each list's weight, and the common columns in full.
Inverted = tuple[Lists, np.ndarray, np.ndarray, np.ndarray]
# For the queries: their entries by posting list in float64, and those in rare and in common columns in float32.
Probes = tuple[Lists, Lists, Lists]
# Lines of zeros to write pairs on; where each lane ends, the query whose shared columns are counted, and the rows that
# wait to be measured; and those counts.
Scratch = tuple[np.ndarray, np.ndarray, np.ndarray]

LANES = 8
# In full, the lines hold some rows, the query, marks on the groups of columns that they use, and a list of those.
ROWS_IN_FULL, MARKS, OWN_MARKS, GROUPS, LINES = range(4, 9)
_FLOOR = 2.0**-90
_LONGEST_SCREENED = 1 << 20


@helper
def _align(
    queries: Lists, query: int, rows: Lists, row: int, weights: np.ndarray, pair: np.ndarray, ends: np.ndarray
) -> int:
    """Write the entries of both, and their weights, side by side into the zeros of `pair`. Returns the width used.

    Each column keeps its place among the formulas' eight running totals, so they give the same bits as for dense rows.
    """
    (our_offsets, our_columns, ours), (their_offsets, their_columns, theirs) = queries, rows
    i, i_end, j, j_end = our_offsets[query], our_offsets[query + 1], their_offsets[row], their_offsets[row + 1]
    beyond, whole, width = np.uint32(0xFFFFFFFF), len(weights) & -LANES, np.int64(0)
    zero(ends, LANES)
    while i < i_end or j < j_end:
        our_column, our_value = (our_columns[i], ours[i]) if i < i_end else (beyond, 0.0)
        their_column, their_value = (their_columns[j], theirs[j]) if j < j_end else (beyond, 0.0)
        column, place = min(our_column, their_column), width
        if column < whole:
            lane = column & (LANES - 1)
            place = ends[lane] + lane
            ends[lane] += LANES
            width = max(width, ends[lane])
        else:
            width += 1
        # A branch here would be mispredicted half the time.
        pair[0, place], pair[1, place] = our_value * (our_column == column), their_value * (their_column == column)
        pair[2, place] = weights[column]
        i, j = i + np.uint64(our_column == column), j + np.uint64(their_column == column)
    return width


@helper(relaxed=True)
def _set_common_products(common: Lists, query: int, columns: np.ndarray, totals: np.ndarray) -> None:
    """Columns that many rows hold are quicker in full, four to a pass, than through their lists."""
    offsets, places, values = common
    zero(totals, len(totals))
    last, nothing = np.int64(offsets[query + 1]) - 1, np.float32(0)
    for at in range(np.int64(offsets[query]), last + 1, 4):
        a, b = columns[places[at]], columns[places[min(at + 1, last)]]
        c, d = columns[places[min(at + 2, last)]], columns[places[min(at + 3, last)]]
        w, x = values[at], values[at + 1] if at + 1 <= last else nothing
        y, z = values[at + 2] if at + 2 <= last else nothing, values[at + 3] if at + 3 <= last else nothing
        for row in range(np.uint64(len(totals))):
            totals[row] += w * a[row] + x * b[row] + y * c[row] + z * d[row]


@helper
def _add_savings(units: Units, probes: Probes, query: int, inverted: Inverted, totals: np.ndarray) -> None:
    """For each shared column, how much smaller its term is than the two entries' terms apart, if at all."""
    (kind, p, _, _), ((offsets, members, _), exact, weights, _) = units, inverted
    for at in range(probes[0][0][query], probes[0][0][query + 1]):
        column, x = probes[0][1][at], probes[0][2][at]
        alone = abs(x) ** p
        for posting in range(offsets[column], offsets[column + 1]):
            y = exact[posting]
            if kind == MISMATCHES:
                saving = 1.0 + (x == y)
            elif p == 1:
                saving = alone + abs(y) - abs(x - y)
            else:
                saving = max(alone + abs(y) ** p - abs(x - y) ** p, 0.0)
            totals[members[posting]] += np.float32(weights[column] * saving)


@helper(inline=True)
def _key(bound: float, barred: bool) -> int:
    bound = np.float32(bound - np.float32(_FLOOR))
    return np.int32(TAKEN if barred else bits_of(bound if bound > 0 else np.float32(0)))


@helper(inline=True)
def _margin(queries: Side, query: int) -> float:
    count = np.int64(queries[0][0][query + 1] - queries[0][0][query])
    return (count + 16) * 2.0**-23 if count < _LONGEST_SCREENED else np.nan


@helper
def _bound_rows(
    units: Units, queries: Side, probes: Probes, query: int, rows: Side, inverted: Inverted, barred: np.ndarray,
    keys: np.ndarray,
) -> None:  # fmt: skip
    """Fill `keys` with a lower bound on each row's D."""
    kind, size, sizes, overlaps = units[0], queries[2][query], rows[2], keys.view(np.float32)
    _set_common_products(probes[2], query, inverted[3], overlaps)
    if kind in (SQUARES, ANGLES, SETS):
        add_products(probes[1], query, inverted[0], overlaps)
    elif kind != WIDEST:
        _add_savings(units, probes, query, inverted, overlaps)
    if kind == SETS:
        most = np.float32(1 - 2 * _margin(queries, query))
        for row in range(np.uint64(len(keys))):
            overlap = np.int32(keys[row]).view(np.float32)
            keys[row] = _key(most - overlap / (size + sizes[row] - overlap), barred[row])
    else:
        share = np.float32(0 if kind == WIDEST else 1 - _margin(queries, query))
        for row in range(np.uint64(len(keys))):
            keys[row] = _key(share * (size + sizes[row]) - np.int32(keys[row]).view(np.float32), barred[row])


@helper
def _distance_apart(kind: int, largest: float, other_largest: float) -> float:
    """What the formula is bound to give for two rows that share no column."""
    widest = max(largest, other_largest)
    return widest if kind == WIDEST else np.float64(kind == ANGLES or widest > 0)


@helper(inline=True)
def _scatter(lists: Lists, line: int, dense: np.ndarray, marks: np.ndarray) -> None:
    for at in range(lists[0][line], lists[0][line + 1]):
        dense[lists[1][at]], marks[lists[1][at] >> np.uint32(3)] = lists[2][at], 1


@helper(inline=True)
def _wipe(lists: Lists, line: int, dense: np.ndarray) -> None:
    for at in range(lists[0][line], lists[0][line + 1]):
        dense[lists[1][at]] = 0


def _measure_in_full(name: str, weighted: bool) -> Any:
    @emitted(types.void)
    def measure(
        lines: Memory,
        marks: Memory,
        own_marks: Memory,
        groups: Memory,
        weights: Memory,
        number: Value,
        into: Memory,
        at: Value,
    ) -> None:
        """Over the groups of eight columns that the rows or the query have marked. It clears the rows' marks."""
        count = weights.size >> 3

        def list_marked(first: Value, listed: Value) -> list[Value]:
            marked = marks.load(first, 64) | own_marks.load(first, 64)
            marks.store(first, marked.like(0))
            inside = (count - first < 64).choose((count.like(1) << (count - first & 63)) - 1, -1)
            return [list_bits(marked.differs(0).bits() & inside, first, groups, listed)]

        query = lines.line(ROWS_IN_FULL)
        query.size, [groups.size] = weights.size, loop(0, count, 64, [count.like(0)], list_marked)
        pairs = Pairs(query, [lines.line(row) for row in range(ROWS_IN_FULL)], weights, weighted, groups)
        into.store(at, formula_named(name)(pairs, number))

    return measure


@cache
def sparse_nearest(name: str, weighted: bool, in_full: bool) -> Any:
    """The kernel that answers the queries from `start` to `stop`, as an engine does.

    To measure a pair, it aligns their entries or, where the columns are few enough, writes them out `in_full`.
    """
    of_aligned, of_four = of_one_pair(name), _measure_in_full(name, weighted)
    variant = f"{name}_{weighted}_{in_full}"

    @helper(variant=variant)
    def measure(
        stored: tuple[int, Side, Lists], candidates: np.ndarray, at: int, asking: tuple[Side, Lists, Scratch],
        query: int, weights: np.ndarray, number: float, worst: float, worst_row: int, size: int, room: int,
        keys: np.ndarray, found: np.ndarray,
    ) -> tuple[int, int]:  # fmt: skip
        """As `measurer`'s, for sparse rows."""
        (kind, rows, postings), (queries, listed, (lines, ends, shared)) = stored, asking
        # Rows that share nothing with the query may all be tied, and then need no formula.
        if ends[LANES] != query and (kind == WIDEST or (kind in (ANGLES, SETS) and 1 <= worst < np.inf)):
            zero(shared, len(shared))
            add_overlaps(listed, query, postings, shared)
            ends[LANES] = query
        while at < len(candidates) and size < room:
            waiting = 0
            while at < len(candidates) and size < room and waiting < (ROWS_IN_FULL if in_full else 1):
                row, at = np.uint32(candidates[at]), at + 1
                if ends[LANES] == query and not shared[row]:
                    keys[size], found[size] = _distance_apart(kind, queries[1][query], rows[1][row]), row
                    size += precedes(keys[size], row, worst, worst_row)
                else:
                    ends[LANES + 1 + waiting], waiting = row, waiting + 1
            if in_full and waiting:
                marks, own_marks = lines[MARKS].view(np.uint8), lines[OWN_MARKS].view(np.uint8)
                for line in range(waiting):
                    _scatter(rows[0], ends[LANES + 1 + line], lines[line], marks)
                of_four(lines, marks, own_marks, lines[GROUPS].view(np.int32), weights, number, keys, size)
                for line in range(waiting):
                    _wipe(rows[0], ends[LANES + 1 + line], lines[line])
            if not in_full and waiting:
                width = _align(queries[0], query, rows[0], ends[LANES + 1], weights[0], lines, ends)
                keys[size] = of_aligned(lines[0, :width], lines[1, :width], lines[2:], number)
                zero(lines[0], width)
                zero(lines[1], width)
            first = size
            for line in range(waiting):
                keys[size], found[size] = keys[first + line], ends[LANES + 1 + line]
                size += precedes(keys[size], found[size], worst, worst_row)
        return at, size

    sift = helper(sifter_with(measure), variant=f"sparse_{variant}")

    @kernel(variant=variant)
    def search(
        units: Units, weights: np.ndarray, number: float, rule: np.ndarray, queries: Side, probes: Probes, start: int,
        stop: int, radii: np.ndarray, rows: Side, inverted: Inverted, barred: np.ndarray, scratches: Scratch,
        all_keys: np.ndarray, desks: np.ndarray, distances: np.ndarray, found: np.ndarray, crew: int,
    ) -> int:  # fmt: skip
        """The scratch, keys and desks have a line for each seat."""
        team, count = muster(crew), len(barred)
        seat = seat_of(team)
        keys, scratch = all_keys[seat], (scratches[0][seat], scratches[1][seat], scratches[2][seat])
        stored, asking = (units[0], rows, inverted[0]), (queries, probes[0], scratch)
        for task in claimed(team, stop - start):
            query = start + task
            _bound_rows(units, queries, probes, query, rows, inverted, barred, keys[:count])
            end_line(keys, len(keys), units[2] * (1 + _margin(queries, query)) ** (1 / units[3]), 0.0)
            if in_full:
                _scatter(queries[0], query, scratch[0][ROWS_IN_FULL], scratch[0][OWN_MARKS].view(np.uint8))
            sift(
                stored, keys[:0], 0, count, True, asking, query, query + 1, radii,
                weights, number, rule, keys, len(keys), 0, desks[seat], distances, found,
            )  # fmt: skip
            if in_full:
                _wipe(queries[0], query, scratch[0][ROWS_IN_FULL])
                zero(scratch[0][OWN_MARKS], weights.shape[1] // 64 + 1)
        return disband(crew, team, 0)

    return search
