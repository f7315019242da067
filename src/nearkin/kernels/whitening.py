"""Moving rows into the space where Mahalanobis distance is Euclidean."""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.distances import Pairs, along_axes, least_apart, manhattan
from nearkin.kernels.emitting import F64, Memory, Value, emitted, loop
from nearkin.kernels.teams import claimed, disband, muster

_ROWS_AT_ONCE = 6


@emitted(types.float64)
def _size(row: Memory, centre: Memory, sizes: Memory) -> Value:
    return manhattan(Pairs(centre, [row], sizes), centre.size.to(F64)).lane(0)


@cache
def whitener(lanes: int) -> Any:
    """The kernel that finds so many axes at once. Its result has room for whole vectors of them."""

    @emitted(types.void)
    def turn(axes: Memory, columns: Value, start: Value, stop: Value, rows: Memory) -> None:
        """In place, because no axis draws on the columns before its own."""

        def write(axis: Value, first: Value) -> list[Value]:
            lines = [rows.line((first + at).min(stop - 1)) for at in range(_ROWS_AT_ONCE)]
            turned = along_axes(axes, axis, lanes, (axis, columns), [line.load for line in lines])
            for line, along in zip(lines, turned, strict=True):
                line.store(axis, along)
            return []

        loop(0, columns, lanes, [], lambda axis: loop(start, stop, _ROWS_AT_ONCE, [], partial(write, axis)))

    @kernel(variant=str(lanes))
    def whiten(
        data: np.ndarray, centre: np.ndarray, axes: np.ndarray, sizes: np.ndarray, most: float, into: np.ndarray,
        crew: int,
    ) -> int:  # fmt: skip
        """A row becomes NaN where its gaps from the centre, each times its column's size, add up to more than `most`.

        It returns how many did.
        """
        team, strays = muster(crew), 0
        size = _ROWS_AT_ONCE * min(len(data) // 96 + 1, 8)  # these rows share each few axes while they are cached
        for task in claimed(team, -(-len(data) // size)):
            first, last = task * size, min(task * size + size, len(data))
            for row in range(np.uint64(first), np.uint64(last)):
                is_stray = not _size(data[row], centre, sizes) <= most
                strays += is_stray
                for column in range(np.uint64(len(centre))):
                    into[row, column] = math.nan if is_stray else data[row, column] - centre[column]
            turn(axes, len(centre), first, last, into)
        return disband(crew, team, strays)

    return whiten


_least_apart = emitted(types.float64)(least_apart)


@kernel(variant="any")
def find_least_apart(queries: np.ndarray, axes: np.ndarray, into: np.ndarray) -> None:
    for query in range(len(queries)):
        into[query] = _least_apart(queries[query], axes)
