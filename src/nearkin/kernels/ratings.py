"""Estimating ratings: similarities over the ratings that two rows share, and the weighted mean of the nearest.

Rows are items or users, and the kernels cannot tell which. An anchor is the row whose neighbours are wanted.
"""

import numpy as np

from nearkin.kernels.clicks import COSINE, JACCARD, MSD, PEARSON
from nearkin.kernels.compiling import helper, kernel
from nearkin.kernels.selection import offer
from nearkin.kernels.sparse import Lists, is_crowded

# Pearson's correlation about the ratings' own baselines, which is steadier than about a few shared ratings' mean.
PEARSON_OF_RESIDUALS = 4

_SHARED, _XY, _XX, _YY, _X, _Y = range(6)
_ROUNDING = 1e-12


def new_moments(n_rows: int, kind: int) -> np.ndarray:
    """Scratch space: for each row, the sums over shared ratings that this kind of similarity needs."""
    return np.zeros((n_rows, 2 if kind in (COSINE, JACCARD) else 6))


@helper
def _add_moments(anchors: Lists, anchor: int, postings: Lists, moments: np.ndarray) -> float:
    """Sum the anchor's (x) and each row's (y) shared ratings into `moments`. Returns the anchor's squared length."""
    offsets, members, values = postings
    square = 0.0
    for at in range(anchors[0][anchor], anchors[0][anchor + 1]):
        column, x = anchors[1][at], anchors[2][at]
        square += x * x
        for posting in range(offsets[column], offsets[column + 1]):
            row, y = members[posting], values[posting]
            moments[row, _SHARED] += 1
            moments[row, _XY] += x * y
            if moments.shape[1] > _XX:
                moments[row, _XX] += x * x
                moments[row, _YY] += y * y
                moments[row, _X] += x
                moments[row, _Y] += y
    return square


@helper
def _clear_moments(anchors: Lists, anchor: int, postings: Lists, moments: np.ndarray) -> None:
    if is_crowded(anchors, anchor, postings, len(moments)):
        for row in range(len(moments)):
            for moment in range(moments.shape[1]):
                moments[row, moment] = 0
        return
    for at in range(anchors[0][anchor], anchors[0][anchor + 1]):
        column = anchors[1][at]
        for posting in range(postings[0][column], postings[0][column + 1]):
            for moment in range(moments.shape[1]):
                moments[postings[1][posting], moment] = 0


@helper
def _similarity(sums: np.ndarray, size: float, square: float, other: np.ndarray, kind: int, shrinkage: float) -> float:
    """From the shared sums, and each side's number of ratings and squared length. It is 0 where undefined."""
    shared, above = sums[_SHARED], sums[_XY]
    if shared == 0:
        return 0.0
    if kind == COSINE:
        below = np.sqrt(square * other[1])
    elif kind == JACCARD:
        above, below = shared, size + other[0] - shared
    elif kind == MSD:
        above, below = shared, shared + max(sums[_XX] + sums[_YY] - 2 * above, 0.0)
    elif kind == PEARSON:
        x_spread, y_spread = sums[_XX] - sums[_X] ** 2 / shared, sums[_YY] - sums[_Y] ** 2 / shared
        if x_spread <= _ROUNDING * sums[_XX] or y_spread <= _ROUNDING * sums[_YY]:
            return 0.0
        above, below = above - sums[_X] * sums[_Y] / shared, np.sqrt(x_spread * y_spread)
    else:
        below = np.sqrt(sums[_XX] * sums[_YY])
    if abs(above) <= _ROUNDING * below or below == 0:
        return 0.0
    return min(above / below, 1.0) * (shared / (shared + shrinkage))


@kernel
def similarities(
    anchors: Lists, anchor: int, postings: Lists, extents: np.ndarray, kind: int, shrinkage: float,
    moments: np.ndarray, found: np.ndarray,
) -> None:  # fmt: skip
    """The anchor's similarity to every row. `extents` holds each row's number of ratings and squared length."""
    square = _add_moments(anchors, anchor, postings, moments)
    size = np.float64(anchors[0][anchor + 1] - anchors[0][anchor])
    for row in range(len(found)):
        found[row] = _similarity(moments[row], size, square, extents[row], kind, shrinkage)


@kernel
def weigh_ratings(
    anchors: Lists,
    selves: np.ndarray,
    asked: Lists,
    first: int,
    stop: int,
    postings: Lists,
    extents: np.ndarray,
    candidates: Lists,
    kind: int,
    shrinkage: float,
    moments: np.ndarray,
    known: np.ndarray,
    keys: np.ndarray,
    kept: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each list of `candidates` asked of each anchor: the sums of similarity times rating, and of similarity.

    They run over the len(keys) candidates most similar to the anchor, leaving out selves[anchor] and any whose
    similarity is not positive. `known` remembers each row's last anchor and similarity, and starts at -1.
    """
    offsets, members, values = candidates
    for anchor in range(first, stop):
        if asked[0][anchor] == asked[0][anchor + 1]:
            continue
        square = _add_moments(anchors, anchor, postings, moments)
        count = np.float64(anchors[0][anchor + 1] - anchors[0][anchor])
        for question in range(asked[0][anchor], asked[0][anchor + 1]):
            size, source = np.int64(0), asked[1][question]
            for at in range(offsets[source], offsets[source + 1]):
                row = members[at]
                if known[row, 0] != anchor:
                    known[row, 0] = anchor
                    known[row, 1] = _similarity(moments[row], count, square, extents[row], kind, shrinkage)
                if known[row, 1] > 0 and row != selves[anchor]:
                    size = offer(keys, kept, size, -known[row, 1], np.int64(at))
            for at in range(size):
                sums[question, 0] -= keys[at] * values[kept[at]]
                sums[question, 1] -= keys[at]
        _clear_moments(anchors, anchor, postings, moments)
