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
from nearkin.tables.rows import Rows
from nearkin.tables.settings import METRICS, Settings

DAY = 86_400.0

_POWERS = {"euclidean": 2.0, "cosine": 2.0}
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
    ) -> "PlainDistance":
        """`copies` says how many rows each row counts as, and `weights` are by column."""
        metric = "euclidean" if settings.metric in (None, "learned") else str(settings.metric)
        power = float(settings.p or 2) if metric == "minkowski" else _POWERS.get(metric, 1.0)
        centres, scales, medians = np.array([_estimates(column, copies, settings.scaling) for column in columns]).T
        given = np.array([weights.get(column.name, 1.0) for column in columns])
        if not given.any():
            raise InputError("Every column has the weight 0. Give at least one a positive weight.")
        return (Gower if metric == "gower" else cls)(metric, power, centres, scales, medians, given)

    def over(self, known: Sequence[Column]) -> "PlainDistance":
        """The same distance, with dummies for the levels that these rows have."""
        widths = tuple(len(column.levels) + 2 if self._has_dummies(column) else 1 for column in known)
        wide = max(widths) > _MOST_DENSE_DUMMIES and sum(widths) * len(known[0]) > _MOST_DENSE_CELLS
        return replace(self, widths=widths, sparse=wide)

    def axes(self, known: Sequence[Column]) -> object:
        return self.sparse, [column.levels for column in known]

    def reordered(self, positions: np.ndarray) -> "PlainDistance":
        return self

    def following(self, before: Rows, after: Rows) -> "PlainDistance":
        return self

    def embed(self, columns: Sequence[Column], threads: int | None = None) -> list[Any]:
        count, starts = len(columns[0]), np.cumsum([0, *self.widths])
        values = np.column_stack([self._coordinate(at, column) for at, column in enumerate(columns)])
        if starts[-1] == len(columns):
            return [values]
        dummies = np.array(self.widths) > 1
        places = starts[:-1] + np.where(dummies, values, 0).astype(np.int64)
        values[:, dummies] = 1.0
        if self.sparse:
            from scipy.sparse import csr_array

            offsets = np.arange(count + 1) * len(columns)
            return [csr_array((values.ravel(), places.ravel(), offsets), (count, starts[-1]))]
        vectors = np.zeros((count, starts[-1]))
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
        terms = []
        for at, (one, other) in enumerate(zip(left, right, strict=True)):
            gaps = np.abs(self._coordinate(at, one) - self._coordinate(at, other))
            if self.metric == "hamming" or self.widths[at] > 1:
                terms.append((gaps > 0) * (1.0 if self.metric in ("hamming", "chebyshev") else 2.0))
            else:
                terms.append(np.minimum(gaps, 1e250 ** (1 / self.power)) ** self.power)
        return np.column_stack(terms) * self._term_weights()

    def importances(self, known: Sequence[Column]) -> np.ndarray:
        """Each column's share of the distance between two rows, on average."""
        pairs = np.random.default_rng(0).integers(len(known[0]), size=(2, 2000))
        terms = self.contributions(*([column.take(rows) for column in known] for rows in pairs))
        return shares(shares(terms).sum(axis=0))

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"metric": self.metric, "power": self.power}, {name: getattr(self, name) for name in _ESTIMATES}

    @classmethod
    def from_saved(cls, saved: Saved, n_columns: int) -> "PlainDistance":
        estimates: list[Any] = [saved.array(name, np.float64, (n_columns,)) for name in _ESTIMATES]
        metric = saved.settings["metric"]
        distance = (Gower if metric == "gower" else cls)(metric, float(saved.settings["power"]), *estimates)
        require(distance.metric in METRICS[1:] and 1 <= distance.power <= 100, "the metric is unknown")
        require(np.isfinite(estimates).all() and distance.scales.min() > 0, "a scale is out of range")
        require(distance.weights.min() >= 0 and distance.weights.any(), "a column weight is out of range")
        return distance

    def _has_dummies(self, column: Column) -> bool:
        return column.coded and column.kind != "boolean" and self.metric != "hamming"

    def _coordinate(self, at: int, column: Column) -> np.ndarray:
        """A column's one value for each row. For dummies, it is which of them is set."""
        if self.widths[at] > 1:
            return np.minimum(column.values + 1.0, self.widths[at] - 1)
        if self.metric == "hamming":
            return np.nan_to_num(np.clip(column.values.astype(float), -_FARTHEST, _FARTHEST), nan=-2 * _FARTHEST)
        if column.coded:
            truths = [{0.0: 0.0, 1.0: 1.0}.get(meaning(level), 0.5) for level in column.levels]  # type: ignore[arg-type]
            return np.array([*truths, 0.5])[column.values]
        values = np.where(column.missing, self.medians[at], column.values)
        if self.metric == "cosine":  # the only metric to which the origin matters
            values = values - self.centres[at]
        # Dividing by a power of two is exact, and keeps the weights that do the rest of the scaling in range.
        with np.errstate(over="ignore"):
            return np.clip(np.ldexp(values, 1 - np.frexp(self.scales[at])[1]), -_FARTHEST, _FARTHEST)

    def _term_weights(self) -> np.ndarray:
        if self.metric == "hamming":
            return self.weights
        return self.weights / self._units**self.power

    @property
    def _units(self) -> np.ndarray:
        """The part of each scale that `_coordinate` leaves."""
        return 2 * np.frexp(self.scales)[0]


class Gower(PlainDistance):
    """The mean over the columns that both rows have. It needs no dummies, and keeps gaps as NaN."""

    def embed(self, columns: Sequence[Column], threads: int | None = None) -> list[Any]:
        cells = [column.values if column.coded else self._coordinate(at, column) for at, column in enumerate(columns)]
        return [np.where(np.column_stack([column.missing for column in columns]), np.nan, np.column_stack(cells))]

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


def _estimates(column: Column, copies: np.ndarray, scaling: str | None) -> tuple[float, float, float]:
    """The centre, the scale and the median."""
    present = np.flatnonzero(~column.missing)
    if column.coded or not len(present):
        return 0.0, 1.0, 0.0
    # Sorted, so that the order of the rows cannot reach a sum's last bit. Shrunk, so that squares cannot overflow.
    present = present[np.argsort(column.values[present])]
    size = np.ldexp(0.5, np.frexp(np.abs(column.values[present[[0, -1]]]).max())[1])
    values, copies = column.values[present] / size, copies[present]
    low, median, high = _quartiles(values, copies)
    if scaling == "none":
        return 0.0, {"datetime": DAY, "time": 3600.0}.get(column.kind, 1.0), median * size  # days and hours
    mean, span = np.average(values, weights=copies), values[-1] - values[0]
    deviation = np.sqrt(np.average((values - mean) ** 2, weights=copies))
    choices = {"minmax": (values[0], span), "robust": (median, high - low or deviation), "standard": (mean, deviation)}
    centre, scale = choices[scaling or "standard"]
    return centre * size, min(float(scale) * float(size), 1e308) if span > 0 else 1.0, median * size


def _quartiles(ascending: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """As `numpy.quantile` would give them with each value repeated, which its own weights do not do."""
    ends = np.cumsum(copies / min(copies.mean(), 1))
    share, place = np.modf(np.array([0.25, 0.5, 0.75]) * (ends[-1] - 1))
    below, above = ascending.take(np.searchsorted(ends, [place, place + 1], "right"), mode="clip")
    return below + share * (above - below)
