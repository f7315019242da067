"""The passes that find the columns' means, variances and covariances."""

from functools import cache, partial
from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.distances import along_axes
from nearkin.kernels.emitting import Memory, Value, emitted
from nearkin.kernels.teams import claimed, disband, muster

NEAR_MEAN, MEAN, SCATTER, FIRST_SUM = range(4)
_COLUMNS_AT_ONCE = 6


@kernel(variant="any")
def find_moments(cells: np.ndarray, origin: np.ndarray, lines: np.ndarray, crew: int) -> int:
    """Write a point near the rows' mean, the mean less `origin`, and the sums of squares about the mean.

    `cells` are the rows end to end. `lines` are zeros, as wide as a few rows, so that short rows vectorise. After the
    results, each two lines take the sums of an equal part of the cells, whichever thread adds them up.
    """
    columns, width, parts = len(origin), lines.shape[1], (len(lines) - FIRST_SUM) // 2
    rows, near_mean = len(cells) // columns, lines[NEAR_MEAN]
    sampled = range(0, rows if crew >= 0 else 0, rows // 16 + 1)
    for row in sampled:  # about a point near the mean, little cancels afterwards
        for column in range(np.uint64(columns)):
            near_mean[column] += cells[np.uint64(row * columns) + column] - origin[column]
    for at in range(width if crew >= 0 else 0):
        near_mean[at] = origin[at] + near_mean[at] / len(sampled) if at < columns else near_mean[at - columns]
    team, size = muster(crew), (len(cells) // (parts * width) + 1) * width
    for part in claimed(team, parts):
        sums, squares = lines[FIRST_SUM + 2 * part], lines[FIRST_SUM + 2 * part + 1]
        for start in range(part * size, min(part * size + size, len(cells)), width):
            line = cells[start : start + width]
            for at in range(len(line)):
                gap = line[at] - near_mean[at]
                sums[at] += gap
                squares[at] += gap * gap
    disband(crew, team, 0)
    for line in range(FIRST_SUM, len(lines) if crew >= 0 else 0):
        for start in range(0, width, columns):
            for column in range(np.uint64(columns)):
                lines[MEAN + (line - FIRST_SUM) % 2, column] += lines[line, np.uint64(start) + column]
    for column in range(columns if crew >= 0 else 0):
        shift = lines[MEAN, column] / rows
        lines[SCATTER, column] -= lines[MEAN, column] * shift
        lines[MEAN, column] = near_mean[column] - origin[column] + shift
    return 0


@cache
def product_finder(lanes: int) -> Any:
    @emitted(types.void)
    def add_products(gaps: Memory, count: Value, column: Value, first: Value, sums: Memory) -> None:
        """Of a few columns, each with the `lanes` from `first` on, over `count` rows."""
        cells = [partial(lambda at, row: gaps.line(row).load(column + at), at) for at in range(_COLUMNS_AT_ONCE)]
        for at, products in enumerate(along_axes(gaps, first, lanes, (0, count), cells)):
            line = sums.line(column + at)
            line.store(first, line.load(first, lanes) + products)

    @kernel(variant=str(lanes))
    def find_products(rows: np.ndarray, centre: np.ndarray, gaps: np.ndarray, sums: np.ndarray, crew: int) -> int:
        """Each of `sums` takes the outer products about the centre, for a part of the rows, in its lower triangle.

        Each part has some lines of `gaps` to work in. Both start as zeros, and have sixteen places past the columns.
        """
        team, columns, size = muster(crew), len(centre), -(-len(rows) // len(sums))
        for part in claimed(team, len(sums)):
            own, end = gaps[part], min(part * size + size, len(rows))
            for start in range(part * size, end, len(own)):
                count = min(len(own), end - start)
                for row in range(np.uint64(count)):
                    for column in range(np.uint64(columns)):
                        own[row, column] = rows[np.uint64(start) + row, column] - centre[column]
                for column in range(0, columns, _COLUMNS_AT_ONCE):  # in the order of the sums, which may not be cached
                    for first in range(0, min(column + _COLUMNS_AT_ONCE, columns), lanes):
                        add_products(own, count, column, first, sums[part])
        return disband(crew, team, 0)

    return find_products
