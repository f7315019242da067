"""How far to trust an answer: conformal intervals, and the mark on rows unlike any that are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from numbers import Real

import numpy as np

from nearkin.errors import InputError
from nearkin.reading import Column
from nearkin.tables.rows import Rows

_FAR = 1.5


@dataclass(frozen=True, eq=False)
class Intervals:
    """Split conformal prediction. An error is measured in units of the nearby rows' spread, plus `floor`.

    `errors` are those of held-out rows, ascending. No interval reaches below `lowest`.
    """

    errors: np.ndarray
    floor: float = 1.0
    lowest: float = -np.inf

    @classmethod
    def fit(cls, misses: np.ndarray, spread: np.ndarray, target: np.ndarray) -> Intervals:
        floor = float(spread.mean() or misses.mean() or 1.0) if len(misses) else 1.0
        return cls(np.sort(misses / (spread + floor)), floor, 0.0 if target.min() >= 0 else -np.inf)

    def around(self, estimates: np.ndarray, spread: np.ndarray, coverage: float) -> np.ndarray | None:
        """Lower and upper bounds, or None if too few rows were held out to promise this coverage."""
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise InputError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")
        rank = max(1, ceil((len(self.errors) + 1) * coverage - 1e-9))
        if rank > len(self.errors):
            return None
        reach = self.errors[rank - 1] * (spread + self.floor)
        return np.column_stack([np.maximum(estimates - reach, np.minimum(self.lowest, estimates)), estimates + reach])


def central_range(known: Rows, coverage: float, estimate: float) -> tuple[float, float]:
    """The interval for a row with nothing to go on, whose error is not like those of held-out rows."""
    tails = [(1 - coverage) / 2, (1 + coverage) / 2]
    low, high = np.quantile(known.answers.values, tails, weights=known.weights, method="inverted_cdf")
    return min(low, estimate), max(high, estimate)


def usual_reach(gaps: np.ndarray) -> float:
    """The distance beyond which a row is unusual, given that of known rows to the nearest other."""
    return _FAR * float(np.quantile(gaps, 0.99)) if len(gaps) else float(np.finfo(float).max)


@dataclass(frozen=True, eq=False)
class Extents:
    """The least and greatest value of each input, with no bounds for labels."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, known: Sequence[Column]) -> Extents:
        ends = [(np.nan, np.nan) if c.coded else (np.fmin.reduce(c.values), np.fmax.reduce(c.values)) for c in known]
        return cls(*np.array(ends).T)

    def including(self, added: Sequence[Column]) -> Extents:
        more = Extents.of(added)
        return Extents(np.fmin(self.low, more.low), np.fmax(self.high, more.high))

    def far_outside(self, columns: Sequence[Column]) -> np.ndarray:
        """The rows with a value that is out by half its column's range. A learned distance may be blind to it."""
        cells = np.array([column.values for column in columns], float).T
        with np.errstate(over="ignore"):
            margin = (self.high - self.low) / 2
            return ((cells < self.low - margin) | (cells > self.high + margin)).any(axis=1)
