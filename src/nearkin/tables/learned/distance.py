"""The learned distance: learning it, placing rows in it, and saying which columns make it up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.blas import one_blas_thread
from nearkin.errors import InputError
from nearkin.reading import Column
from nearkin.tables.learned import saving
from nearkin.tables.learned.ensemble import train_members
from nearkin.tables.learned.examples import Examples
from nearkin.tables.learned.features import Features, learn_features
from nearkin.tables.learned.member import Member
from nearkin.threads import run, slices

_MOST_TRAINING_CELLS = 4_000_000
_FEWEST_SAMPLED_ROWS = 10_000
_CHUNK_FEATURES = 2_000_000
_IMPORTANCE_PAIRS = 512


@dataclass(frozen=True, eq=False)
class LearnedDistance:
    """A few members, each of which places rows so that the vote with weights exp(-distance) predicts well.

    `importances` gives each column's share of the distance between typical rows. The shares sum to 1. Every method
    takes the columns that the distance was learned from, in the same order.
    """

    features: Features
    members: list[Member]
    importances: np.ndarray

    def embed(self, columns: Sequence[Column], threads: int | None = None) -> list[np.ndarray]:
        """For each member, float32 coordinates of shape (rows, at most 32). A row's do not depend on the others."""
        points = [np.empty((len(columns[0]), member.width), np.float32) for member in self.members]

        def place(rows: slice) -> None:
            matrix = self.features([column.take(rows) for column in columns] if len(chunks) > 1 else columns)
            for member, out in zip(self.members, points, strict=True):
                member.embed(matrix, out[rows])

        chunks = self._chunks(len(columns[0]))
        run(place, chunks, threads)
        return points

    def contributions(self, left: Sequence[Column], right: Sequence[Column]) -> np.ndarray:
        """Shape (pairs, columns): line i shares out the members' mean distance between row i of each side."""
        shares = np.zeros((len(left[0]), len(left)))
        for rows in self._chunks(len(shares)):
            sides = [self.features([column.take(rows) for column in side]) for side in (left, right)]
            shares[rows] = _contributions(self.features, self.members, *sides)
        return shares

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON settings and plain arrays, with none of the table's text."""
        return saving.to_state(self.features, self.members, self.importances)

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> LearnedDistance:
        """The inverse of `state`. What does not fit together raises the errors that `storage.load` reports."""
        return cls(*saving.from_state(settings, arrays))

    def _chunks(self, count: int) -> list[slice]:
        return slices(count, _CHUNK_FEATURES // max(len(self.members[0].first), 128) + 1)


def learn_distance(
    columns: Sequence[Column],
    target: np.ndarray,
    *,
    n_classes: int = 0,
    sample_weight: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    time_order: np.ndarray | None = None,
    draft: bool = False,
    threads: int | None = None,
) -> LearnedDistance:
    """Learn a distance for a target of class codes or, when `n_classes` is 0, of finite numbers.

    While it learns, rows of one group never vote for each other, nor do rows that are close in `time_order`.
    The same input gives the same distance, on any number of threads. A `draft` takes half the steps at twice the
    rate. On a small table it is nearly as good: enough to estimate a score.
    """
    weights = np.ones(len(target)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    rows = np.flatnonzero(weights > 0)
    if not len(rows) or not len(columns):
        raise InputError("A distance cannot be learned without a column, and a row whose weight is above zero.")
    random = np.random.default_rng(0)
    most = max(_FEWEST_SAMPLED_ROWS, _MOST_TRAINING_CELLS // len(columns))
    rows = np.sort(random.choice(rows, most, replace=False)) if len(rows) > most else rows
    groups, time_order = (None if given is None else np.asarray(given)[rows] for given in (groups, time_order))
    examples = Examples.of(np.asarray(target, np.float64)[rows], n_classes, weights[rows], groups, time_order)

    # One BLAS thread is faster at these sizes, and sums in the same order on any number of cores.
    with one_blas_thread():
        features, matrix = learn_features([column.take(rows) for column in columns], examples)
        pairs = matrix[random.integers(len(rows), size=(2, _IMPORTANCE_PAIRS))]
        members = train_members(features, matrix, examples, draft, threads)
        shares = _contributions(features, members, *pairs).sum(axis=0) + 1e-30
    return LearnedDistance(features, members, shares / shares.sum())


def _contributions(features: Features, members: list[Member], left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.mean([m.contributions(left, right, features.by_column) for m in members], axis=0)
