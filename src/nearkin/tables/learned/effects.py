"""How each term of a category or text column shifts the target: a ridge regression on the terms that rows hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.reading import Column
from nearkin.tables.learned.examples import Examples

_RIDGES = (1.0, 4.0, 16.0)
_FOLDS = 5
_ITERATIONS = 8
_MOST_NUMBERS = 50


@dataclass(frozen=True)
class Bags:
    """A sparse matrix of ones: row `rows[i]` holds term `terms[i]`."""

    rows: np.ndarray
    terms: np.ndarray
    n_rows: int
    n_terms: int

    def by_row(self, of_terms: np.ndarray) -> np.ndarray:
        return _sums(self.rows, of_terms, self.terms, self.n_rows)

    def by_term(self, of_rows: np.ndarray) -> np.ndarray:
        return _sums(self.terms, of_rows, self.rows, self.n_terms)


def learn_effects(bags: Bags, outcomes: np.ndarray, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Each term's effects, and each row's total as estimated without the fold that holds its family."""
    folds = (examples.families % _FOLDS)[:, None]
    weights = examples.weights[:, None].astype(np.float64)

    def unseen(fold: int, ridge: float) -> np.ndarray:
        return bags.by_row(_ridge(bags, outcomes, weights * (folds != fold), ridge)) * (folds == fold)

    trials = [unseen(0, ridge) for ridge in _RIDGES]
    best = int(np.argmin([(weights * np.square(outcomes - trial)).sum() for trial in trials]))
    totals = sum((unseen(fold, _RIDGES[best]) for fold in range(1, _FOLDS)), trials[best])
    return _ridge(bags, outcomes, weights, _RIDGES[best]), totals


def left_by_numbers(columns: Sequence[Column], examples: Examples) -> np.ndarray:
    """The outcomes less their linear trend in the numbers' ranks, which would only blur the effect of a rare term."""
    numbers = [column.values for column in columns if not column.coded][: min(_MOST_NUMBERS, len(examples) // 20)]
    ranks = np.array([np.sort(values).searchsorted(values) for values in numbers], np.float64)
    ranks = ranks.reshape(len(numbers), len(examples))
    ranks = (ranks - ranks.mean(axis=1, keepdims=True)) / len(examples)
    trend = np.linalg.solve(ranks @ ranks.T + np.eye(len(ranks)), ranks @ examples.outcomes)
    return examples.outcomes - ranks.T @ trend


def _ridge(bags: Bags, outcomes: np.ndarray, weights: np.ndarray, ridge: float) -> np.ndarray:
    """By preconditioned conjugate gradients. With one term to a row, the first step is exact."""
    diagonal = bags.by_term(weights) + ridge
    rest = bags.by_term(weights * outcomes)
    direction = rest / diagonal
    if len(bags.rows) <= bags.n_rows and np.diff(bags.rows).all():
        return direction
    effects, size = np.zeros_like(rest), (rest * direction).sum()
    for _ in range(_ITERATIONS):
        if size < 1e-12:
            break
        image = bags.by_term(weights * bags.by_row(direction)) + ridge * direction
        step = size / (direction * image).sum()
        effects += step * direction
        rest -= step * image
        size, former = (np.square(rest) / diagonal).sum(), size
        direction = rest / diagonal + size / former * direction
    return effects


def _sums(positions: np.ndarray, values: np.ndarray, picks: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, values.shape[1]))
    for at, column in enumerate(values.T):
        sums[:, at] = np.bincount(positions, column[picks], count)
    return sums
