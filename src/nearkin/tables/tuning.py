"""Fits a distance to some rows, and chooses k and the weighting for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nearkin.tables.distances import Distance, Ensemble
from nearkin.tables.learned import learn_distance
from nearkin.tables.panel import Panel, Vote, nearest
from nearkin.tables.plain import PlainDistance
from nearkin.tables.rows import Rows
from nearkin.tables.settings import Settings
from nearkin.tables.splits import Bonds, latest
from nearkin.voting import KERNELS, Curve, Weighting, held_out_curve, validation_curve

FEWEST_TO_LEARN = 20
_LARGEST_K = 100
_TUNING_ROWS = 3000
_GAUGING_ROWS = 500
_WIDTHS = (0.35, 0.5, 0.7, 1.0, 1.5)
_CLOSE_ENOUGH = 1.002  # fewer voters are quicker to find and to read, so a tiny gain does not buy more


@dataclass(frozen=True, eq=False)
class Tuned:
    """`gaps` is the distance from each of some known rows to the nearest other."""

    panel: Panel
    vote: Vote
    curve: Curve | None
    gaps: np.ndarray


@dataclass(frozen=True, eq=False)
class Tuner:
    """The whole procedure, which can be run on any part of the rows."""

    rows: Rows
    copies: np.ndarray
    bonds: Bonds
    settings: Settings
    feature_weights: Mapping[str, float]

    @property
    def learns(self) -> bool:
        varies = np.ptp(self.rows.answers.values) > 0
        return self.settings.metric == "learned" and len(self.rows) >= FEWEST_TO_LEARN and bool(varies)

    def tune(self, used: np.ndarray) -> Tuned:
        """Use only the rows under this mask."""
        panel = Panel(self._distance(np.flatnonzero(used)), self.rows, self.copies * used, self.settings)
        gaps = self._gaps(panel)
        weightings = self._weightings(panel, gaps)
        curve = self._curve(panel, used, weightings) if len(gaps) else None
        vote = self._choose(curve) if curve else Vote(self.settings.k or 1, weightings[0])
        return Tuned(panel, vote, curve, gaps)

    def _distance(self, positions: np.ndarray) -> Distance:
        whole = len(positions) == len(self.rows)
        columns = [column if whole else column.take(positions) for column in self.rows.inputs]
        if not self.learns:
            return PlainDistance.fit(columns, self.settings, self.feature_weights)
        bonds, target, copies = self.bonds.take(positions), self.rows.answers, self.copies[positions]
        learned = learn_distance(
            columns,
            target.values[positions],
            n_classes=len(target.levels),
            sample_weight=copies if np.ptp(copies) else None,
            groups=bonds.units,
            time_order=bonds.times,
            threads=self.settings.threads,
        )
        return Ensemble(learned, joined=self.settings.k is not None)

    def _gaps(self, panel: Panel) -> np.ndarray:
        if panel.total < 1:
            return np.empty(0)
        rows = sample(panel.electorates[0].rows, _GAUGING_ROWS)
        gaps = nearest([electorate.held_out(rows, 1, self.bonds.units) for electorate in panel.electorates])
        return gaps[np.isfinite(gaps)]

    def _weightings(self, panel: Panel, gaps: np.ndarray) -> list[Weighting]:
        kind, bandwidth = self.settings.weights, self.settings.bandwidth
        if kind != "auto" and (kind not in KERNELS or bandwidth is not None):
            return [Weighting(kind, bandwidth or 0.0)]
        # A learned distance is trained for exponential weights of width 1. Any other has only its rows to go by.
        unit = 1.0 if self.learns or not gaps.any() else float(np.median(gaps[gaps > 0]))
        if kind != "auto":
            return [Weighting(kind, unit * width) for width in (*_WIDTHS, 2.5, 4.0)]
        kernels = [Weighting("exponential" if self.learns else "gaussian", unit * width) for width in _WIDTHS]
        return [Weighting(), Weighting("distance"), Weighting("inverse_square"), *kernels]

    def _curve(self, panel: Panel, used: np.ndarray, weightings: list[Weighting]) -> Curve:
        """The mean of the members' curves."""
        k, threads = max(_LARGEST_K, self.settings.k or 1), self.settings.threads
        most_rows = max(100, _TUNING_ROWS * _LARGEST_K // k)
        curves = [
            held_out_curve(
                electorate, panel.target, k, weightings, groups=self.bonds.units, most_rows=most_rows, n_threads=threads
            )
            for electorate in panel.electorates
        ]
        curve = _mean(curves)
        later = self._on_later_rows(panel, np.flatnonzero(used), weightings, len(curve.k))
        return curve if later is None else replace(later, training=np.asarray(curve.training)[: len(later.k)])

    def _on_later_rows(self, panel: Panel, rows: np.ndarray, weightings: list[Weighting], k: int) -> Curve | None:
        if self.bonds.times is None or not (later := latest(self.bonds.times[rows], len(rows) / 5)).any():
            return None
        copies = np.zeros(len(self.rows))
        copies[rows[~later]] = self.copies[rows[~later]]
        if copies.sum() < 1:
            return None
        earlier, asked = Panel(panel.distance, self.rows, copies, self.settings), sample(rows[later], _TUNING_ROWS)
        truth, weights = self.rows.answers.values[asked], self.copies[asked]
        return _mean(
            [
                validation_curve(electorate, earlier.target, vectors, truth, k, weightings, sample_weight=weights)
                for electorate, vectors in zip(earlier.electorates, earlier.embed(self.rows.inputs, asked), strict=True)
            ]
        )

    def _choose(self, curve: Curve) -> Vote:
        k, weighting = curve.best(self.settings.k)
        if self.settings.k or weighting.kind == "uniform":
            return Vote(k, weighting)
        loss = curve.loss[curve.weightings.index(weighting)]
        return Vote(int(curve.k[np.argmax(loss <= loss[k - 1] * _CLOSE_ENOUGH)]), weighting)


def sample(rows: np.ndarray, most: int) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _mean(curves: list[Curve]) -> Curve:
    names = [name for name in ("held_out", "loss", "training") if getattr(curves[0], name) is not None]
    return replace(curves[0], **{name: np.mean([getattr(curve, name) for curve in curves], axis=0) for name in names})
