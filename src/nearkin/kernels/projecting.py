"""Moving embedded rows onto a few axes."""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.distances import along_axes
from nearkin.kernels.emitting import F32, Memory, Value, emitted, loop

_ROWS_AT_ONCE = 6


@cache
def projector(lanes: int) -> Any:
    """The kernel that finds so many axes at once. Each such set has a line per column, and the sets follow in turn."""

    @emitted(types.void)
    def turn(vectors: Memory, count: Value, axes: Memory, points: Memory) -> None:
        def write(axis: Value, first: Value) -> list[Value]:
            rows = [(first + at).min(count - 1) for at in range(_ROWS_AT_ONCE)]
            own, cells = axes.line(axis / lanes * vectors.size), [vectors.line(row).load for row in rows]
            for row, along in zip(rows, along_axes(own, axis.like(0), lanes, (0, vectors.size), cells), strict=True):
                points.line(row).store(axis, along.to(F32))
            return []

        loop(0, points.size, lanes, [], lambda axis: loop(0, count, _ROWS_AT_ONCE, [], partial(write, axis)))

    @kernel(variant=str(lanes))
    def project(vectors: np.ndarray, lengths: np.ndarray, most: float, axes: np.ndarray, points: np.ndarray) -> None:
        """A point is NaN where its vector's length is more than `most`."""
        turn(vectors, len(vectors), axes, points)
        for row in range(len(vectors)):
            for axis in range(0 if lengths[row] <= most else points.shape[1]):
                points[row, axis] = math.nan

    return project
