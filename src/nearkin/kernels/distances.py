"""The reported distances: one formula per metric, in float64, from the original values, in a fixed order.

A formula takes the `Pairs` of one query and a few rows, and one more number. It gives a distance in each row's lane.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.emitting import F64, I8, I16, I32, I64, Memory, Value, emitted, joined, loop, where_needed
from nearkin.kernels.globe import cosine_of_latitude, sine
from nearkin.kernels.instructions import dot_shorts, has_wide_vectors

MOST_AXES_AT_ONCE = 16
FEW_TO_WHITEN = 16  # columns, up to which only gaps are whitened. It decides a distance's last bits
BYTE_FORMULAS = frozenset({"euclidean", "sqeuclidean", "manhattan", "cosine", "hamming", "jaccard"})
BYTE_COLUMNS = range(5, 1 << 14)  # where they pay, and sums of squares fit in 31 bits
_LANES = 8
SMALLEST_SAFE_SUM = 1e-280


def both_bytes(stored: np.dtype, asked: np.dtype) -> bool:
    """Then a formula that takes bytes is given the queries as they are."""
    return stored == np.uint8 and asked.char in "B?"


class Pairs(NamedTuple):
    """The first line of `weights` holds the column weights. Where they are all 1, it is quicker not to read them."""

    query: Memory
    rows: list[Memory]
    weights: Memory
    weighted: bool = True
    groups: Memory | None = None  # those of eight columns that are not all zeros, where that is known
    of_query: Sequence[Value] = ()  # what `about_query` gives, where that has been found already

    def sums(
        self,
        terms: Callable[..., Any],
        *numbers: Value,
        count: int = 1,
        line: Value | int = 0,
        combine: Callable[[Value, Value], Value] = Value.__add__,
    ) -> Any:
        """Combine terms(x, y, w, *numbers) over the columns. With a `count` above 1, there are so many of each.

        The order is fixed: eight running totals over whole groups of eight columns, folded by halves, then the rest.
        """
        columns, weights = self.query.size, self.weights.line(line)
        whole, zero = columns & -_LANES, columns.constant(0.0, F64, len(self.rows))

        def advance(x: Value, y: Value, w: Value, numbers: Any, totals: Any) -> list[Value]:
            w = w if self.weighted else w.like(1)
            # Only category codes too large for a float64 arrive as int64, and they are only compared.
            found = terms(*(value if value.element == I64 else value.to(F64) for value in (x, y, w)), *numbers)
            return [combine(*pair) for pair in zip(totals, found if count > 1 else [found], strict=True)]

        def add_groups(rows: range) -> list[Value]:
            def add_group(group: Value, *totals: Value) -> list[Value]:
                column = (self.groups.load(group).to(I64) if self.groups else group) * _LANES
                x, w, following = self.query.load(column, _LANES), weights.load(column, _LANES), []
                for at, row in enumerate(rows):
                    own = [number.lane(row) for number in numbers]
                    following += advance(x, self.rows[row].load(column, _LANES), w, own, totals[at * count :][:count])
                return following

            groups = self.groups.size if self.groups else whole >> 3
            return loop(0, groups, 1, [columns.constant(0.0, F64, _LANES)] * (count * len(rows)), add_group)

        def add_all_groups() -> list[Value]:
            every, together = range(len(self.rows)), max(1, 4 // count)  # whose totals fit in registers
            totals = [
                total.fold(combine) for at in every[::together] for total in add_groups(every[at : at + together])
            ]
            return [joined(totals[at::count]) for at in range(count)]

        def add_column(column: Value, *totals: Value) -> list[Value]:
            x, w = (array.load(column).spread(len(self.rows)) for array in (self.query, weights))
            return advance(x, self.cells(column), w, numbers, totals)

        totals = loop(whole, columns, 1, where_needed(whole > 0, [zero] * count, add_all_groups), add_column)
        return totals if count > 1 else totals[0]

    def means(self, total_weight: Value) -> Value:
        """Each row's."""
        return self.sums(lambda _, y, w: w * y) / total_weight

    @property
    def are_bytes(self) -> bool:
        return self.query.element == I8

    def whole_sum(self, factors: Callable[[Value, Value], tuple[Value, Value]]) -> Value:
        """For unweighted bytes, the sum of the product of factors(x, y), which must be 0 for two zeros.

        Whole numbers add up exactly in any order, so this gives the bits of `sums` several times sooner.
        """
        return self._over_bytes(32, lambda x, y: dot_shorts(*factors(x.to(I16), y.to(I16))))

    def whole_count(self, test: Callable[[Value, Value], Value]) -> Value:
        """The same for the number of columns that pass test(x, y)."""
        lanes = 64 if has_wide_vectors() else 32  # LLVM takes a wider mask apart, lane by lane
        return self._over_bytes(lanes, lambda x, y: test(x, y).bits().apply("ctpop"))

    def _over_bytes(self, lanes: int, term: Callable[[Value, Value], Value]) -> Value:
        """For each row, the sum of the terms of its vectors of columns."""

        def terms(read: Callable[[Memory], Value]) -> list[Value]:
            own = read(self.query)
            return [term(own, read(row)) for row in self.rows]

        def add(at: Value, *totals: Value) -> list[Value]:
            return [total + more for total, more in zip(totals, terms(lambda line: line.load(at, lanes)), strict=True)]

        whole = (self.query.size - 1) & -lanes
        totals = loop(0, whole, lanes, terms(lambda line: line.load_bytes(whole, lanes)), add)
        return joined([(total.fold() if total.lanes else total).to(I32) for total in totals]).to(F64)

    def cells(self, column: Value | int) -> Value:
        return joined([row.load(column) for row in self.rows])


