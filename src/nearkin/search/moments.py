"""Variances and covariances, summed over fixed blocks of rows in a fixed order.

So they need little memory, and do not depend on whether the rows are in memory, on disk or on workers.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nearkin.errors import InputError
from nearkin.kernels.distances import MOST_AXES_AT_ONCE, axes_at_once
from nearkin.kernels.moments import FIRST_SUM, MEAN, NEAR_MEAN, SCATTER, find_moments, product_finder
from nearkin.search import inputs
from nearkin.search.crew import crew_for
from nearkin.search.engine import aligned
from nearkin.threads import slices

_CELLS_PER_BLOCK = 1 << 21
_ROWS_WORTH_A_MATRIX = 6000  # each block costs several passes over one


class _Moments(NamedTuple):
    rows: int
    mean: np.ndarray
    scatter: np.ndarray  # the sum of squares, or of outer products, about the mean


def spread(data: Any, pairwise: bool, threads: int | None = None) -> np.ndarray:
    """Each column's sample variance or, `pairwise`, their covariance matrix. A constant column has exactly 0."""
    origin = np.array(data[0], float)
    least = min(4 * len(origin), _ROWS_WORTH_A_MATRIX) if pairwise else 1
    size = max(least, _CELLS_PER_BLOCK // len(origin))
    blocks = slices(len(data), size)
    if inputs.is_dask(data):
        from dask import delayed

        pieces = data.rechunk((size, -1), method="tasks").to_delayed().ravel()
        parts = (delayed(_of_unchecked)(piece, at, origin, pairwise) for piece, at in zip(pieces, blocks, strict=True))
        total = reduce(delayed(_joined), parts).compute()
    else:
        total = reduce(_joined, (_of(data[at], origin, pairwise, threads) for at in blocks))
    is_small = (total.scatter.diagonal() if pairwise else total.scatter) < inputs.LARGEST**-2 * total.rows
    for column in is_small.nonzero()[0]:
        if total.mean[column]:
            raise InputError(f"Column {column} of the data varies too little to square. Rescale it to above 1e-150.")
    return total.scatter / max(1, total.rows - 1)


def _of_unchecked(block: Any, at: slice, origin: np.ndarray, pairwise: bool) -> _Moments:
    with inputs.numbering(range(at.start, at.stop)):
        return _of(inputs.checked(inputs.as_matrix(block, "data"), "data", gaps=False, threads=1), origin, pairwise, 1)


def _of(block: np.ndarray, origin: np.ndarray, pairwise: bool, threads: int | None) -> _Moments:
    rows, columns = inputs.for_kernels(block), len(origin)
    lines = np.zeros((FIRST_SUM + 2 * min(8, len(rows) // 64 + 1), (32 // columns + 1) * columns))
    find_moments(rows.ravel(), origin, lines, crew_for(rows.size / 2, threads))
    mean = lines[MEAN, :columns]
    if not pairwise:
        return _Moments(len(rows), mean, lines[SCATTER, :columns])
    parts = (4 if columns <= 256 else 2) if rows.size > 4096 else 1
    width = (columns + MOST_AXES_AT_ONCE + -columns % 8) | 8  # an odd number of cache lines, or rows evict each other
    sums, gaps = np.zeros((parts, width, width)), aligned((parts, 64, width), float)
    gaps[:] = 0
    crew = crew_for(rows.size * (columns / 24 + 1), threads)
    product_finder(axes_at_once(columns))(rows, lines[NEAR_MEAN, :columns], gaps, sums, crew)
    lower, shift = reduce(np.add, sums[:, :columns, :columns]), mean - (lines[NEAR_MEAN, :columns] - origin)
    return _Moments(
        len(rows), mean, np.where(np.tri(columns, dtype=bool), lower, lower.T) - shift[:, None] * (shift * len(rows))
    )


def _joined(earlier: _Moments, later: _Moments) -> _Moments:
    rows, gap = earlier.rows + later.rows, later.mean - earlier.mean
    between = (np.outer(gap, gap) if later.scatter.ndim == 2 else gap * gap) * (earlier.rows * later.rows / rows)
    return _Moments(rows, earlier.mean + gap * (later.rows / rows), earlier.scatter + later.scatter + between)
