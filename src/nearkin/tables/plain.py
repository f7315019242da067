"""The distances that are set by hand.

A number is one coordinate, with a gap standing at the median. A truth value is 0 or 1. A category is one dummy for each
known level, one for a gap and one for anything unseen, so any two different labels are equally far apart.

Scaling goes into the metric's weights, not into the values: differences stay exact, so rows that tie by hand tie here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.reading import Column
from nearkin.reading.words import meaning
from nearkin.search import Index
from nearkin.storage import Saved, require
from nearkin.tables.scaling import estimates
from nearkin.tables.settings import METRICS, Settings

_POWERS = {"euclidean": 2.0, "cosine": 2.0}
_TRUTHS: dict[str | float, float] = {0.0: 0.0, 1.0: 1.0}
_MOST_DENSE_CELLS = 1 << 25
_MOST_DENSE_DUMMIES = 200
_FARTHEST = 1e100
_ESTIMATES = ("centres", "scales", "medians", "weights")


@dataclass(frozen=True, eq=False)
class PlainDistance:
    """The arrays have an entry per column. `widths` and `sparse` follow the known rows: see `over`."""

    metric: str
    power: float
    centres: np.ndarray
    scales: np.ndarray
    medians: np.ndarray
    weights: np.ndarray
    widths: tuple[int, ...] = ()
    sparse: bool = False

    @classmethod
    def fit(
        cls, columns: Sequence[Column], copies: np.ndarray, settings: Settings, weights: Mapping[str, float]
    ) -> PlainDistance:
        """`copies` says how many rows each row counts as, and `weights` are by column."""
        metric = "euclidean" if settings.metric in (None, "learned") else str(settings.metric)
        power = float(settings.p or 2) if metric == "minkowski" else _POWERS.get(metric, 1.0)
        centres, scales, medians = np.array([estimates(column, copies, settings.scaling) for column in columns]).T
        given = np.array([weights.get(column.name, 1.0) for column in columns])
        if not given.any():
            raise InputError("Every column has the weight 0. Give at least one a positive weight.")
        return (Gower if metric == "gower" else cls)(metric, power, centres, scales, medians, given)

    def over(self, known: Sequence[Column]) -> PlainDistance:
        """The same distance, with dummies for the levels that these rows have."""
        widths = tuple(len(column.levels) + 2 if self._has_dummies(column) else 1 for column in known)
        wide = max(widths) > _MOST_DENSE_DUMMIES and sum(widths) * len(known[0]) > _MOST_DENSE_CELLS
        return replace(self, widths=widths, sparse=wide)

    def axes(self, known: Sequence[Column]) -> object:
        return self.sparse, [column.levels for column in known]

    def take(self, positions: np.ndarray) -> PlainDistance:
        return self

    def extended(self, added: Sequence[Column]) -> PlainDistance:
        return self

    def following(self, before: Sequence[Column], after: Sequence[Column]) -> PlainDistance:
        return self

    def embed(self, columns: Sequence[Column], threads: int | None = None) -> list[Any]:
        count, starts = len(columns[0]), np.cumsum([0, *self.widths])
        values = self._cells(columns)
        if starts[-1] == len(columns):
            return [values]
        dummies = np.array(self.widths) > 1
        places = starts[:-1] + np.where(dummies, values, 0).astype(np.int64)
        values[:, dummies] = 1.0
        if self.sparse:
            from scipy.sparse import csr_array

            offsets = np.arange(count + 1) * len(columns)
            return [csr_array((values.ravel(), places.ravel(), offsets), (count, starts[-1]))]
        vectors = np.zeros((count, starts[-1]), np.uint8 if dummies.all() else float)
        np.put_along_axis(vectors, places, values, axis=1)
        return [vectors]

    def embed_known(self, known: Sequence[Column]) -> list[Any]:
        return self.embed(known)

    def coordinates(self, columns: Sequence[Column]) -> Any:
        """Vectors with the scaling and weights applied, for drawing."""
        return self.embed(columns)[0] * np.repeat(self._term_weights() ** (1 / self.power), self.widths)

    def index(self, vectors: Any, threads: int | None, device: str) -> Index:
        weights = np.repeat(self._term_weights(), self.widths)
        return Index(
            vectors,
            self.metric,
            p=self.power if self.metric == "minkowski" else None,
            feature_weights=None if (weights == 1).all() else weights,
            threads=threads,
            device=device,
        )

    def contributions(self, left: Sequence[Column], right: Sequence[Column]) -> np.ndarray:
        """Each column's term in the distance between row i on the left and row i on the right."""
        gaps = np.abs(self._cells(left) - self._cells(right))
        apart = 1 if self.metric in ("hamming", "chebyshev") else 2  # different labels set two dummies apart
        labelled = (np.array(self.widths) > 1) | (self.metric == "hamming")
        terms = np.where(labelled, (gaps > 0) * apart, np.minimum(gaps, 1e250 ** (1 / self.power)) ** self.power)
        return terms * self._term_weights()

    def importances(self, known: Sequence[Column]) -> np.ndarray:
        """Each column's share of the distance between two rows, on average."""
        pairs = np.random.default_rng(0).integers(len(known[0]), size=(2, 2000))
        terms = self.contributions(*([column.take(rows) for column in known] for rows in pairs))
        return shares(shares(terms).sum(axis=0))

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"metric": self.metric, "power": self.power}, {name: getattr(self, name) for name in _ESTIMATES}

    @classmethod
    def from_saved(cls, saved: Saved, n_columns: int) -> PlainDistance:
        arrays: list[Any] = [saved.array(name, np.float64, (n_columns,)) for name in _ESTIMATES]
        metric = saved.settings["metric"]
        distance = (Gower if metric == "gower" else cls)(metric, float(saved.settings["power"]), *arrays)
        require(distance.metric in METRICS[1:] and 1 <= distance.power <= 100, "the metric is unknown")
        require(np.isfinite(arrays).all() and distance.scales.min() > 0, "a scale is out of range")
        require(distance.weights.min() >= 0 and distance.weights.any(), "a column weight is out of range")
        return distance

    def _has_dummies(self, column: Column) -> bool:
        return column.coded and column.kind != "boolean" and self.metric != "hamming"

    def _cells(self, columns: Sequence[Column]) -> np.ndarray:
        """One value for each row and column. For dummies, it is which of them is set."""
        cells = np.array([column.values for column in columns], float).T.copy()
        if self.metric == "hamming":
            return np.nan_to_num(cells.clip(-_FARTHEST, _FARTHEST, out=cells), copy=False, nan=-2 * _FARTHEST)
        np.copyto(cells, self.medians, where=np.isnan(cells))
        with np.errstate(over="ignore"):
            if self.metric == "cosine":  # the only metric to which the origin matters
                cells -= self.centres
            # Dividing by a power of two is exact, and keeps the weights that do the rest of the scaling in range.
            np.ldexp(cells, 1 - np.frexp(self.scales)[1], out=cells).clip(-_FARTHEST, _FARTHEST, out=cells)
        for at, column in enumerate(columns):
            if self.widths[at] > 1:
                cells[:, at] = np.minimum(column.values + 1, self.widths[at] - 1)
            elif column.coded:
                truths = [_TRUTHS.get(meaning(level), 0.5) for level in column.levels]
                cells[:, at] = np.array([*truths, 0.5])[column.values]
        return cells

    def _term_weights(self) -> np.ndarray:
        if self.metric == "hamming":
            return self.weights
        return self.weights / self._units**self.power

    @property
    def _units(self) -> np.ndarray:
        """The part of each scale that `_cells` leaves."""
        return 2 * np.frexp(self.scales)[0]