def _squares(x: Value, y: Value, w: Value) -> Value:
    return w * (x - y) * (x - y)


def _gaps(x: Value, y: Value, w: Value) -> Value:
    return w * abs(x - y)


def _present_squares(x: Value, y: Value, w: Value) -> tuple[Value, ...]:
    square = (x - y) * (x - y)
    return (square >= 0).choose(w * square, 0), (square >= 0).choose(w, 0)


def _mended(pairs: Pairs, norms: Value, totals: Value, p: Value | None = None, most: float = math.inf) -> Value:
    """The p-norms, found again at another scale where their totals overflow or underflow. It skips missing cells."""
    safe = (totals > SMALLEST_SAFE_SUM) & (totals < most)

    def gaps(x: Value, y: Value, w: Value) -> Value:
        return (w > 0).choose(abs(x - y).max(0), 0)

    def powers(x: Value, y: Value, w: Value, widest: Value) -> Value:
        share = gaps(x, y, w) / widest
        return w * (share * share if p is None else share.apply("pow", p))

    def rescale(widest: Value) -> list[Value]:
        total = pairs.sums(powers, (widest > 0).choose(widest, 1))
        return [widest * (total.apply("sqrt") if p is None else total.apply("pow", p.like(1) / p))]

    def mend() -> list[Value]:
        widest = safe.choose(totals.like(0), pairs.sums(gaps, combine=Value.max))
        return [safe.choose(norms, *where_needed((widest > 0).any(), [widest], lambda: rescale(widest)))]

    return where_needed((safe ^ 1).any(), [norms], mend)[0]


def euclidean(pairs: Pairs, _: Value) -> Value:
    totals = sqeuclidean(pairs, _)
    return totals.apply("sqrt") if pairs.are_bytes else _mended(pairs, totals.apply("sqrt"), totals)


def sqeuclidean(pairs: Pairs, _: Value) -> Value:
    return pairs.whole_sum(lambda x, y: (x - y, x - y)) if pairs.are_bytes else pairs.sums(_squares)


def manhattan(pairs: Pairs, _: Value) -> Value:
    return pairs.whole_sum(lambda x, y: (x.max(y) - x.min(y), x.like(1))) if pairs.are_bytes else pairs.sums(_gaps)


def chebyshev(pairs: Pairs, _: Value) -> Value:
    return pairs.sums(_gaps, combine=Value.max)


def minkowski(pairs: Pairs, p: Value) -> Value:
    def multiplied(x: Value, y: Value, w: Value) -> Value:
        return w * ((x - y) * (x - y) * p.equals(3).choose(abs(x - y), (x - y) * (x - y)))

    is_whole, zero = p.equals(3) | p.equals(4), p.like(0).spread(len(pairs.rows))
    [totals] = where_needed(is_whole, [zero], lambda: [pairs.sums(multiplied)])
    [totals] = where_needed(
        is_whole ^ 1, [totals], lambda: [pairs.sums(lambda x, y, w: w * abs(x - y).apply("pow", p))]
    )
    # A heavy weight would hide that its power has underflowed.
    heaviest = pairs.sums(lambda x, y, w: x.differs(y).choose(w, 0), combine=Value.max).max(1) if pairs.weighted else 1
    return _mended(pairs, totals.apply("pow", p.like(1) / p), totals / heaviest, p)


