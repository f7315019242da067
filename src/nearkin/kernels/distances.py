"""The reported distances: one formula per metric, in float64, from the original values, in a fixed order.

Each takes two rows, a matrix whose first row holds the column weights, and one more number.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.compiling import helper
from nearkin.kernels.emitting import F64, I64, Memory, Value, emitted, loop

_LANES = 8
_SMALLEST_SAFE_SUM = 1e-280


def over_columns(terms: Callable[..., Any], count: int = 1, combine: Callable[..., Value] = Value.__add__) -> Any:
    """A function (a, b, weights, *numbers) that combines `terms` over the columns.

    The order is fixed: eight running totals over whole groups of eight columns, folded by halves, then the rest.
    """

    def emit(a: Memory, b: Memory, weights: Memory, *numbers: Value) -> Any:
        def advance(lanes: int | None) -> Callable[..., list[Value]]:
            def body(column: Value, *totals: Value) -> list[Value]:
                loaded = [array.load(column, lanes) for array in (a, b, weights)]
                # Only category codes too large for a float64 arrive as int64, and they are only compared.
                x, y, w = (value if value.element == I64 else value.to(F64) for value in loaded)
                found = terms(x, y, w, *numbers)
                return [combine(*pair) for pair in zip(totals, found if count > 1 else [found], strict=True)]

            return body

        whole = a.size & -_LANES
        totals = loop(0, whole, _LANES, [a.size.constant(0.0, F64, _LANES)] * count, advance(_LANES))
        totals = loop(whole, a.size, 1, [total.fold(combine) for total in totals], advance(None))
        return totals if count > 1 else totals[0]

    return emitted(types.UniTuple(types.float64, count) if count > 1 else types.float64)(emit)


def _angle_terms(x: Value, y: Value, w: Value, x_mean: Value, y_mean: Value) -> tuple[Value, ...]:
    x, y = x - x_mean, y - y_mean
    return w * x * y, w * x * x, w * y * y


def _present_terms(x: Value, y: Value, w: Value) -> tuple[Value, ...]:
    square = (x - y) * (x - y)
    return (square >= 0).choose(w * square, 0), (square >= 0).choose(w, 0)


def _set_terms(x: Value, y: Value, w: Value) -> tuple[Value, ...]:
    return (x.differs(0) ^ y.differs(0)).choose(w, 0), (x.differs(0) | y.differs(0)).choose(w, 0)


_squares = over_columns(lambda x, y, w: w * (x - y) * (x - y))
_gaps = over_columns(lambda x, y, w: w * abs(x - y))
_widest_gap = over_columns(lambda x, y, w: w * abs(x - y), combine=Value.max)
_powers = over_columns(lambda x, y, w, p: w * abs(x - y).apply("pow", p))
_projection = over_columns(lambda x, y, w: w * (x - y))
_mismatches = over_columns(lambda x, y, w: x.differs(y).choose(w, 0))
_present = over_columns(_present_terms, 2)
_present_gaps = over_columns(lambda x, y, w: (abs(x - y) >= 0).choose(w * abs(x - y), 0))
_present_mismatches = over_columns(lambda x, y, w: (abs(x - y) > 0).choose(w, 0))
_set_sizes = over_columns(_set_terms, 2)
angle_sums = over_columns(_angle_terms, 3)
weighted_sum = over_columns(lambda x, _, w: w * x)


@emitted(types.int64)
def _differing_bytes(a: Memory, b: Memory) -> Value:
    def add_many(at: Value, count: Value) -> list[Value]:
        return [count + a.load(at, 32).differs(b.load(at, 32)).bits().apply("ctpop")]

    whole = a.size & -32
    counts = loop(0, whole, 32, [a.size.like(0)], add_many)
    return loop(whole, a.size, 1, counts, lambda at, count: [count + a.load(at).differs(b.load(at)).to(I64)])[0]


@helper
def _rescaled_norm(a: np.ndarray, b: np.ndarray, weights: np.ndarray, p: float) -> float:
    """The p-norm of the differences where their powers overflow or underflow. It skips missing cells."""
    widest, total = 0.0, 0.0
    for column in range(len(a)):
        gap = abs(np.float64(a[column]) - b[column])
        if weights[column] > 0 and gap > widest:
            widest = gap
    for column in range(len(a) if widest else 0):
        gap = abs(np.float64(a[column]) - b[column])
        if weights[column] > 0 and gap > 0:
            total += weights[column] * (gap / widest) ** p
    return widest * total ** (1 / p) if widest else 0.0


@helper(inline=True)
def euclidean(a: np.ndarray, b: np.ndarray, weights: np.ndarray, _: float) -> float:
    total = _squares(a, b, weights)
    return math.sqrt(total) if _SMALLEST_SAFE_SUM < total < math.inf else _rescaled_norm(a, b, weights[0], 2.0)


@helper(inline=True)
def sqeuclidean(a: np.ndarray, b: np.ndarray, weights: np.ndarray, _: float) -> float:
    return _squares(a, b, weights)


@helper(inline=True)
def manhattan(a: np.ndarray, b: np.ndarray, weights: np.ndarray, _: float) -> float:
    return _gaps(a, b, weights)


@helper(inline=True)
def chebyshev(a: np.ndarray, b: np.ndarray, weights: np.ndarray, _: float) -> float:
    return _widest_gap(a, b, weights)


@helper
def minkowski(a: np.ndarray, b: np.ndarray, weights: np.ndarray, p: float) -> float:
    total = _powers(a, b, weights, p)
    return total ** (1 / p) if _SMALLEST_SAFE_SUM < total < math.inf else _rescaled_norm(a, b, weights[0], p)


@helper(inline=True)
def _angle(ab: float, aa: float, bb: float) -> float:
    if aa == 0 or bb == 0:
        return 1.0
    if ab == aa and ab == bb:
        return 0.0  # the square roots below could leave a rounding error between a row and its copy
    return 1 - min(1.0, max(-1.0, ab / (math.sqrt(aa) * math.sqrt(bb))))


@helper(inline=True)
def cosine(a: np.ndarray, b: np.ndarray, weights: np.ndarray, _: float) -> float:
    """A row of zeros is at distance 1 from everything."""
    ab, aa, bb = angle_sums(a, b, weights, 0.0, 0.0)
    return _angle(ab, aa, bb)


@helper
def correlation(a: np.ndarray, b: np.ndarray, weights: np.ndarray, total_weight: float) -> float:
    a_mean, b_mean = weighted_sum(a, a, weights) / total_weight, weighted_sum(b, b, weights) / total_weight
    ab, aa, bb = angle_sums(a, b, weights, a_mean, b_mean)
    return _angle(ab, aa, bb)


@helper
def mahalanobis(a: np.ndarray, b: np.ndarray, whitening: np.ndarray, _: float) -> float:
    total = 0.0
    for axis in range(len(whitening)):
        along = _projection(a, b, whitening[axis])
        total += along * along
    return math.sqrt(total)


@helper(inline=True)
def haversine(a: np.ndarray, b: np.ndarray, _weights: np.ndarray, _: float) -> float:
    north, east = math.sin((a[0] - np.float64(b[0])) / 2), math.sin((a[1] - np.float64(b[1])) / 2)
    share = north * north + math.cos(a[0]) * math.cos(np.float64(b[0])) * east * east
    return 2 * math.asin(math.sqrt(min(1.0, max(0.0, share))))


@helper(inline=True)
def hamming(a: np.ndarray, b: np.ndarray, weights: np.ndarray, total_weight: float) -> float:
    return _mismatches(a, b, weights) / total_weight


@helper(inline=True)
def byte_hamming(a: np.ndarray, b: np.ndarray, _: np.ndarray, columns: float) -> float:
    """Unweighted, on bytes. A count is exact in any order, so this gives `hamming`'s bits several times sooner."""
    return _differing_bytes(a, b) / columns


@helper(inline=True)
def jaccard(a: np.ndarray, b: np.ndarray, weights: np.ndarray, _: float) -> float:
    in_one, in_either = _set_sizes(a, b, weights)
    return in_one / in_either if in_either else 0.0


@helper(inline=True)
def nan_euclidean(a: np.ndarray, b: np.ndarray, weights: np.ndarray, total_weight: float) -> float:
    """Euclidean over the columns that both rows have, scaled up to all columns. With none, it is infinite."""
    total, shared = _present(a, b, weights)
    if shared == 0:
        return math.inf
    if _SMALLEST_SAFE_SUM < total < 1e280:
        return math.sqrt(total / shared * total_weight)
    return _rescaled_norm(a, b, weights[0], 2.0) * math.sqrt(total_weight / shared)


@helper(inline=True)
def gower(a: np.ndarray, b: np.ndarray, weights: np.ndarray, _: float) -> float:
    """A mean over the columns that both rows have, or 1 with none. Lines 1 and 2 weigh numbers and categories."""
    shared = _present(a, b, weights)[1]
    return (_present_gaps(a, b, weights[1]) + _present_mismatches(a, b, weights[2])) / shared if shared else 1.0


def formula_named(name: str) -> Any:
    return globals()[name]