class Gower(PlainDistance):
    """The mean over the columns that both rows have. It needs no dummies, and keeps gaps as NaN."""

    def embed(self, columns: Sequence[Column], threads: int | None = None) -> list[Any]:
        cells = self._cells(columns)
        for own, column in zip(cells.T, columns, strict=True):
            own[:] = np.where(column.missing, np.nan, column.values if column.coded else own)
        return [cells]

    def coordinates(self, columns: Sequence[Column]) -> Any:
        halved = self.weights / np.where(np.array(self.widths) > 1, 2, 1)  # different labels set two dummies apart
        return PlainDistance(**vars(self) | {"weights": halved / self.weights.sum()}).coordinates(columns)

    def index(self, vectors: Any, threads: int | None, device: str) -> Index:
        ranges = {"ranges": self._ranges}
        return Index(
            vectors, "gower", feature_weights=self.weights, metric_params=ranges, threads=threads, device=device
        )

    def contributions(self, left: Sequence[Column], right: Sequence[Column]) -> np.ndarray:
        gaps = np.abs(self.embed(left)[0] - self.embed(right)[0])
        terms = np.where(self._ranges > 0, np.nan_to_num(gaps) / self._units, gaps > 0)
        return terms * shares(self.weights * ~np.isnan(gaps))

    @property
    def _ranges(self) -> np.ndarray:
        return np.where(np.array(self.widths) > 1, 0, self._units)

    def _has_dummies(self, column: Column) -> bool:
        """Only in `coordinates`, which are for drawing."""
        return column.coded


def shares(terms: np.ndarray) -> np.ndarray:
    """Each term over the sum along the last axis, or zero where there is nothing to share."""
    totals = terms.sum(axis=-1, keepdims=True)
    return np.divide(terms, totals, out=np.zeros(terms.shape), where=totals > 0)
