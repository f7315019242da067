"""Predictions against the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.reading.words import meaning
from nearkin.tables.rows import Rows

_THRESHOLDS = np.arange(1, 20) / 20
_LEAST_PROBABILITY = 1e-6  # a class with no voter would make the log loss infinite


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Scored rows, by number. For classes, `truth` and `predicted` are codes into the score's `classes`.

    For numbers, `probabilities` has no columns.
    """

    rows: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray

    def take(self, kept: np.ndarray) -> Outcomes:
        return Outcomes(self.rows[kept], self.truth[kept], self.predicted[kept], self.probabilities[kept])


@dataclass(frozen=True)
class ClassScores:
    """`confusion[true][predicted]` counts rows. The last three are for the positive class against the others."""

    rows: int
    accuracy: float
    baseline_accuracy: float
    baseline_class: str
    balanced_accuracy: float
    brier: float
    log_loss: float
    classes: list[str]
    confusion: list[list[int]]
    recall: dict[str, float | None]
    precision: dict[str, float | None]
    positive: str | None
    auc: float | None
    by_threshold: list[dict[str, float | None]]


@dataclass(frozen=True)
class ValueScores:
    """`coverage` is the share of rows inside their 90% intervals, for rows that did not set those intervals."""

    rows: int
    rmse: float
    baseline_rmse: float
    mae: float
    r2: float | None
    coverage: float | None = None


def score(
    outcomes: Outcomes, weights: np.ndarray, known: Rows, classes: tuple[str, ...], positive: int | None, interval: Any
) -> ClassScores | ValueScores:
    """`classes` are the known rows' and any that only the truth has."""
    target = known.answers
    if not target.coded:
        return _score_values(outcomes, weights, float(np.average(target.values, weights=known.weights)), interval)
    return _score_classes(outcomes, weights, classes, np.bincount(target.values, known.weights), positive)


def _score_classes(
    outcomes: Outcomes, weights: np.ndarray, classes: Sequence[str], sizes: np.ndarray, positive: int | None
) -> ClassScores:
    """`sizes` counts each class among the known rows. Of two, the positive one defaults to yes, or else the rarer."""
    truth, predicted, probabilities = outcomes.truth, outcomes.predicted, outcomes.probabilities
    count, commonest = len(classes), int(sizes.argmax())
    cells = truth.astype(np.int64) * count + predicted
    weighed = np.bincount(cells, weights, count * count).reshape(count, count)
    recall = list(map(_ratio, weighed.diagonal(), weighed.sum(axis=1), strict=True))
    of_truth = probabilities[np.arange(len(truth)), truth]
    if positive is None and len(sizes) == 2:
        truths = [meaning(label) for label in classes[:2]]
        positive = truths.index(1.0) if set(truths) == {0.0, 1.0} else 1 - commonest
    ranking = None if positive is None else (probabilities[:, positive], truth == positive, weights)
    return ClassScores(
        rows=len(truth),
        accuracy=float(weighed.trace() / weighed.sum()),
        baseline_accuracy=float(weighed[commonest].sum() / weighed.sum()),
        baseline_class=classes[commonest],
        balanced_accuracy=float(np.mean([share for share in recall if share is not None])),
        brier=float(np.average((probabilities**2).sum(axis=1) - 2 * of_truth + 1, weights=weights)),
        log_loss=float(np.average(-np.log(np.maximum(of_truth, _LEAST_PROBABILITY)), weights=weights)),
        classes=list(classes),
        confusion=np.bincount(cells, minlength=count * count).reshape(count, count).tolist(),
        recall=dict(zip(classes, recall, strict=True)),
        precision=dict(zip(classes, map(_ratio, weighed.diagonal(), weighed.sum(axis=0), strict=True), strict=True)),
        positive=None if positive is None else classes[positive],
        auc=_auc(*ranking) if ranking else None,
        by_threshold=_by_threshold(*ranking) if ranking else [],
    )


def _score_values(outcomes: Outcomes, weights: np.ndarray, usual: float, interval: np.ndarray | None) -> ValueScores:
    """`usual` is the mean of the known rows."""
    truth, misses = outcomes.truth, outcomes.truth - outcomes.predicted

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    unexplained = _ratio(mean(misses**2), mean((truth - mean(truth)) ** 2) if np.ptp(truth) else 0.0)
    return ValueScores(
        rows=len(truth),
        rmse=mean(misses**2) ** 0.5,
        baseline_rmse=mean((truth - usual) ** 2) ** 0.5,
        mae=mean(np.abs(misses)),
        r2=None if unexplained is None else 1 - unexplained,
        coverage=None if interval is None else mean((interval[:, 0] <= truth) & (truth <= interval[:, 1])),
    )


def reaches(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """Three votes of ten reach 0.3, however their sum was rounded."""
    return probabilities >= threshold - 1e-12


def decide(winners: np.ndarray, probabilities: np.ndarray, positive: int | None, threshold: float | None) -> np.ndarray:
    """The positive class wherever its probability reaches the threshold, and elsewhere the best of the others."""
    if positive is None or threshold is None:
        return winners
    others = probabilities.copy()
    others[:, positive] = -1
    otherwise = np.where(winners == positive, others.argmax(axis=1), winners)
    return np.where(reaches(probabilities[:, positive], threshold), positive, otherwise)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None


def _auc(probabilities: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> float | None:
    levels = np.unique(probabilities, return_inverse=True)[1]
    hits, others = np.bincount(levels, weights * positive), np.bincount(levels, weights * ~positive)
    return _ratio(float(hits @ (np.cumsum(others) - others / 2)), hits.sum() * others.sum())


def _by_threshold(
    probabilities: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> list[dict[str, float | None]]:
    lines = []
    for threshold in _THRESHOLDS.tolist():
        flagged = reaches(probabilities, threshold)
        hits = weights[flagged & positive].sum()
        precision, recall = _ratio(hits, weights[flagged].sum()), _ratio(hits, weights[positive].sum())
        lines.append({"threshold": threshold, "precision": precision, "recall": recall})
    return lines
