"""Moving rows into the space where Mahalanobis distance is Euclidean."""

import math

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.distances import AXES_AT_ONCE, Pairs, along_axes, manhattan
from nearkin.kernels.emitting import Memory, Value, emitted, loop


@emitted(types.void)
def _whiten_four(
    data: Memory, first: Value, last: Value, centre: Memory, axes: Memory, errors: Memory, most: Value, into: Memory
) -> None:
    rows = [(first + at).min(last) for at in range(4)]
    pairs = Pairs(centre, list(map(data.line, rows)), axes)
    error = manhattan(pairs._replace(weights=errors), most)

    def write(axis: Value) -> list[Value]:
        for at, along in enumerate(along_axes(pairs, axis)):
            into.line(rows[at]).store(axis, (error.lane(at) <= most).choose(along, math.nan))
        return []

    loop(0, data.size, AXES_AT_ONCE, [], write)


@kernel(variant="any")
def whiten(
    data: np.ndarray, centre: np.ndarray, axes: np.ndarray, errors: np.ndarray, most: float, into: np.ndarray
) -> None:
    """A row becomes NaN where its gaps from the centre, each times its column's error, add up to more than `most`."""
    for first in range(0, len(data), 4):
        _whiten_four(data, first, len(data) - 1, centre, axes, errors, most, into)
