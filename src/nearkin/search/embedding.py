"""A geometry fitted to some data, for the engines that keep what they have embedded.

It centres the rows on a sampled median and rescales them by a power of two, so that float32 holds their squares
whatever the data's offset and unit. Rows with heavy tails are also turned, which errs by less than any engine allows
for the rounding of a vector.
"""

import math

import numpy as np

from nearkin.kernels.embedding import FARTHEST, embed_rows
from nearkin.kernels.mixing import MIXED_AT_ONCE, mix_columns
from nearkin.search.engine import aligned
from nearkin.search.geometry import Geometry
from nearkin.search.sampling import SAMPLE_ROWS, sample_rows

_CELLS_TO_FIT = 1 << 14


class Embedding:
    def __init__(self, geometry: Geometry, data: np.ndarray) -> None:
        self._geometry, self._farthest = geometry, np.inf
        self._mixes = False
        self._centre, self._stretch, self._scale = np.zeros(geometry.columns), np.ones(geometry.columns), 1.0
        if not geometry.has_labels:
            self._fit(data, geometry.stretch)
            self._farthest = FARTHEST

    def _fit(self, data: np.ndarray, stretch: np.ndarray) -> None:
        count = min(SAMPLE_ROWS, _CELLS_TO_FIT // data.shape[1] + 9)  # sorting many long rows would show in a search
        sample, lengths = self.embed(data, sample_rows(len(data), count))
        given = sample[lengths < np.inf]
        if len(given):
            sample = np.sort(given, axis=0)
            self._centre = sample[len(sample) // 2].copy()
            sizes = np.sort((np.abs(sample - self._centre) * stretch).max(axis=1))
            typical = sizes[(len(sizes) + sizes.searchsorted(0, "right")) // 2] if sizes[-1] else 1.0
            self._scale = 2.0 ** -min(max(math.frexp(typical)[1], -500), 500)
            if self._geometry.norm == "squares":
                self._mixes = _has_spikes((given - self._centre) * stretch, self._scale)
        self._stretch = stretch * self._scale

    def embed(self, data: np.ndarray, rows: np.ndarray, width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """These rows in float64, padded with zeros to `width`, and the sum of each one's magnitudes.

        That sum is infinite for a stray: a row too far out, or too odd, to be screened. Its vector is zero.
        """
        geometry = self._geometry
        if geometry.prepare:
            data, rows = geometry.prepared(data, rows, 1), np.arange(len(rows))
        vectors, lengths = aligned((len(rows), width or geometry.columns), float), np.empty(len(rows))
        embed_rows(data, rows, *geometry.sphere, self._centre, self._stretch, self._farthest, vectors, lengths)
        if self._mixes:
            mix_columns(vectors, geometry.columns)
        return vectors, lengths

    def of_queries(self, queries: np.ndarray) -> np.ndarray:
        """The vectors of all these, which may be of any type and layout."""
        return self.embed(queries.astype(float, order="C"), np.arange(len(queries)))[0]

    @property
    def scale(self) -> float:
        """The most that embedding stretches a norm."""
        return self._scale * (1 + 2.0**-30)

    def reach(self, radii: np.ndarray) -> np.ndarray:
        """How far apart two embedded rows can be, at most, when their reported distance is within the radius."""
        with np.errstate(over="ignore"):
            return (self._geometry.span(radii) + 1e-300) * self.scale


def _has_spikes(sample: np.ndarray, scale: float) -> bool:
    """Whether a usual row's largest cell, which sets the step of its bytes, is far above the others."""
    if sample.shape[1] < 2 * MIXED_AT_ONCE or 2 * np.count_nonzero(sample) < sample.size:  # zeros round without error
        return False
    with np.errstate(over="ignore"):
        squares = np.square(sample * scale)
        return bool(np.mean(squares.max(axis=1) > 64 * squares.mean(axis=1)) > 0.5)
