"""Rows that may be too many to hold at once, and so are fetched a batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Deferred:
    """Like a Dask array, it has a shape, indexing picks rows without fetching them, and `numpy.asarray` fetches."""

    fetch: Callable[[np.ndarray], np.ndarray]
    numbers: np.ndarray
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.numbers), self.columns

    def __getitem__(self, lines: np.ndarray | slice) -> Deferred:
        return replace(self, numbers=self.numbers[lines])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.fetch(self.numbers), dtype)
