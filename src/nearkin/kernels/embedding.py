"""Moving rows into the space in which they are screened."""

import math

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.distances import Pairs
from nearkin.kernels.emitting import Memory, Value, emitted, loop, where_needed

FARTHEST = 2.0**40  # squares, and products of two lengths, stay far inside float32


def onto_sphere(pairs: Pairs, total_weight: Value, about_mean: bool) -> tuple[Value, Value]:
    """What to subtract from each row, and then multiply it by, to give it unit length. Too short a row gets NaN."""
    means = total_weight.like(0).spread(len(pairs.rows))
    if about_mean:
        [means] = where_needed(total_weight < math.inf, [means], lambda: [pairs.means(total_weight)])
    shrinks = means.like(1) / pairs.sums(lambda _, y, w, mean: w * (y - mean) * (y - mean), means).apply("sqrt")
    return means, (shrinks <= 1e145).choose(shrinks, math.nan)


@emitted(types.UniTuple(types.float64, 2))
def _row_onto_sphere(row: Memory, weights: Memory, total_weight: Value) -> list[Value]:
    return [each.lane(0) for each in onto_sphere(Pairs(row, [row], weights), total_weight, True)]


@emitted(types.float64)
def _length(vector: Memory) -> Value:
    return Pairs(vector, [vector], vector).sums(lambda x, *_: abs(x)).lane(0)


@emitted(types.void)
def _prefetch_whole(data: Memory, row: Value) -> None:
    """Or enough of a long row for the hardware to follow on."""

    def prefetch(column: Value) -> list[Value]:
        data.line(row).prefetch(column)
        return []

    loop(0, data.size.min(12 * data.per_cache_line) + data.per_cache_line, data.per_cache_line, [], prefetch)


@kernel(variant="any")
def embed_rows(
    data: np.ndarray,
    rows: np.ndarray,
    sphere_weights: np.ndarray,
    total_weight: float,
    centre: np.ndarray,
    stretch: np.ndarray,
    farthest: float,
    vectors: np.ndarray,
    lengths: np.ndarray,
) -> None:
    columns = len(centre)
    for at in range(len(rows)):
        _prefetch_whole(data, rows[min(at + 8, len(rows) - 1)])
        row, vector = data[np.uint64(rows[at])], vectors[at]
        mean, shrink = _row_onto_sphere(row, sphere_weights, total_weight) if len(sphere_weights) else (0.0, 1.0)
        for column in range(columns):
            vector[column] = ((row[column] - mean) * shrink - centre[column]) * stretch[column]
        for column in range(columns, len(vector)):
            vector[np.uint64(column)] = 0.0
        lengths[at] = _length(vector)
        if not lengths[at] <= farthest:
            lengths[at] = math.inf
            for column in range(columns):
                vector[column] = 0.0
