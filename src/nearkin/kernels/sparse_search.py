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

from nearkin.kernels.compiling import helper, kernel
from nearkin.kernels.distances import of_one_pair
from nearkin.kernels.measuring import NO_ROW
from nearkin.kernels.selection import offer, sort_heap
from nearkin.kernels.sparse import INFINITY_BITS, Lists, add_overlaps, add_products, bits_of, keep_largest, zero

SQUARES, ANGLES, SETS, POWERS, MISMATCHES, WIDEST = range(6)

# The kind and p; and a factor and a power that turn a distance into D.
Screen = tuple[int, float, float, float]
# Rows or queries: their entries (with one spare value at the end), their largest weighted entries, and their sizes.
Side = tuple[Lists, np.ndarray, np.ndarray]
# For the rows: the postings, their values in float64 and each list's weight, and the common columns in full.
Inverted = tuple[Lists, np.ndarray, np.ndarray, np.ndarray]
# For the queries: their entries by posting list in float64, and those in rare and in common columns in float32.
Probes = tuple[Lists, Lists, Lists]

LANES = 8
_FLOOR = 2.0**-90
_LEAST_DISTANCE = 1e-300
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
        our_column, their_column = our_columns[i] if i < i_end else beyond, their_columns[j] if j < j_end else beyond
        column, place = min(our_column, their_column), width
        if column < whole:
            lane = column & (LANES - 1)
            place = ends[lane] + lane
            ends[lane] += LANES
            width = max(width, ends[lane])
        else:
            width += 1
        # A branch here would be mispredicted half the time.
        pair[0, place], pair[1, place] = ours[i] * (our_column == column), theirs[j] * (their_column == column)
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
def _add_savings(screen: Screen, probes: Probes, query: int, inverted: Inverted, totals: np.ndarray) -> None:
    """For each shared column, how much smaller its term is than the two entries' terms apart, if at all."""
    (kind, p, _, _), ((offsets, members, _), exact, weights, _) = screen, inverted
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
def _closeness(bound: float) -> int:
    """A lower bound, turned exactly into the bits of a positive float that is larger for nearer rows."""
    return np.int32(max(INFINITY_BITS - 1 - bits_of(bound if bound > 0 else np.float32(0)), 1))


@helper(inline=True)
def _margin(queries: Side, query: int) -> float:
    count = np.int64(queries[0][0][query + 1] - queries[0][0][query])
    return (count + 16) * 2.0**-23 if count < _LONGEST_SCREENED else np.nan


@helper
def _score_rows(
    screen: Screen, queries: Side, probes: Probes, query: int, rows: Side, inverted: Inverted, allowed: np.ndarray,
    scores: np.ndarray,
) -> None:  # fmt: skip
    """Fill `scores` with each row's closeness, or with 0 where `allowed`, a mask of all bits or none, says so."""
    kind, size, sizes, bits = screen[0], queries[2][query], rows[2], scores.view(np.int32)
    _set_common_products(probes[2], query, inverted[3], scores)
    if kind in (SQUARES, ANGLES, SETS):
        add_products(probes[1], query, inverted[0], scores)
    elif kind != WIDEST:
        _add_savings(screen, probes, query, inverted, scores)
    if kind == SETS:
        most = np.float32(1 - 2 * _margin(queries, query))
        for row in range(np.uint64(len(bits))):
            overlap = np.int32(bits[row]).view(np.float32)
            bits[row] = _closeness(most - overlap / (size + sizes[row] - overlap)) & allowed[row]
    else:
        share = np.float32(0 if kind == WIDEST else 1 - _margin(queries, query))
        for row in range(np.uint64(len(bits))):
            bits[row] = _closeness(share * (size + sizes[row]) - np.int32(bits[row]).view(np.float32)) & allowed[row]


@helper
def _least_closeness(screen: Screen, queries: Side, query: int, reach: float) -> int:
    """The closeness that every row within this distance is sure to have."""
    limit = ((reach + _LEAST_DISTANCE) * screen[2]) ** screen[3] * (1 + _margin(queries, query)) + _FLOOR
    return _closeness(np.float32(limit)) if limit == limit else np.int32(1)


@helper
def _distance_apart(kind: int, largest: float, other_largest: float) -> float:
    """What the formula is bound to give for two rows that share no column."""
    widest = max(largest, other_largest)
    return widest if kind == WIDEST else np.float64(kind == ANGLES or widest > 0)


@helper
def _passing(scores: np.ndarray, lanes: np.ndarray, least: int, rows: np.ndarray) -> int:
    """List the rows that are at least this close, looking only in the lanes that hold one. Returns how many."""
    count = 0
    for lane in range(len(lanes)):
        for row in range(lane, len(scores) if lanes[lane] >= least else 0, len(lanes)):
            rows[count] = row
            count += bits_of(scores[row]) >= least
    return count


@cache
def sparse_nearest(name: str) -> Any:
    """The kernel that answers the queries from `first` on, as an engine does."""
    formula = of_one_pair(name)

    @kernel(variant=name)
    def search(
        screen: Screen, weights: np.ndarray, number: float, queries: Side, probes: Probes, first: int,
        radii: np.ndarray, rows: Side, inverted: Inverted, allowed: np.ndarray, every_row: np.ndarray,
        scratch: np.ndarray, lanes: np.ndarray, pair: np.ndarray, ends: np.ndarray, candidates: np.ndarray,
        distances: np.ndarray, found: np.ndarray,
    ) -> None:  # fmt: skip
        kind, scores, shared, k = screen[0], scratch[0], scratch[1], distances.shape[1]
        pair_weights = pair[2:]
        for line in range(len(distances)):
            query, keys, kept, size = first + line, distances[line], found[line], np.int64(0)
            _score_rows(screen, queries, probes, query, rows, inverted, allowed, scores)
            reach, counted = radii[query], False
            least = _least_closeness(screen, queries, query, reach)
            # The k most promising rows go first, which brings the reach close to its final value.
            count = keep_largest(scores, every_row, len(scores), lanes, keys, candidates)
            for promising in (True, False):
                if not promising:
                    count = _passing(scores, lanes, least, candidates)
                    # Rows that share nothing with the query may all be tied, and then need no formula.
                    counted = count > 0 and (kind == WIDEST or (kind in (ANGLES, SETS) and reach >= 1))
                if counted:
                    zero(shared, len(shared))
                    add_overlaps(probes[0], query, inverted[0], shared)
                for row in candidates[:count]:
                    if bits_of(scores[row]) < least:
                        continue
                    if counted and not shared[row]:
                        distance = _distance_apart(kind, queries[1][query], rows[1][row])
                    else:
                        width = _align(queries[0], query, rows[0], row, weights, pair, ends)
                        distance = formula(pair[0, :width], pair[1, :width], pair_weights, number)
                        zero(pair[0], width)
                        zero(pair[1], width)
                    scores[row] = 0
                    if distance <= reach:
                        size = offer(keys, kept, size, distance, row)
                        if size == k and keys[0] < reach:
                            reach, least = keys[0], _least_closeness(screen, queries, query, keys[0])
            sort_heap(keys, kept, size)
            for place in range(size, k):
                keys[place], kept[place] = np.inf, NO_ROW

    return search
