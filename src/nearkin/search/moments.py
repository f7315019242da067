"""Variances and covariances, summed over fixed blocks of rows in a fixed order.

So they need little memory, and do not depend on whether the rows are in memory, on disk or on workers.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nearkin.errors import InputError
from nearkin.kernels.moments import add_moments
from nearkin.search import inputs
from nearkin.threads import slices

_CELLS_PER_BLOCK = 1 << 21


class _Moments(NamedTuple):
    rows: int
    mean: np.ndarray
    scatter: np.ndarray  # the sum of squares, or of outer products, about the mean


def spread(data: Any, pairwise: bool) -> np.ndarray:
    """Each column's sample variance or, `pairwise`, their covariance matrix. A constant column has exactly 0."""
    size, origin = max(1, _CELLS_PER_BLOCK // data.shape[1]), np.array(data[0], float)
    blocks = slices(len(data), size)
    if inputs.is_dask(data):  # whose values have not been checked yet
        from dask import delayed

        pieces = data.rechunk((size, -1), method="tasks").to_delayed().ravel()
        parts = (delayed(_of)(piece, at, origin, pairwise, False) for piece, at in zip(pieces, blocks, strict=True))
        total = reduce(delayed(_joined), parts).compute()
    else:
        total = reduce(_joined, (_of(data[at], at, origin, pairwise, True) for at in blocks))
    squares = np.diag(total.scatter) if pairwise else total.scatter
    for column in np.flatnonzero((squares < inputs.LARGEST**-2 * total.rows) & (total.mean != 0)):
        raise InputError(f"Column {column} of the data varies too little to square. Rescale it to above 1e-150.")
    return total.scatter / max(1, total.rows - 1)


def _of(block: Any, at: slice, origin: np.ndarray, pairwise: bool, is_checked: bool) -> _Moments:
    if not is_checked:
        with inputs.numbering(range(at.start, at.stop)):
            block = inputs.checked(inputs.as_matrix(block, "data"), "data", gaps=False, threads=1)
    rows = np.require(block, inputs.stored_dtype(block, False), ["C", "W"])
    sample = rows[:: len(rows) // 32 + 1] - origin
    near_mean = origin + sample.sum(axis=0) / len(sample)  # so that little cancels afterwards
    lines = np.zeros((3, 64 // len(origin) + 1, len(origin)))
    lines[0] = near_mean
    add_moments(rows.ravel(), *lines.reshape(3, -1))
    sums, squares = lines[1:].sum(axis=1)
    mean = near_mean - origin + sums / len(rows)
    if pairwise:
        centred = rows - near_mean
        return _Moments(len(rows), mean, centred.T @ centred - np.outer(sums, sums / len(rows)))
    return _Moments(len(rows), mean, squares - sums * (sums / len(rows)))


def _joined(earlier: _Moments, later: _Moments) -> _Moments:
    rows, gap = earlier.rows + later.rows, later.mean - earlier.mean
    between = (np.outer(gap, gap) if later.scatter.ndim == 2 else gap * gap) * (earlier.rows * later.rows / rows)
    return _Moments(rows, earlier.mean + gap * (later.rows / rows), earlier.scatter + later.scatter + between)
