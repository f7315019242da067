"""The space in which rows are screened.

A metric's distance must grow with a plain norm of the difference between embedded rows: cosine distance, for
example, with the Euclidean distance between unit vectors. Embedding centres the rows on a sampled median and rescales
them by a power of two, so that float32 holds their squares whatever the data's offset and unit.
"""

from collections.abc import Callable

import numpy as np

from nearkin.kernels.embedding import FARTHEST, embed_rows

_SAMPLE_ROWS = 63


def sample_of(data: np.ndarray, count: int = _SAMPLE_ROWS) -> np.ndarray:
    return data[sample_rows(len(data), count)]


def sample_rows(total: int, count: int) -> np.ndarray:
    """Ascending positions, one from each of `count` equal runs, at no fixed place in them that data could repeat."""
    if count >= total:
        return np.arange(total)
    runs = np.arange(count)
    edges = np.arange(count + 1) * total // count
    return edges[:-1] + (runs * runs * 0.6180339887498949 % 1 * np.diff(edges)).astype(np.int64)


class Geometry:
    """
    norm: how embedded rows are compared, by its name in `kernels/norms.py`; `power` is that of the distance it sums.
    stretch: a factor per column. Without one, values are labels, and are embedded as they are.
    prepare: a transform that comes first.
    sphere: the weights under which rows are scaled to unit length, and the total that centres them (or infinity).
    span: an upper bound on the norm, before rescaling, for rows whose reported distance is at most the argument.
    """

    def __init__(
        self,
        data: np.ndarray,
        norm: str,
        power: float,
        stretch: np.ndarray | None = None,
        *,
        prepare: Callable[[np.ndarray], np.ndarray] | None = None,
        sphere: tuple[np.ndarray, float] = (np.zeros((0, 0)), 0.0),
        span: Callable[[np.ndarray], np.ndarray] = lambda radii: radii,
        column_weights: np.ndarray | None = None,
    ) -> None:
        self.norm, self.power, self.column_weights = norm, float(power), column_weights
        self.columns = data.shape[1] if stretch is None else len(stretch)
        self._prepare, self._sphere, self._span = prepare, sphere, span
        self._centre, self._stretch, self._scale = np.zeros(self.columns), np.ones(self.columns), 1.0
        self._farthest = np.inf
        # Labels are compared, not subtracted. Scaling up from one shared column to all multiplies any error.
        self.error_per_length = 0.0 if stretch is None else self.columns**0.5 if norm == "present" else 1.0
        if stretch is not None:
            self._fit(data, stretch)
            self._farthest = FARTHEST

    def _fit(self, data: np.ndarray, stretch: np.ndarray) -> None:
        sample, lengths = self.embed(data, sample_rows(len(data), _SAMPLE_ROWS))
        sample = np.sort(sample[np.isfinite(lengths)], axis=0)  # gaps sort last
        if len(sample):
            middles = np.count_nonzero(sample == sample, axis=0) // 2
            self._centre = np.nan_to_num(sample[middles, np.arange(self.columns)])
            sizes = np.sort(np.fmax.reduce(np.abs(sample - self._centre) * stretch, axis=1, initial=0))
            typical = sizes[sizes > 0][len(sizes[sizes > 0]) // 2] if sizes[-1] else 1.0
            self._scale = 2.0 ** -int(np.clip(np.frexp(typical)[1], -500, 500))
        self._stretch = stretch * self._scale

    def embed(self, data: np.ndarray, rows: np.ndarray, width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """These rows in float64, padded with zeros to `width`, and the sum of each one's magnitudes.

        That sum is infinite for a stray: a row too far out, or too odd, to be screened. Its vector is zero.
        """
        if self._prepare:
            data, rows = self._prepare(data[rows]), np.arange(len(rows))
        vectors, lengths = np.empty((len(rows), width or self.columns)), np.empty(len(rows))
        embed_rows(data, rows, *self._sphere, self._centre, self._stretch, self._farthest, vectors, lengths)
        return vectors, lengths

    def reach(self, radii: np.ndarray) -> np.ndarray:
        """How far apart two embedded rows can be, at most, when their reported distance is within the radius."""
        with np.errstate(over="ignore"):
            return (self._span(radii) + 1e-300) * (self._scale * (1 + 2.0**-30))
