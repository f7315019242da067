"""The engine for rows that vary along far fewer axes than they have columns.

Two rows are no farther apart along some orthonormal axes than in all their columns. So their places on those axes are
one more geometry, in which any other engine can screen them.
"""

from collections.abc import Callable

import numpy as np

from nearkin.kernels.distances import axes_at_once
from nearkin.kernels.projecting import projector
from nearkin.search.axes import Axes
from nearkin.search.embedding import Embedding
from nearkin.search.engine import Answers, Engine, aligned
from nearkin.search.geometry import Geometry, Shadow
from nearkin.search.stock import Stock
from nearkin.threads import run, slices

_CELLS_PER_TASK = 1 << 17
_FARTHEST = 16  # typical lengths, past which a row is a stray
_WATCHED = 32  # queries of each search. If they all lie near the axes, the rest are not checked


class _Projector:
    def __init__(self, embedding: Embedding, axes: Axes) -> None:
        self._embedding, (columns, self._count) = embedding, axes.directions.shape
        self._lanes = lanes = axes_at_once(max(self._count, 8))
        self._width = self._count + -self._count % lanes
        self._axes = aligned((self._width // lanes * columns, lanes), float)
        padded = np.pad(axes.directions, [(0, 0), (0, self._width - self._count)])
        self._axes[:] = np.vstack(np.hsplit(padded, self._width // lanes))
        self._middle = axes.middle
        self.longest = _FARTHEST * max(axes.typical_length, 1)

    def _project(self, vectors: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        points = np.empty((len(vectors), self._width), np.float32)
        projector(self._lanes)(vectors, lengths, self.longest, self._axes, points)
        return points[:, : self._count]

    def points(self, rows: np.ndarray, threads: int | None, dtype: type = np.float64) -> np.ndarray:
        """Queries are in float64 for every engine, so these need no other kernels than float32 data do."""
        points = aligned((len(rows), self._count), dtype)

        def project(block: slice) -> None:
            points[block] = self._project(*self._embedding.embed(rows, np.arange(block.start, block.stop)))

        run(project, _blocks(rows), threads)
        return points

    def squares_off_axes(self, rows: np.ndarray) -> np.ndarray:
        """Each one's squared distance from the axes, or NaN for a stray."""

        def measure(block: slice) -> np.ndarray:
            some = rows[block].astype(float, order="C")
            vectors, lengths = self._embedding.embed(some, np.arange(len(some)))
            vectors -= self._middle
            along = self._project(vectors, lengths).astype(float)
            return np.einsum("ij,ij->i", vectors, vectors) * (1 - 2.0**-20) - np.einsum("ij,ij->i", along, along)

        return np.concatenate([measure(block) for block in _blocks(rows)])


def _blocks(rows: np.ndarray) -> list[slice]:
    return slices(len(rows), _CELLS_PER_TASK // rows.shape[1] + 6)


class Projection:
    def __init__(self, stock: Stock, axes: Axes, engine_in: Callable[[Geometry], Engine], fallback: Engine) -> None:
        self._projector = projector = _Projector(stock.embedding, axes)
        self._fallback, self._most_off_axes = fallback, 3 * axes.unseen + axes.seen
        self.axes, self._near, self._asked = axes, 0.0, 0
        # Rounding a point to float32 moves it by 2^-24 of its length, and all that comes before by far less.
        span = stock.geometry.span._replace(scale=stock.embedding.scale, blur=projector.longest * 2.0**-22)
        points = projector.points(stock.data, stock.threads, np.float32)
        shadow = Shadow(stock.data, points, axes.unseen, axes.passing)
        self._engine = engine_in(Geometry(axes.count, "squares", 2, prepare=projector.points, span=span, shadow=shadow))

    @property
    def serves_most(self) -> bool:
        return 2 * self._near >= self._asked

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        """For a query that lies far off the axes, nearly every row would pass, so it goes to the fallback."""
        step = -(-len(queries) // _WATCHED)
        is_near = self._are_near(queries[::step])
        self._near, self._asked = self._near + len(queries) * is_near.mean(), self._asked + len(queries)
        if is_near.all():
            return self._engine.nearest(queries, k, radii, allowed)
        is_near, answers = is_near if step == 1 else self._are_near(queries), Answers.unwritten(len(queries), k)
        for engine, lines in (self._engine, is_near), (self._fallback, ~is_near):
            if lines.any():
                answers.put(lines, engine.nearest(queries[lines], k, radii[lines], allowed))
        return answers

    def _are_near(self, queries: np.ndarray) -> np.ndarray:
        return self._projector.squares_off_axes(queries) <= self._most_off_axes
