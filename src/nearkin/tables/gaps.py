"""The distance by which the imputer finds donors for one column.

Columns are standardised, and their covariance gives a first, linear guess at every gap. Rows are then compared by
the other columns, each weighted by how much it says about the one to fill, and by the linear guess at that one.
A donor with gaps of its own is pushed away by the doubt in its guessed cells, so that it cannot win by having little
to disagree on.
"""

from collections.abc import Sequence

import numpy as np

from nearkin.reading import Column
from nearkin.threads import slices
from nearkin.voting import sample

MOST_COLUMNS = 2000
_MOST_ROWS, _MOST_CELLS = 10_000, 200_000_000
_MOST_DUMMIES = 24
_MOST_COORDINATES = 48
_SOFT_CLIP = 4.0
_ROUNDS, _SOLVER_STEPS = 4, 12
_LEAST_WEIGHT, _LEAST_DOUBT = 0.05, 0.05
_GUESS_WEIGHT = 1.0


class GapSpace:
    def __init__(self, known: Sequence[Column]) -> None:
        room = min(MOST_COLUMNS, _MOST_CELLS // len(known[0])) // len(known)
        self._scales = [_scale(column, int(np.clip(room, 2, _MOST_DUMMIES))) for column in known]
        chosen = sample(np.arange(len(known[0])), _MOST_ROWS)
        blocks = [_block(column.take(chosen), scale) for column, scale in zip(known, self._scales, strict=True)]
        self._owners = np.repeat(np.arange(len(known)), [len(block) for block in blocks])
        cells = np.vstack(blocks).T
        gaps = np.isnan(cells)
        self._means = np.nansum(cells, axis=0) / np.maximum(np.sum(~gaps, axis=0), 1)
        cells = np.where(gaps, 0, cells - self._means)
        ridge = 1e-3 + min(len(self._owners) / 20, 1) / len(cells)
        doubt = cells.var(axis=0)
        for _ in range(_ROUNDS):  # expectation-maximisation, with only the diagonal of the doubt
            self._covariance = cells.T @ cells / len(cells) + np.diag(doubt * gaps.mean(axis=0) + ridge)
            self._precision = np.linalg.inv(self._covariance)
            doubt = np.minimum(1 / self._precision.diagonal(), self._covariance.diagonal())
            cells = self._guess(cells, gaps)
        self._doubt = np.maximum(doubt, _LEAST_DOUBT * self._covariance.diagonal())

    def complete(self, columns: Sequence[Column], hidden: int | None = None) -> np.ndarray:
        """Standardised cells with a guess in each gap. A `hidden` column is all gaps."""
        cells = np.empty((len(columns[0]), len(self._owners)), np.float32)
        for part in slices(len(cells), 4096):
            blocks = [_block(column.take(part), scale) for column, scale in zip(columns, self._scales, strict=True)]
            given = np.subtract(np.vstack(blocks).T, self._means, order="C")
            gaps = np.isnan(given) | (self._owners == hidden)
            np.copyto(given, 0, where=gaps)
            cells[part] = self._guess(given, gaps)
        return cells

    def projection(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """A matrix from completed cells to the space for this column, and the cost of a gap in each column.

        The last coordinate is left at 0, for those costs.
        """
        own, variances = self._owners == column, self._covariance.diagonal()
        slopes = -np.linalg.solve(self._precision[np.ix_(own, own)], self._precision[own]).T * ~own[:, None]
        alone = (self._covariance[own] ** 2).sum(axis=0) / variances
        together = (slopes**2).sum(axis=1) * variances
        relevance = np.bincount(self._owners, np.sqrt(alone * together) * ~own)
        weights = (relevance / (relevance.max() or 1) + _LEAST_WEIGHT)[self._owners] * ~own
        weights /= weights @ variances or 1
        kept = np.argsort(-weights * variances, kind="stable")[: min(_MOST_COORDINATES, np.sum(~own))]
        matrix = np.zeros((len(own), len(kept) + slopes.shape[1] + 1))
        matrix[kept, np.arange(len(kept))] = np.sqrt(weights[kept])
        matrix[:, len(kept) : -1] = slopes * np.sqrt(_GUESS_WEIGHT / variances[own].sum())
        costs = np.bincount(self._owners, (matrix**2).sum(axis=1) * self._doubt)
        return matrix.astype(np.float32), costs.astype(np.float32)

    def _guess(self, cells: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Move each row's gaps toward their expected values, by conjugate gradients on all rows at once."""
        rows = np.flatnonzero(gaps.any(axis=1))
        if not len(rows):
            return cells
        guessed, free, diagonal = cells[rows], gaps[rows], self._precision.diagonal()
        residual = -(guessed @ self._precision) * free
        direction = residual / diagonal
        size = np.einsum("ij,ij->i", residual, direction)
        for _ in range(min(_SOLVER_STEPS, len(diagonal))):
            pushed = (direction @ self._precision) * free
            step = (size / (np.einsum("ij,ij->i", direction, pushed) + 1e-30))[:, None]
            guessed += step * direction
            residual -= step * pushed
            size, before = np.einsum("ij,ij->i", residual, residual / diagonal), size
            direction = residual / diagonal + (size / (before + 1e-30))[:, None] * direction
        cells[rows] = guessed
        return cells


def _scale(column: Column, most_dummies: int) -> np.ndarray:
    """The commonest codes, or the centre and the spread."""
    values = column.values[~column.missing]
    if column.coded:
        return np.argsort(-np.bincount(values), kind="stable")[:most_dummies]
    size = np.abs(values).max() or 1.0
    values = values / size
    return np.array([values.mean(), values.std() or 1.0]) * size


def _block(column: Column, scale: np.ndarray) -> np.ndarray:
    """A line for each coordinate."""
    if column.coded:
        return np.where(column.missing, np.nan, column.values == scale[:, None])
    with np.errstate(over="ignore"):
        standard = (column.values[None] - scale[0]) / scale[1] / _SOFT_CLIP
        return np.multiply(np.tanh(standard, dtype=np.float32), _SOFT_CLIP, dtype=float)  # the cells end as float32