def _mean_and_squares(alone: Pairs, mean: Value) -> list[Value]:
    if alone.are_bytes:
        return [mean, alone.whole_sum(lambda x, _: (x, x)).lane(0)]
    return [mean, alone.sums(lambda x, _, w: w * (x - mean) * (x - mean)).lane(0)]


def about_query(name: str, alone: Pairs, number: Value) -> list[Value]:
    """The part of a formula that no row enters, and that a loop over the rows need not repeat."""
    match name:
        case "cosine":
            return _mean_and_squares(alone, number.like(0))
        case "correlation":
            return _mean_and_squares(alone, alone.means(number).lane(0))
        case "mahalanobis":
            return [least_apart(alone.query, alone.weights)]
    return []


def _angle(pairs: Pairs, row_means: Value) -> Value:
    """One less the cosine, about the query's mean and each row's."""
    query_mean, aa = pairs.of_query
    if pairs.are_bytes:
        ab, bb = pairs.whole_sum(lambda x, y: (x, y)), pairs.whole_sum(lambda _, y: (y, y))
    else:
        ab, bb = pairs.sums(
            lambda x, y, w, mean: (w * (x - query_mean) * (y - mean), w * (y - mean) * (y - mean)), row_means, count=2
        )
    aa = ab.like(aa)
    distance = ab.like(1) - (ab / (aa.apply("sqrt") * bb.apply("sqrt"))).max(-1).min(1)
    # The square roots could leave a rounding error between a row and its copy.
    distance = (ab.equals(aa) & ab.equals(bb)).choose(ab.like(0), distance)
    return (aa.equals(0) | bb.equals(0)).choose(ab.like(1), distance)


def cosine(pairs: Pairs, number: Value) -> Value:
    """A row of zeros is at distance 1 from everything."""
    return _angle(pairs, number.like(0).spread(len(pairs.rows)))


def correlation(pairs: Pairs, total_weight: Value) -> Value:
    return _angle(pairs, pairs.means(total_weight))


def axes_at_once(columns: int = MOST_AXES_AT_ONCE) -> int:
    """As many as keep the totals of six vectors in registers. Any number gives the same bits."""
    return 4 if columns <= 4 else MOST_AXES_AT_ONCE if columns > _LANES and has_wide_vectors() else _LANES


def along_axes(
    axes: Memory,
    first: Value,
    lanes: int,
    columns: tuple[Value | int, Value],
    vectors: Sequence[Callable[[Value], Value]],
) -> list[Value]:
    """Each vector, given as a function of the column, along some axes, summed from one column up to another.

    `axes` has a line per column and a lane per axis. No whitened axis draws on the columns before its own.
    """

    def add_column(column: Value, *totals: Value) -> list[Value]:
        shares = axes.line(column).load(first, lanes)
        return [shares.apply("fmuladd", cell(column), total) for total, cell in zip(totals, vectors, strict=True)]

    return loop(*columns, 1, [first.constant(0.0, F64, lanes)] * len(vectors), add_column)


def least_apart(query: Memory, axes: Memory) -> Value:
    """Past this distance, whitening a query and a row apart errs by at most about 1e-13 of it.

    There is none for few columns, where it saves nothing, or for whole numbers, whose exact ties it would break.
    """
    alone = Pairs(query, [query], axes)
    size = alone.sums(lambda x, _, w: w * x * x, line=query.size).lane(0).apply("sqrt")
    fractions = alone.sums(lambda x, *_: abs(x - (x + 1.5 * 2**52 - 1.5 * 2**52))).lane(0)
    return ((query.size > FEW_TO_WHITEN) & (fractions > 0)).choose(size / 512 + 1e-130, math.inf)


