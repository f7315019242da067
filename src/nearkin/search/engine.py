"""What every engine offers, and how their answers combine."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearkin.kernels.measuring import NO_ROW, merge_answers

NO_ROWS = np.zeros(0, np.int32)


class Answers(NamedTuple):
    """A line per query, ordered by (distance, row). Unfilled places hold infinity and NO_ROW."""

    distances: np.ndarray
    rows: np.ndarray

    @classmethod
    def unwritten(cls, count: int, k: int) -> Answers:
        return tuple.__new__(cls, (np.empty((count, k)), np.empty((count, k), np.int64)))  # twice as quick as cls()

    @classmethod
    def blank(cls, count: int, k: int) -> Answers:
        return cls(np.full((count, k), np.inf), np.full((count, k), NO_ROW))

    def put(self, lines: np.ndarray | slice, other: Answers) -> None:
        self.distances[lines], self.rows[lines] = other

    def renumbered(self, numbers: np.ndarray | int) -> Answers:
        """Replace, in place, each row by its entry in an ascending array, or move it up by a number."""
        if isinstance(numbers, np.ndarray):
            np.copyto(self.rows, numbers.take(self.rows, mode="clip"), where=self.rows != NO_ROW)
        elif numbers:
            np.add(self.rows, numbers, out=self.rows, where=self.rows != NO_ROW)
        return self


class Engine(Protocol):
    def nearest(self, queries: Any, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        """Each query's k nearest rows among those at most its radius away. The inputs are valid, and left unchanged.

        `radii` is float64, and infinite for no limit. `allowed` is a mask over the engine's rows, or None for all.
        There is at least one query, and k may exceed the number of rows.
        """
        ...


def merged(parts: Iterable[Answers]) -> Answers:
    """The nearest among answers from different rows. The first part is reused for the result."""
    remaining = iter(parts)
    best = next(remaining)
    for part in remaining:
        merge_answers(*best, *part)
    return best


_NO_LIMITS = np.full(4096, np.inf)


def no_limits(count: int) -> np.ndarray:
    """Infinite radii, which engines leave unchanged."""
    return _NO_LIMITS[:count] if count <= len(_NO_LIMITS) else np.full(count, np.inf)


_EVERY_ROW = np.zeros(0, bool)


def as_mask(allowed: np.ndarray | None) -> np.ndarray:
    """Kernels take an empty mask for "every row", which saves compiling each twice."""
    return _EVERY_ROW if allowed is None else allowed


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)
