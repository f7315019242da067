"""What a sample of the rows, and of the queries, says about how well the screens would work."""

from typing import NamedTuple

import numpy as np

from nearkin.kernels import instructions
from nearkin.search.clusters import CLUSTERED_NORMS
from nearkin.search.direct import Direct
from nearkin.search.engine import no_limits
from nearkin.search.sampling import sample_rows
from nearkin.search.stock import Stock, plain_stock

_NEAR_SHARE = 256  # the nearest of so many rows counts as near
_MOST_ROWS, _MOST_CELLS = 1024, 1 << 18


class Survey(NamedTuple):
    contrast: float  # the distance to a near row, over that to a typical one
    blurred: float  # the share of the rows that bytes about one centre could not tell from a near row


def survey(stock: Stock, queries: np.ndarray) -> Survey:
    norm, columns = stock.geometry.norm, stock.geometry.columns
    count = min(_MOST_ROWS, max(2, _MOST_CELLS // columns // _NEAR_SHARE) * _NEAR_SHARE)
    sample = stock.embed(sample_rows(len(stock), count))[0].astype(np.float32)
    probes = stock.embedding.of_queries(queries)
    direct = Direct(plain_stock(sample, CLUSTERED_NORMS[norm], stock.threads))
    distances, rows = direct.nearest(probes, 3 * len(sample) // 4 + 1, no_limits(len(probes)), None)
    rank = min(count // _NEAR_SHARE, distances.shape[1])
    near = distances[:, rank - 1]
    if norm == "squares":
        error, length = _rounding(probes)
        their_error, their_length = _rounding(sample[rows[:, rank - 1]].astype(float))
        reach = np.sqrt(near * near + 2 * (error * their_length + their_error * length))
    else:
        reach = near + np.ptp(sample) / 255 * (columns / 2 if norm == "gaps" else 1)
    blurred = np.count_nonzero(distances <= reach[:, None]) / len(probes) - 1.5 * rank
    return Survey(float(np.median(near / (distances[:, -1] + 1e-300))), max(0, blurred) / len(sample))


def _rounding(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The usual length of each vector's rounding error, and its own."""
    steps = np.abs(vectors).max(axis=1) / instructions.chosen().levels
    return steps * (vectors.shape[1] / 12) ** 0.5, np.sqrt(np.square(vectors).sum(axis=1))