def mahalanobis(pairs: Pairs, number: Value) -> Value:
    """The distance between the whitened rows or, where too much would cancel, the length of the whitened gap."""
    query, columns, [near], lanes = pairs.query, pairs.query.size, pairs.of_query, axes_at_once()

    def length(whitened_gaps: Callable[[Value], list[Value]]) -> list[Value]:
        def add_axes(first: Value, *totals: Value) -> list[Value]:  # in the order of `euclidean`
            squares = [gap * gap for gap in whitened_gaps(first)]
            return [sum(map(own.take, eights), total) for total, own in zip(totals, squares, strict=True)]

        eights = list(batched(range(lanes), _LANES, strict=True))
        totals = loop(0, columns, lanes, [number.like(0).spread(_LANES)] * len(pairs.rows), add_axes)
        return [joined([total.fold() for total in totals]).apply("sqrt")]

    def along(first: Value, vectors: Sequence[Callable[[Value], Value]]) -> list[Value]:
        return along_axes(pairs.weights, first, lanes, (first, columns), vectors)

    def apart(first: Value) -> list[Value]:
        own, *theirs = along(first, [row.load for row in (query, *pairs.rows)])
        return [own - other for other in theirs]

    def together(first: Value) -> list[Value]:
        gaps = [partial(lambda row, at: row.load(at).to(F64) - query.load(at), row) for row in pairs.rows]
        return along(first, gaps)

    [far] = where_needed(near < math.inf, [number.like(0).spread(len(pairs.rows))], lambda: length(apart))
    is_far = far > near
    return where_needed((is_far ^ 1).any(), [far], lambda: [is_far.choose(far, length(together)[0].min(near))])[0]


def haversine(pairs: Pairs, _: Value) -> Value:
    latitudes, longitudes = (pairs.cells(column).to(F64) for column in (0, 1))
    latitude, longitude = pairs.query.load(0), pairs.query.load(1)
    north, east = sine((latitudes - latitude) / 2), sine((longitudes - longitude) / 2)
    rings = cosine_of_latitude(latitudes) * cosine_of_latitude(latitude)
    half_chord = (north * north + rings * east * east).max(0).min(1).apply("sqrt")
    return joined([half_chord.lane(row).call("asin") for row in range(len(pairs.rows))]) * 2


def hamming(pairs: Pairs, total_weight: Value) -> Value:
    if pairs.are_bytes:
        return pairs.whole_count(Value.differs) / total_weight
    return pairs.sums(lambda x, y, w: x.differs(y).choose(w, 0)) / total_weight


def jaccard(pairs: Pairs, _: Value) -> Value:
    def sizes(x: Value, y: Value, w: Value) -> tuple[Value, ...]:
        return (x.differs(0) ^ y.differs(0)).choose(w, 0), (x.differs(0) | y.differs(0)).choose(w, 0)

    if pairs.are_bytes:
        in_one = pairs.whole_count(lambda x, y: x.differs(0) ^ y.differs(0))
        in_either = pairs.whole_count(lambda x, y: (x | y).differs(0))
    else:
        in_one, in_either = pairs.sums(sizes, count=2)
    return (in_either > 0).choose(in_one / in_either, 0)


def nan_euclidean(pairs: Pairs, total_weight: Value) -> Value:
    """Euclidean over the columns that both rows have, scaled up to all columns. With none, it is infinite."""
    totals, shared = pairs.sums(_present_squares, count=2)
    usual = (totals > SMALLEST_SAFE_SUM) & (totals < 1e280)
    unusual = _mended(pairs, totals, totals, most=1e280) * (shared.like(total_weight) / shared).apply("sqrt")
    return (shared > 0).choose(usual.choose((totals / shared * total_weight).apply("sqrt"), unusual), math.inf)


def gower(pairs: Pairs, _: Value) -> Value:
    """A mean over the columns that both rows have, or 1 with none. Lines 1 and 2 weigh numbers and categories."""
    shared = pairs.sums(lambda x, y, w: (abs(x - y) >= 0).choose(w, 0))
    gaps = pairs.sums(lambda x, y, w: _gaps(x, y, w).max(0), line=1)
    mismatches = pairs.sums(lambda x, y, w: x.differs(y).choose(w, 0), line=2)
    return (shared > 0).choose((gaps + mismatches) / shared, 1)


def formula_named(name: str) -> Callable[[Pairs, Value], Value]:
    def formula(pairs: Pairs, number: Value) -> Value:
        of_query = pairs.of_query or about_query(name, pairs._replace(rows=[pairs.query]), number)
        return globals()[name](pairs._replace(of_query=of_query), number)

    return formula


@cache
def of_one_pair(name: str) -> Any:
    """A formula as a function that kernels call, on two rows, the weights and the number."""
    return emitted(types.float64)(
        lambda a, b, weights, number: formula_named(name)(Pairs(a, [b], weights), number).lane(0)
    )
