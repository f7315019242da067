"""What is known about each training row besides its cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_PERIODS = 50
_FEWEST_PERIODS = 5
_MOST_OUTCOMES = 6


@dataclass(frozen=True)
class Examples:
    """Class codes or standardised values, weights with mean 1, and families, whose rows never vote for each other."""

    targets: np.ndarray
    weights: np.ndarray
    families: np.ndarray
    n_classes: int

    @classmethod
    def of(
        cls,
        target: np.ndarray,
        n_classes: int,
        weights: np.ndarray,
        groups: np.ndarray | None,
        times: np.ndarray | None,
    ) -> Examples:
        if not n_classes:
            target = target / (np.abs(target).max() or 1.0)  # so that squares stay in range
            target = target - np.median(target)
            target = (target - target.mean()) / (target.std() or 1.0)
        weights = weights / weights.max()
        weights = np.maximum(weights / weights.mean(), 1e-6)
        families = _families(len(target), groups, times)
        return cls(target.astype(np.float32), weights.astype(np.float32), families, n_classes)

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def chance_error(self) -> float:
        """The error of a vote by rows drawn at random."""
        if not self.n_classes:
            return 1.0
        shares = np.bincount(self.targets.astype(np.intp), self.weights) / len(self)
        return max(1 - float(shares @ shares), 1e-6)

    @cached_property
    def outcomes(self) -> np.ndarray:
        """The target as a few centred columns that can be averaged. Many classes share them, by random codes."""
        if self.n_classes <= 2:
            outcomes = self.targets[:, None].astype(np.float64)
        elif self.n_classes <= _MOST_OUTCOMES:
            outcomes = np.eye(self.n_classes)[self.targets.astype(np.intp)]
        else:
            codes = np.random.default_rng(0).standard_normal((self.n_classes, _MOST_OUTCOMES))
            outcomes = codes[self.targets.astype(np.intp)]
        return (outcomes - np.average(outcomes, axis=0, weights=self.weights)).astype(np.float32)


def _families(count: int, groups: np.ndarray | None, times: np.ndarray | None) -> np.ndarray:
    """Rows of one group are kin, and so are rows of one period: the future has neither to lean on."""
    if groups is None:
        families, first_rows = np.arange(count), np.arange(count)
    else:
        _, first_rows, families = np.unique(groups, return_index=True, return_inverse=True)
    if times is not None:
        periods = np.searchsorted(np.sort(times), times) * _PERIODS // count
        if len(np.unique(periods[first_rows])) >= _FEWEST_PERIODS:
            families = periods[first_rows][families]
    return (families if len(first_rows) > 1 else np.arange(count)).astype(np.int32)
