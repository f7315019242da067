"""Moving rows into the space in which they are screened."""

import math

import numpy as np

from nearkin.kernels.compiling import kernel
from nearkin.kernels.distances import angle_sums, over_columns, weighted_sum
from nearkin.kernels.emitting import prefetch_row

FARTHEST = 2.0**40  # squares, and products of two lengths, stay far inside float32

_length = over_columns(lambda x, _, __: abs(x).max(0))  # a gap counts as 0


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
        prefetch_row(data, rows[min(at + 8, len(rows) - 1)])
        row, vector = data[np.uint64(rows[at])], vectors[at]
        mean, shrink = 0.0, 1.0
        if len(sphere_weights):
            if total_weight < math.inf:
                mean = weighted_sum(row, row, sphere_weights) / total_weight
            shrink = 1 / math.sqrt(angle_sums(row, row, sphere_weights, mean, mean)[1])
        for column in range(columns):
            vector[column] = ((row[column] - mean) * shrink - centre[column]) * stretch[column]
        for column in range(columns, len(vector)):
            vector[np.uint64(column)] = 0.0
        lengths[at] = _length(vector, vector, vector)
        if shrink > 1e145 or not lengths[at] <= farthest:
            lengths[at] = math.inf
            for column in range(columns):
                vector[column] = 0.0
