"""Fits a distance to some rows, and chooses k and the weighting for it.

Under a distance set by hand, leave-one-out chooses both. That is too kind to a small k on rows that the distance was
learned from, so a learned distance keeps the vote that it was trained for, cut to the rows that carry its weight.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin.tables.distances import Distance, Ensemble
from nearkin.tables.learned import learn_distance
from nearkin.tables.panel import TOLERABLE_PAIRS, Panel, Vote, nearest
from nearkin.tables.plain import PlainDistance
from nearkin.tables.rows import Rows
from nearkin.tables.settings import Settings
from nearkin.tables.splits import Bonds, held_out_folds, latest
from nearkin.voting import KERNELS, Curve, Neighbours, Weighting, held_out_curve, runs, sample, validation_curve

_FEWEST_TO_LEARN = 20
# A distance learned from this many rows, and nearly all of the table, gains too little from the rest to learn it again.
_ENOUGH_TO_KEEP = (18_000, 0.75)
_LARGEST_K = 128
_TUNING_ROWS, _GAUGING_ROWS, _FEWEST_ASKED = 3000, 500, 20
_WIDTHS = (0.35, 0.5, 0.7, 1.0, 1.5)
_TRAINED = Weighting("exponential", 1.0)
# Fewer voters are quicker to find and to read, so the last sliver of weight or of loss does not buy more.
_ENOUGH_WEIGHT, _CLOSE_ENOUGH = 0.995, 1.002


@dataclass(frozen=True, eq=False)
class Choice:
    """`gaps` is the distance from each of some known rows to the nearest other. `curve` is the one that chose k."""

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
        return self.settings.metric == "learned" and len(self.rows) >= _FEWEST_TO_LEARN and bool(varies)

    @cached_property
    def folds(self) -> list[np.ndarray]:
        """Masks of the rows to hold out in turn, for the score."""
        folds = held_out_folds(self.bonds, self.rows.answers)
        return [fold for fold in folds if self.copies[~fold].sum() >= (self.settings.k or 1)]

    @cached_property
    def final_rows(self) -> np.ndarray:
        """A mask of the rows that the model's own distance is fitted to."""
        fewest = max(_ENOUGH_TO_KEEP[0], _ENOUGH_TO_KEEP[1] * len(self.rows))
        keeps = len(self.rows) > fewest and self.learns and len(self.folds) == 1 and np.sum(~self.folds[0]) >= fewest
        return ~self.folds[0] if keeps else np.ones(len(self.rows), bool)

    @property
    def vote_by_hand(self) -> Vote | None:
        return Vote(self.settings.k, _TRAINED) if self._as_trained and self.settings.k else vote_by_hand(self.settings)

    @property
    def _as_trained(self) -> bool:
        return self.learns and self.settings.weights == "auto"

    def panel(self, distance: Distance, used: np.ndarray) -> Panel:
        return Panel(distance, self.rows, self.copies * used, self.settings)

    def choose(self, panel: Panel) -> Choice:
        as_trained = self._as_trained
        # Three quarters of the rows is within reach of every fold, and so of the curve.
        depth = max(1, min(_LARGEST_K, int(0.75 * self.copies.sum()), int(panel.total))) if as_trained else 1
        voters = panel.electorates[0].rows
        rows = sample(voters, self._affordable(panel, voters, depth + 1, _GAUGING_ROWS))
        found = [electorate.held_out(rows, depth, self.bonds.units) for electorate in panel.electorates]
        gaps = nearest(found)
        gaps = gaps[np.isfinite(gaps)]
        if as_trained:
            return Choice(Vote(self.settings.k or _carrying_k(found, depth), _TRAINED), None, gaps)
        weightings = self._weightings(gaps)
        if not len(gaps):
            return Choice(Vote(self.settings.k or 1, weightings[0]), None, gaps)
        curve = self._on_later_rows(panel, voters, weightings) or self._left_out(panel, weightings)
        return Choice(self._best_vote(curve), curve, gaps)

    def validate(self, panel: Panel, asked: np.ndarray, weightings: Sequence[Weighting], most_rows: int) -> Curve:
        """The curve for rows that the panel lacks."""
        k, threads = max(_LARGEST_K, self.settings.k or 1), self.settings.threads
        asked = sample(asked, self._affordable(panel, asked, k, most_rows))
        truth, copies = self.rows.answers.values[asked], self.copies[asked]
        curves = [
            validation_curve(one, panel.target, vectors, truth, k, weightings, sample_weight=copies, n_threads=threads)
            for one, vectors in zip(panel.electorates, panel.embed(self.rows.inputs, asked), strict=True)
        ]
        own = self._left_out(panel, [Weighting()], min(most_rows, _GAUGING_ROWS))
        return mean_curve([replace(curve, training=own.training) for curve in curves])

    def distance(self, used: np.ndarray, draft: bool = False) -> Distance:
        """Fitted to the rows under this mask. A `draft` is learned in fewer steps."""
        positions = np.flatnonzero(used)
        whole = len(positions) == len(self.rows)
        columns = [column if whole else column.take(positions) for column in self.rows.inputs]
        if not self.learns:
            return PlainDistance.fit(columns, self.copies[positions], self.settings, self.feature_weights)
        bonds, target, copies = self.bonds.take(positions), self.rows.answers, self.copies[positions]
        learned = learn_distance(
            columns,
            target.values[positions],
            n_classes=len(target.levels),
            sample_weight=copies,
            groups=bonds.units,
            time_order=bonds.times,
            draft=draft,
            threads=self.settings.threads,
        )
        del columns  # a copy, and a large one
        return Ensemble(
            learned, learned.embed(self.rows.inputs, self.settings.threads), joined=self.settings.k is not None
        )

    def _weightings(self, gaps: np.ndarray) -> list[Weighting]:
        if given := _weighting_by_hand(self.settings):
            return [given]
        kind, unit = self.settings.weights, float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
        if kind != "auto":
            return [Weighting(kind, unit * width) for width in (*_WIDTHS, 2.5, 4.0)]
        kernels = [Weighting("gaussian", unit * width) for width in _WIDTHS]
        return [Weighting(), Weighting("distance"), Weighting("inverse_square"), *kernels]

    def _left_out(self, panel: Panel, weightings: Sequence[Weighting], most_rows: int = _TUNING_ROWS) -> Curve:
        k, groups, threads = max(_LARGEST_K, self.settings.k or 1), self.bonds.units, self.settings.threads
        most_rows = self._affordable(panel, panel.electorates[0].rows, k + 1, max(100, most_rows * _LARGEST_K // k))
        return mean_curve(
            [
                held_out_curve(one, panel.target, k, weightings, groups=groups, most_rows=most_rows, n_threads=threads)
                for one in panel.electorates
            ]
        )

    def _affordable(self, panel: Panel, rows: np.ndarray, k: int, wanted: int) -> int:
        """How many of these rows to ask about: fewer than wanted, if ties would fill the memory with their voters."""
        crowd = panel.crowd(self.rows.inputs, sample(rows, wanted), k)
        return wanted if crowd == k else min(wanted, max(_FEWEST_ASKED, TOLERABLE_PAIRS // crowd))

    def _on_later_rows(self, panel: Panel, rows: np.ndarray, weightings: Sequence[Weighting]) -> Curve | None:
        if self.bonds.times is None or not (later := latest(self.bonds.times[rows], len(rows) / 5)).any():
            return None
        copies = np.zeros(len(self.rows))
        copies[rows[~later]] = self.copies[rows[~later]]
        if copies.sum() < 1:
            return None
        earlier = Panel(panel.distance, self.rows, copies, self.settings)
        return self.validate(earlier, rows[later], weightings, _TUNING_ROWS)

    def _best_vote(self, curve: Curve) -> Vote:
        k, weighting = curve.best(self.settings.k)
        if self.settings.k or weighting.kind == "uniform":
            return Vote(k, weighting)
        loss = curve.loss[curve.weightings.index(weighting)]
        return Vote(int(curve.k[np.argmax(loss <= loss[k - 1] * _CLOSE_ENOUGH)]), weighting)


def vote_by_hand(settings: Settings) -> Vote | None:
    """The vote, if the settings leave nothing about it to choose."""
    return Vote(settings.k, weighting) if settings.k and (weighting := _weighting_by_hand(settings)) else None


def _weighting_by_hand(settings: Settings) -> Weighting | None:
    kind, bandwidth = settings.weights, settings.bandwidth
    return (
        Weighting(kind, bandwidth or 0.0) if kind != "auto" and (kind not in KERNELS or bandwidth is not None) else None
    )


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """The mean over members or folds, for the k that all of them reach."""
    lines = [[getattr(curve, name) for curve in curves] for name in ("held_out", "loss", "training")]
    length = min(line.shape[-1] for found in lines for line in found)
    held_out, loss, training = (np.mean([line[..., :length] for line in found], axis=0) for found in lines)
    return replace(curves[0], k=curves[0].k[:length], held_out=held_out, loss=loss, training=training)


def _carrying_k(members: Sequence[Neighbours], most: int) -> int:
    """The fewest neighbours that hold nearly all of a vote's weight, on average."""
    by_rank = np.zeros(most)
    for found in members:
        queries, counts = runs.owners(found.offsets), found.blocs.counts[found.ids]
        weights = found.votes(most, _TRAINED).weights * counts
        running = np.append(0, np.cumsum(counts))
        # A bloc counts at the rank of its last row, so that a mass of twins is not cut down to k=1.
        ranks = np.clip(np.ceil(running[1:] - running[found.offsets[queries]]) - 1, 0, most - 1).astype(int)
        by_rank += np.bincount(ranks, weights / np.maximum(runs.sums(weights, found.offsets), 1e-300)[queries], most)
    return int(np.argmax(np.cumsum(by_rank) >= _ENOUGH_WEIGHT * by_rank.sum())) + 1
