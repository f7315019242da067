"""Where rows lie on the map: at their own two columns if there are only two, and otherwise in a projection."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.reading import Column
from nearkin.report.style import label, named_ticks
from nearkin.report.wording import named
from nearkin.tables import TableModel

_MOST_LEVELS = 30
_CELLS_ALONG = 160
_RAYS, _HALVINGS = 40, 13
_SHORTEST, _LONGEST = 1e-6, 2.0  # a ray's length, in widths of the map


class Projection:
    """The two directions in which the model's distance spreads the rows most: their principal components."""

    def __init__(self, model: TableModel, drawn: Sequence[Column]) -> None:
        self._distance = model.state.distance.over(model.rows.inputs)
        vectors = self._distance.coordinates(drawn).astype(float)
        self._centre = np.asarray(vectors.mean(axis=0)).ravel()
        # Subspace iteration, since the vectors may be sparse, or very wide.
        self._directions = np.random.default_rng(0).normal(size=(vectors.shape[1], 2))
        for _ in range(20):
            self._directions = np.linalg.qr(vectors.T @ self._project(vectors))[0]
        self.bounds = [_bounds(values) for values in self.spots(drawn).T]

    def spots(self, columns: Sequence[Column]) -> np.ndarray:
        spots = self._project(self._distance.coordinates(columns))
        return np.pad(spots, [(0, 0), (0, 2 - spots.shape[1])])

    def axes(self) -> list[dict[str, Any]]:
        return [{"visible": False}, {"visible": False}]

    def _project(self, vectors: Any) -> np.ndarray:
        return vectors @ self._directions - self._centre @ self._directions


class ColumnPlane:
    """A model's only two columns as the axes. Every spot is then a row that could be asked about."""

    def __init__(self, model: TableModel, drawn: Sequence[Column]) -> None:
        self._model, self._order = model, model.state.layout.order_of(model.rows.inputs)
        self._known = self._swapped(model.rows.inputs)
        self._distance = model.state.distance.over(model.rows.inputs)
        # Plotly counts time in milliseconds. A time of day is shown in hours.
        self._units = np.array([{"datetime": 1000, "time": 1 / 3600}.get(column.kind, 1) for column in self._known])
        self.bounds = [
            (-0.5, len(column.levels) - 0.5) if column.coded else _bounds(values)
            for column, values in zip(self._known, self.spots(drawn).T, strict=True)
        ]

    @staticmethod
    def suits(columns: Sequence[Column]) -> bool:
        return len(columns) == 2 and all(len(one.levels) <= _MOST_LEVELS and not one.missing.all() for one in columns)

    def spots(self, columns: Sequence[Column]) -> np.ndarray:
        """A row with a gap, or with an unseen category, has no place: it is at NaN."""
        placed = [
            np.where(new.missing | (new.values >= len(old.levels)), np.nan, new.values) if new.coded else new.values
            for old, new in zip(self._known, self._swapped(columns), strict=True)
        ]
        return np.column_stack(placed) * self._units

    def axes(self) -> list[dict[str, Any]]:
        return [
            {"title": label(named(column.name), 40), "showgrid": False}
            | (named_ticks(column.levels, 16) if column.coded else {})
            | ({"type": "date"} if column.kind == "datetime" else {})
            for column in self._known
        ]

    def regions(self, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centres of a grid's cells along each axis, and the model's prediction in each cell, by [y, x]."""
        xs, ys = (
            np.arange(len(column.levels)) if column.coded else np.linspace(low, high, _CELLS_ALONG)
            for column, (low, high) in zip(self._known, bounds, strict=True)
        )
        spots = np.column_stack([np.tile(xs, len(ys)), ys.repeat(len(xs))])
        table = dict.fromkeys(self._model.layouts[-1], np.zeros(len(spots)))
        table |= {column.name: column.to_numpy() for column in self._rows_at(spots)}
        return xs, ys, self._model.predict(table).prediction.reshape(len(ys), len(xs))

    @property
    def has_reach(self) -> bool:
        """Whether the rows within a distance form one closed patch. Categories have no order to walk along."""
        ordered = all(len(column.levels) <= 2 for column in self._known)
        return ordered and self._distance.metric not in ("hamming", "cosine")

    def gauge(self, left: Sequence[Column]) -> Callable[[Sequence[Column]], np.ndarray]:
        """A function of other rows, which grows with the distance between its row i and row i of `left`."""
        distance = self._distance
        if distance.metric == "learned":  # quicker than sharing the distance out by column
            members = np.hstack(distance.embed(left))
            return lambda right: np.linalg.norm(members - np.hstack(distance.embed(right)), axis=1)
        combine: Any = np.max if distance.metric == "chebyshev" else np.sum
        return lambda right: combine(distance.contributions(left, right), axis=1)

    def outlines(self, centres: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Closed lines around these spots, each at its gap from the centre. The shape is (spots, corners, 2).

        They are found by walking outward, so they are right for any metric: an ellipse, a diamond or a learned blob.
        """
        widths = np.ptp(self.bounds, axis=1)
        along_axes = self._walk(centres, gaps, np.array([[[1, 0], [0, 1], [-1, 0], [0, -1]]]) * widths)
        # Stretching the rays to the patch's own proportions spreads the corners evenly around a thin one.
        shape = np.abs(along_axes).max(axis=1) / widths
        shape *= widths / shape.max(axis=1, keepdims=True)
        angles = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)
        steps = self._walk(centres, gaps, np.column_stack([np.cos(angles), np.sin(angles)]) * shape[:, None])
        return centres[:, None] + np.concatenate([steps, steps[:, :1]], axis=1)

    def _walk(self, centres: np.ndarray, gaps: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """The step along each ray, from each centre, at which the gap is passed."""
        starts = centres.repeat(rays.shape[1], axis=0)
        rays = np.broadcast_to(rays, (len(centres), *rays.shape[1:]))
        gauge, limits = self.gauge(self._rows_at(starts)), gaps.repeat(rays.shape[1])
        inside, outside = np.full(len(starts), _SHORTEST), np.full(len(starts), _LONGEST)
        for _ in range(_HALVINGS):
            middle = np.sqrt(inside * outside)
            within = gauge(self._rows_at(starts + middle[:, None] * rays.reshape(-1, 2))) <= limits
            inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
        return outside.reshape(*rays.shape[:2], 1) * rays

    def _rows_at(self, spots: np.ndarray) -> list[Column]:
        columns = [
            replace(one, values=values.round().clip(0, len(one.levels) - 1).astype(np.int32) if one.coded else values)
            for one, values in zip(self._known, (spots / self._units).T, strict=True)
        ]
        return self._swapped(columns)

    def _swapped(self, pair: Sequence[Column]) -> list[Column]:
        """From the model's order to the table's, which the axes follow, or back."""
        return [pair[at] for at in self._order]


Plane = Projection | ColumnPlane


def plane_for(model: TableModel, drawn: Sequence[Column]) -> Plane:
    return (ColumnPlane if ColumnPlane.suits(model.rows.inputs) else Projection)(model, drawn)


def _bounds(values: np.ndarray) -> tuple[float, float]:
    """A range with a margin. It leaves out the odd wild value, which would squeeze all the others into one dot."""
    values = values[np.isfinite(values)]
    if not len(values):
        return -1.0, 1.0
    low, high = np.quantile(values, [0.01, 0.99])
    tame = values[np.abs(values - np.clip(values, low, high)) <= high - low] if high > low else values
    margin = 0.07 * np.ptp(tame) or max(1.0, 0.01 * abs(low))
    return float(tame.min() - margin), float(tame.max() + margin)
