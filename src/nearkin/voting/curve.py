"""The error of every k and of several weightings, from one search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin import threads
from nearkin.errors import InputError
from nearkin.kernels import voting as kernels
from nearkin.voting.copies import checked_sample_weight
from nearkin.voting.electorate import Electorate
from nearkin.voting.neighbours import UNIFORM, Neighbours
from nearkin.voting.runs import Floats, Ints
from nearkin.voting.targets import Classes, Target, Values
from nearkin.voting.weighting import Weighting

_QUERIES_PER_TASK = 1024


@dataclass(frozen=True, eq=False)
class Curve:
    """Errors for k = 1, 2, ...: the misclassified share for classes, and the RMSE of the mean for numbers.

    `held_out` and `loss` have a line per weighting. `loss` is the smooth score that chooses: Brier, or mean squared
    error. `training` is with equal votes and each row its own neighbour; a validation curve has none.
    """

    k: Ints
    weightings: tuple[Weighting, ...]
    held_out: Floats
    loss: Floats
    training: Floats | None
    two_classes: bool

    def best(self, k: int | None = None) -> tuple[int, Weighting]:
        """The k and weighting of least loss, or the best weighting for a given k.

        For two classes under a plain vote, k is odd.
        """
        loss = self.loss.copy()
        if k is not None:
            return k, self.weightings[loss[:, min(k, len(self.k)) - 1].argmin()]
        if self.two_classes:
            loss[[weighting.kind == "uniform" for weighting in self.weightings], 1::2] = np.inf
        line, position = np.unravel_index(loss.argmin(), loss.shape)
        return int(self.k[position]), self.weightings[line]


def held_out_curve(
    electorate: Electorate,
    target: Target | Sequence[Target],
    largest_k: int,
    weightings: Sequence[Weighting] = (UNIFORM,),
    *,
    groups: ArrayLike | None = None,
    most_rows: int = 20_000,
    n_threads: int | None = None,
) -> Curve:
    """Predict each row without itself, or without its group, for every k up to `largest_k` that the rows allow.

    It scores all the rows, or a seeded sample of `most_rows`. Several targets are averaged.
    """
    targets = [target] if isinstance(target, Target) else target
    rows = sample(electorate.rows, most_rows)
    largest_k = max(1, min(largest_k, int(electorate.total - electorate.copies.max())))
    with_own, without = electorate.around(rows, largest_k, groups)
    if groups is not None:
        with_own = electorate.neighbours(electorate.vectors(rows), largest_k)
    truths = [each.truth(rows) for each in targets]
    scoring = (targets, truths, electorate.copies[rows], largest_k, n_threads)
    return replace(_curve(without, weightings, *scoring), training=_curve(with_own, [UNIFORM], *scoring).held_out[0])


def validation_curve(
    electorate: Electorate,
    target: Target,
    queries: Any,
    truth: ArrayLike,
    largest_k: int,
    weightings: Sequence[Weighting] = (UNIFORM,),
    *,
    sample_weight: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Curve:
    """The same for rows outside the electorate, such as later ones. `truth` holds their class codes or values."""
    largest_k = max(1, min(largest_k, int(electorate.total)))
    found = electorate.neighbours(queries, largest_k)
    answers = np.array(truth, np.int64) if isinstance(target, Classes) else Values(truth).values
    if answers.shape != ((len(found),) if isinstance(target, Classes) else (len(found), target.n_columns)):
        raise InputError(f"The true answers have shape {answers.shape}, which does not fit {len(found)} queries.")
    copies = checked_sample_weight(sample_weight, len(found))
    return _curve(found, weightings, [target], [answers], copies, largest_k, n_threads)


def sample(rows: Ints, most: int) -> Ints:
    """At most this many of the rows, in order, and the same ones every time."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _curve(
    found: Neighbours,
    weightings: Sequence[Weighting],
    targets: Sequence[Target],
    truths: Sequence[Any],
    copies: Floats,
    largest_k: int,
    n_threads: int | None,
) -> Curve:
    copies = copies * (np.diff(found.offsets) > 0)  # a row with nobody to ask has no error to give
    loss, wrong = np.mean(
        [
            _errors(found, weightings, target, truth, copies, largest_k, n_threads)
            for target, truth in zip(targets, truths, strict=True)
        ],
        axis=0,
    )
    classes = isinstance(targets[0], Classes)
    two_classes = classes and all(target.n_columns == 2 for target in targets)
    held_out = wrong if classes else np.sqrt(loss)
    return Curve(np.arange(1, largest_k + 1), tuple(weightings), held_out, loss, None, two_classes)


def _errors(
    found: Neighbours,
    weightings: Sequence[Weighting],
    target: Target,
    truth: Any,
    importance: Floats,
    largest_k: int,
    n_threads: int | None,
) -> Floats:
    """The mean squared error and the misclassified share, of shape (2, weightings, k)."""
    ballots, by_nearest = target.ballots(found.blocs), found.ties != "first"
    labels, values, precedence = np.empty(0, np.int64), truth, np.arange(target.n_columns)
    if isinstance(target, Classes):
        labels, values = truth, np.empty((0, 0))
        importance = importance * target.class_weight.take(labels, mode="clip")
        precedence = target.precedence(found.blocs) if by_nearest else precedence
    rule = (found.ties == "fair", by_nearest, precedence)

    def score(part: slice) -> Floats:
        entries = slice(found.offsets[part.start], found.offsets[part.stop])
        offsets, distances = found.offsets[part.start : part.stop + 1] - entries.start, found.distances[entries]
        errors = np.zeros((len(weightings), 2, largest_k))
        for weighting, line in zip(weightings, errors, strict=True):
            voters = (offsets, distances, found.ids[entries], weighting(distances, offsets), found.blocs.counts)
            scratch = (np.zeros((4, target.n_columns)), np.empty(target.n_columns, np.int64))
            kernels.errors_by_k(*voters, *ballots, *rule, labels[part], values[part], importance[part], *scratch, line)
        return errors

    parts = threads.run(score, threads.slices(len(found), _QUERIES_PER_TASK), n_threads)
    errors = sum(parts, np.zeros((len(weightings), 2, largest_k))).swapaxes(0, 1)
    scale = importance.sum() * (1 if isinstance(target, Classes) else target.n_columns)
    return errors / scale if scale else errors * np.nan
